/* tuned serve: the daemon. */
#include "cli/commands/commands.h"
#include "cli/shared/local_service.h"
#include "cli/shared/output.h"

#include <math.h>
#include <signal.h>

static const CommandLine COMMAND = {
    "tuned serve",
    "Runs as a daemon: takes jobs from `tuned submit`, and measures them on this machine and\n"
    "on each `tuned-runner` that joins. --target, --trials and the like are its jobs' defaults.\n"
    "An address other than loopback needs a token, in TUNED_TOKEN or --token-file.",
    OPTIONS_RECORDS | OPTIONS_TUNING | OPTIONS_SERVING, NULL,
    "tuned serve --target llvm-avx2 --trials 20000\n"
    "tuned serve --listen 0.0.0.0:9190 --token-file token --no-local"};

static void log_line(void *context, const char *line) {
    (void)context;
    output_log("%s", line);
}

tn_status serve(const Options *options, Error *err) {
    g_autoptr(LocalService) local = NULL;
    TRY(local_service_new(options, true, &local, err));
    output_log("tuned " TUNED_VERSION
               " runs as a daemon, until SIGTERM or Ctrl-C; `tuned submit MODEL` gives it a job");
    TRY(local_service_start(local, &(ServiceWatcher){.log = log_line}, INFINITY, err));
    TRY(service_resume(local_service_get(local), err));
    int number = local_service_run(local, NULL);
    TRY(service_check_database(local_service_get(local), err));
    local_service_stop(local);
    output_log("stopped; open jobs go on when the daemon is started again");
    if (number == SIGTERM)
        return TN_OK;
    error_format(err, "interrupted");
    return TN_INTERRUPTED;
}

tn_status command_serve(int argc, char **argv, Error *err) {
    g_auto(Options) options = {0};
    TRY(options_parse(&COMMAND, argc, argv, &options, err));
    if (!options.operand_count)
        return serve(&options, err);
    error_format(err, "the daemon takes no model, and was given \"%s\"", options.operands[0]);
    error_format_hint(err, "tuned serve, and then: tuned submit MODEL");
    return TN_USAGE;
}
