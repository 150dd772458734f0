/* tuned-runner: the small program, without compiler or database, for the machine that a library ships on. */
#include "cli/commands/library_commands.h"
#include "cli/commands/runner.h"
#include "cli/shared/output.h"
#include "measure/runner/runner.h"

static tn_status dispatch(int argc, char **argv, Error *err) {
    const char *first = argc > 1 ? argv[1] : "";
    if (g_str_equal(first, RUNNER_ROLE))
        return runner_serve(err);
    if (g_str_equal(first, "run"))
        return command_run(argc - 1, argv + 1, err);
    if (g_str_equal(first, "bench"))
        return command_bench(argc - 1, argv + 1, err);
    return command_runner(argc, argv, err);
}

int main(int argc, char **argv) {
    Error err = {0};
    g_set_application_name("tuned-runner");
    return report_status(dispatch(argc, argv, &err), &err);
}
