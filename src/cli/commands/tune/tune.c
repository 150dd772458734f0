/* tuned MODEL...: each model is a job of its own, and they run one after another. */
#include "cli/commands/commands.h"
#include "cli/commands/sampled_model.h"
#include "cli/commands/tune/progress.h"
#include "cli/commands/tune/summary.h"
#include "cli/shared/local_service.h"
#include "cli/shared/output.h"

#include <float.h>
#include <math.h>

static const CommandLine COMMAND = {
    "tuned [MODEL...]",
    "Finds fast schedules for each MODEL, an .onnx or .te file, and stores them in the\n"
    "database. The same command again goes on where it stopped. `apply-best` then builds\n"
    "the library. With no MODEL, runs as a daemon.\n\n"
    "Other commands, each with its own --help:\n"
    "  tuned info           describe a model, and all that keeps it from compiling\n"
    "  tuned tasks          list a model's tasks, or print one\n"
    "  tuned quantize       write an int8 model, or one with 4-bit weights\n"
    "  tuned report         show what tuning did, as one HTML file\n"
    "  tuned run            run a library on tensor files\n"
    "  tuned bench          time a library\n"
    "  tuned verify         check a library against its model\n"
    "  tuned compare        check and time a model against ONNX Runtime\n"
    "  tuned db merge       add other databases' records\n"
    "  tuned db export      write the best records to a small file\n"
    "  tuned db prune       delete slow records\n"
    "  tuned serve          run as a daemon, for clients and remote runners\n"
    "  tuned submit         give a daemon a job\n"
    "  tuned status         list its jobs and runners\n"
    "  tuned cancel         end a job\n"
    "  tuned pull           copy its records",
    OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_SAMPLES | OPTIONS_RECORDS | OPTIONS_TUNING | OPTIONS_SERVING |
        OPTIONS_TARGETS,
    NULL,
    "tuned model.onnx --trials 2000\n"
    "tuned model.onnx --shape x=1x3x48x320 --threads 1 --time-limit 10m"};

/* The job that the command is waiting for. */
typedef struct {
    const Workload *workload;
    double deadline_ms;
    Progress progress;
    bool has_runner; /* this machine is the only one, so the job does not wait for any */
    bool has_begun, has_ended;
    JobEnd end;
    Error cause;
} Foreground;

static void on_log(void *context, const char *line) {
    progress_end(&((Foreground *)context)->progress);
    output_log("%s", line);
}

static void on_progress(void *context, const JobStatus *status, const Durations *spent,
                        const JobActivity *activity) {
    Foreground *job = context;
    if (!job->has_begun)
        job->progress = progress_begin(status, job->deadline_ms - machine_now_ms());
    else
        progress_update(&job->progress, status, spent, activity);
    job->has_begun = true;
}

static void on_end(void *context, const JobStatus *status, const Durations *spent, JobEnd end,
                   const Error *cause) {
    Foreground *job = context;
    progress_end(&job->progress);
    if (status)
        summary_print(status, end, spent);
    else if (end != JOB_FAILED)
        output_line("%s: %s", job->workload->name,
                    end == JOB_DONE   ? "nothing to tune"
                    : job->has_runner ? "it ended before it could start"
                                      : "no runner came for it");
    job->has_ended = true;
    job->end = end;
    if (cause)
        job->cause = *cause;
}

static tn_status interrupt(LocalService *local, Error *err) {
    local_service_stop(local);
    *err = (Error){0};
    error_format(err, "interrupted; every finished trial is stored, and the same command goes on from here");
    return TN_INTERRUPTED;
}

static tn_status submit(LocalService *local, const Foreground *job, Error *err) {
    for (;;) {
        double left_seconds = fmax((job->deadline_ms - machine_now_ms()) / 1e3, DBL_MIN);
        Submission submission = {.workload = *job->workload,
                                 .trials = SUBMISSION_NO_TRIALS,
                                 .time_limit_seconds = isfinite(left_seconds) ? left_seconds : 0};
        tn_status status = service_submit(local_service_get(local), &submission, false, &(int64_t){0}, err);
        if (status != TN_FAILED || !service_is_locked_out(local_service_get(local)) ||
            machine_now_ms() >= job->deadline_ms)
            return status;
        if (local_service_run_while_locked(local, job->deadline_ms))
            return interrupt(local, err);
    }
}

static tn_status tune(LocalService *local, Foreground *job, Error *err) {
    TRY(submit(local, job, err));
    /* The job's end may still have to be stored. */
    if (local_service_run(local, &job->has_ended) || local_service_run_while_locked(local, job->deadline_ms))
        return interrupt(local, err);

    *err = job->cause;
    if (job->end == JOB_CANCELLED)
        return error_set(err, "%s: a client cancelled the job", job->workload->name);
    return job->end == JOB_FAILED ? TN_FAILED : TN_OK;
}

static bool has_bindings(const Bindings *bindings) {
    return bindings->shapes || bindings->dims || bindings->outputs || bindings->constants ||
           bindings->typical || bindings->variants || bindings->patterns || bindings->starts ||
           bindings->definitions || bindings->calls || bindings->states || bindings->state_type ||
           bindings->last || bindings->is_bf16 || bindings->rounds_to_int8;
}

static tn_status tune_models(const Options *options, double deadline_ms, Error *err) {
    Foreground job = {0};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(LocalService) local = NULL;
    TRY(local_service_new(options, options->listen != NULL, &local, err));
    /* All models are loaded first, so that a fault in the last does not show only after hours of tuning. */
    Workload *workloads = ARENA_NEW(arena, Workload, options->operand_count);
    for (int m = 0; m < options->operand_count; m++) {
        g_autoptr(Model) model = NULL;
        TRY(sampled_model_load(options->operands[m], options, &model, err));
        workloads[m] = workload_of(arena, options->operands[m], model);
    }
    ServiceWatcher watcher = {&job, options->listen ? on_log : NULL, on_progress, on_end, on_log};
    TRY(local_service_start(local, &watcher, deadline_ms, err));
    for (int m = 0; m < options->operand_count; m++) {
        job = (Foreground){&workloads[m], .deadline_ms = deadline_ms, .has_runner = !options->listen};
        TRY(tune(local, &job, err));
    }
    return TN_OK;
}

tn_status command_tune(int argc, char **argv, Error *err) {
    g_auto(Options) options = {0};
    TRY(options_parse(&COMMAND, argc, argv, &options, err));
    if (!options.operand_count && (has_bindings(&options.bindings) || options.samples)) {
        error_format(err, "options such as --shape and --output are about a model, and none was given");
        error_format_hint(err, "tuned MODEL.onnx with these options, or `tuned serve` for a daemon");
        return TN_USAGE;
    }
    if (!options.operand_count && options.target && options.targets[1])
        return error_usage(err, "a daemon takes one --target, as its jobs' default");
    if (!options.operand_count)
        return serve(&options, err);
    double deadline_ms =
        options.time_limit_seconds > 0 ? machine_now_ms() + options.time_limit_seconds * 1e3 : INFINITY;
    for (char **name = options.targets; options.target && name[0] && options.targets[1]; name++) {
        Target target; /* checked now, and not after hours of tuning for the others */
        TRY(target_resolve(*name, &target, err));
        TRY(options.listen ? TN_OK : target_check_host(&target, err));
    }
    int count = options.target ? (int)g_strv_length(options.targets) : 1;
    for (int t = 0; t < count; t++) {
        Options own = options;
        double now_ms = machine_now_ms();
        own.target = options.target ? options.targets[t] : NULL;
        TRY(tune_models(&own, now_ms + (deadline_ms - now_ms) / (count - t), err));
    }
    return TN_OK;
}
