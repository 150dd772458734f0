/* tuned-runner: the small program for the machine that a library ships on. It links no compiler and no
 * database. */
#include "cli/library_commands.h"
#include "cli/options.h"
#include "cli/output.h"

static tn_status dispatch(int argc, char **argv, Error *err) {
    if (argc > 1 && g_str_equal(argv[1], "run"))
        return command_run(argc - 1, argv + 1, err);
    if (argc > 1 && g_str_equal(argv[1], "bench"))
        return command_bench(argc - 1, argv + 1, err);
    CommandLine command = {
        .usage = "tuned-runner run|bench LIB",
        .summary = "Runs or times a library that apply-best wrote. Each command has its own --help."};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count > 0)
        error_format(err, "unknown command \"%s\"", options.operands[0]);
    else
        error_format(err, "expected a command");
    error_format_hint(err, "%s", command.usage);
    return TN_USAGE;
}

int main(int argc, char **argv) {
    Error err = {0};
    return report_status(dispatch(argc, argv, &err), &err);
}
