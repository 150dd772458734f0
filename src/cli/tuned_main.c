/* tuned: the first argument names a command, or else the arguments are models to tune. */
#include "cli/commands/commands.h"
#include "cli/commands/library_commands.h"
#include "cli/shared/output.h"
#include "measure/compile/builder.h"
#include "measure/runner/runner.h"

static const struct {
    const char *name;
    tn_status (*run)(int argc, char **argv, Error *err);
} COMMANDS[] = {
    {"tasks", command_tasks},       {"run", command_run},         {"bench", command_bench},
    {"serve", command_serve},       {"info", command_info},       {"verify", command_verify},
    {"submit", command_submit},     {"status", command_status},   {"cancel", command_cancel},
    {"pull", command_pull},         {"report", command_report},   {"db", command_db},
    {"quantize", command_quantize}, {"compare", command_compare},
};

static tn_status dispatch(int argc, char **argv, Error *err) {
    const char *first = argc > 1 ? argv[1] : "";
    if (g_str_equal(first, BUILDER_ROLE))
        return builder_serve(err);
    if (g_str_equal(first, RUNNER_ROLE))
        return runner_serve(err);
    for (size_t c = 0; c < G_N_ELEMENTS(COMMANDS); c++)
        if (g_str_equal(first, COMMANDS[c].name))
            return COMMANDS[c].run(argc - 1, argv + 1, err);
    if (g_str_equal(first, "help"))
        return error_usage(err, "`tuned --help` lists the commands, and each has a --help of its own");
    return command_tune(argc, argv, err);
}

int main(int argc, char **argv) {
    Error err = {0};
    g_set_application_name("tuned");
    return report_status(dispatch(argc, argv, &err), &err);
}
