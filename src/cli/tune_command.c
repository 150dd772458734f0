/* tuned MODEL...: each model is a job of its own, and they run one after another. */
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "measure/machine.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const CommandLine COMMAND = {
    "tuned MODEL...",
    "Finds fast schedules for each MODEL, an .onnx or .te file, and stores them in the\n"
    "database. The same command again goes on where it stopped. `apply-best` then builds\n"
    "the library.\n\n"
    "Other commands, each with its own --help:\n"
    "  tuned tasks MODEL    list the model's tasks, or print one\n"
    "  tuned run LIB        run a library on tensor files\n"
    "  tuned bench LIB      time a library\n"
    "  tuned db ACTION      merge, export or prune records",
    OPTIONS_BINDINGS | OPTIONS_RECORDS | OPTIONS_TUNING, NULL};

/* What all the jobs of one command share. */
typedef struct {
    Target target;
    JobSpec spec;
    LocalOptions local;
    double deadline_ms;
} Plan;

/* While a job runs, its loop has the signals. At any other time the database has all there is to keep. */
static void exit_interrupted(int number) {
    (void)number;
    _exit(TN_INTERRUPTED);
}

static void exit_on_signals(void) {
    (void)signal(SIGINT, exit_interrupted);
    (void)signal(SIGTERM, exit_interrupted);
}

static tn_status make_plan(Arena *arena, const Options *options, Plan *plan, Error *err) {
    plan->deadline_ms =
        options->time_limit_seconds > 0 ? machine_now_ms() + options->time_limit_seconds * 1e3 : INFINITY;
    plan->local =
        (LocalOptions){.worker_program = "/proc/self/exe", .seed = options->seed, .watch = progress_update};
    TRY(target_resolve(options->target ? options->target : "native", &plan->target, err));
    TRY(target_check_host(&plan->target, err));
    TRY(search_options_resolve(options->search ? options->search : "default", &plan->local.search, err));
    int cores = machine_cores();
    plan->spec = (JobSpec){.target = &plan->target,
                           .setting = {plan->target.name, options->threads ? options->threads : cores,
                                       options->device ? options->device : machine_device_key(arena),
                                       options->precision},
                           .trials = options->trials,
                           .batch_limit = plan->local.search.batch};
    if (options->threads > cores)
        (void)fprintf(
            stderr,
            "warning: --threads %d is more than the %d that can run here at once, so times will mislead\n",
            options->threads, cores);
    return TN_OK;
}

static tn_status tune(Database *db, Plan plan, const Workload *workload, Error *err) {
    plan.spec.workload = workload;
    g_autoptr(Job) job = NULL;
    TRY(job_open(db, &plan.spec, &job, err));
    plan.local.time_limit_ms = plan.deadline_ms - machine_now_ms();
    Progress progress = progress_begin(job_status(job), plan.local.time_limit_ms);
    plan.local.context = &progress;
    JobEnd end = JOB_FAILED;
    Durations spent;
    tn_status status = local_tune(job, &plan.local, &end, &spent, err);
    exit_on_signals();
    progress_end(&progress);
    summary_print(job_status(job), end, &spent);
    if (end != JOB_INTERRUPTED)
        return status;
    error_format(err, "interrupted; every finished trial is stored, and the same command goes on from here");
    return TN_INTERRUPTED;
}

tn_status command_tune(int argc, char **argv, Error *err) {
    g_auto(Options) options = {0};
    TRY(options_parse(&COMMAND, argc, argv, &options, err));
    if (!options.operand_count) {
        error_format(err, "no model was given, and running as a daemon is not built yet");
        error_format_hint(err, "tuned MODEL.onnx, or tuned --help");
        return TN_USAGE;
    }
    exit_on_signals();
    output_survive_failed_writes();
    g_autoptr(Arena) arena = arena_new();
    Plan plan;
    TRY(make_plan(arena, &options, &plan, err));
    /* A bad last model should not show only after the others' hours. */
    Workload *workloads = ARENA_NEW(arena, Workload, options.operand_count);
    for (int m = 0; m < options.operand_count; m++) {
        g_autoptr(Model) model = NULL;
        TRY(model_load(options.operands[m], &options.bindings, &model, err));
        workloads[m] = workload_of(arena, options.operands[m], model);
    }
    g_autoptr(Database) db = NULL;
    TRY(db_open(options.db ? options.db : OPTIONS_DEFAULT_DB, &db, err));
    for (int m = 0; m < options.operand_count; m++)
        TRY(tune(db, plan, &workloads[m], err));
    return TN_OK;
}
