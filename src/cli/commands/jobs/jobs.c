/* tuned submit, status and cancel. */
#include "cli/commands/commands.h"
#include "cli/commands/jobs/follow.h"
#include "cli/commands/jobs/status_text.h"
#include "cli/commands/sampled_model.h"
#include "cli/shared/output.h"
#include "schedule/target/target.h"
#include "scheduler/job/submission.h"

#include <limits.h>

static void print_brief(const cJSON *job, FILE *stream) {
    g_autoptr(GString) text = g_string_new(NULL);
    status_append_brief(text, job);
    (void)fputs(text->str, stream);
}

/* What the user left out stays out, so that the daemon's defaults apply. */
static tn_status make_submission(const Options *options, cJSON **body, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Submission submission = {.device = options->device,
                             .precision = options->precision, /* which has shaped the tasks */
                             .threads = options->threads,
                             .trials = options->has_trials ? options->trials : SUBMISSION_NO_TRIALS,
                             .time_limit_seconds = options->time_limit_seconds,
                             .has_seed = options->has_seed,
                             .seed = options->seed};
    if (options->target)
        TRY(target_describe(arena, options->target, &submission.target, err));
    if (options->search)
        TRY(search_options_resolve(options->search, &submission.search, err));
    g_autoptr(Model) model = NULL;
    TRY(sampled_model_load(options->operands[0], options, &model, err));
    g_autofree char *file = g_path_get_basename(options->operands[0]), *name = g_utf8_make_valid(file, -1);
    submission.workload = workload_of(arena, name, model);
    *body = submission_to_json(&submission);
    return TN_OK;
}

tn_status command_submit(int argc, char **argv, Error *err) {
    gboolean follow = FALSE;
    const GOptionEntry entries[] = {
        {"follow", 'f', 0, G_OPTION_ARG_NONE, &follow, "Show the job until it ends", NULL},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {
        "tuned submit MODEL",
        "Gives the model's tasks to a daemon, and prints the job's id. Options that are\n"
        "left out come from the daemon.",
        OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_SAMPLES | OPTIONS_SETTING | OPTIONS_TUNING |
            OPTIONS_CLIENT,
        entries, "tuned submit model.onnx --trials 5000 --follow"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count != 1)
        return options_refuse("`tuned submit` takes one model", err);

    g_autoptr(cJSON) body = NULL, job = NULL;
    TRY(make_submission(&options, &body, err));
    g_auto(Remote) remote = {0};
    TRY(remote_open(&options, &remote, err));
    TRY(remote_job(&remote, &(Request){.method = "POST", .path = PROTOCOL_PREFIX "/jobs", .body = body}, &job,
                   err));

    int id = 0;
    TRY(json_integer(job, "id", 1, INT_MAX, &id, err));
    output_line("%d", id);
    (void)fflush(stdout);
    if (follow)
        return follow_job(&remote, id, stderr, false, err);
    if (*reply_text(job, "message") || reply_flag(job, "ended"))
        print_brief(job, stderr);
    return TN_OK;
}

static tn_status parse_job(const char *text, int *id, Error *err) {
    gint64 number = 0;
    if (!g_ascii_string_to_signed(text, 10, 1, INT_MAX, &number, NULL)) {
        error_format(err, "\"%s\" is not a job's id", text);
        error_format_hint(err, "the number that `tuned submit` printed; `tuned status` lists them");
        return TN_USAGE;
    }
    *id = (int)number;
    return TN_OK;
}

static tn_status print_job(Remote *remote, int id, bool as_json, Error *err) {
    g_autofree char *path = g_strdup_printf(PROTOCOL_PREFIX "/jobs/%d", id);
    g_autoptr(cJSON) job = NULL;
    TRY(remote_job(remote, &(Request){.method = "GET", .path = path}, &job, err));
    if (as_json) {
        output_json(job);
        return TN_OK;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    status_append_job(text, job, INT_MAX);
    (void)fputs(text->str, stdout);
    return TN_OK;
}

static tn_status print_lists(Remote *remote, bool only_runners, bool as_json, Error *err) {
    g_autoptr(cJSON) jobs = NULL, runners = NULL;
    if (!only_runners)
        TRY(remote_list(remote, "jobs", &jobs, err));
    if (only_runners || !as_json)
        TRY(remote_list(remote, "runners", &runners, err));
    if (as_json) {
        output_json(only_runners ? runners : jobs);
        return TN_OK;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    if (jobs) {
        status_append_jobs(text, jobs);
        g_string_append_c(text, '\n');
    }
    status_append_runners(text, runners);
    (void)fputs(text->str, stdout);
    return TN_OK;
}

tn_status command_status(int argc, char **argv, Error *err) {
    gboolean as_json = FALSE, follow = FALSE, only_runners = FALSE;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON: the jobs, the one job, or the runners",
         NULL},
        {"follow", 'f', 0, G_OPTION_ARG_NONE, &follow, "Show JOB until it ends", NULL},
        {"runners", 0, 0, G_OPTION_ARG_NONE, &only_runners, "List only the runners", NULL},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned status [JOB]",
                                 "Lists a daemon's jobs and runners, or shows one job with its tasks.",
                                 OPTIONS_CLIENT, entries,
                                 "tuned status\n"
                                 "tuned status 1 --follow"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count + only_runners > 1)
        return options_refuse("`tuned status` takes one job's id, or --runners, or neither", err);
    if (follow && !options.operand_count)
        return options_refuse("--follow needs a job's id", err);
    int id = 0;
    if (options.operand_count)
        TRY(parse_job(options.operands[0], &id, err));

    g_auto(Remote) remote = {0};
    TRY(remote_open(&options, &remote, err));
    if (follow)
        return follow_job(&remote, id, stdout, as_json, err);
    return id ? print_job(&remote, id, as_json, err) : print_lists(&remote, only_runners, as_json, err);
}

tn_status command_cancel(int argc, char **argv, Error *err) {
    const CommandLine command = {
        "tuned cancel JOB",
        "Ends a daemon's job. Its trials stay, and the same submission goes on from them.", OPTIONS_CLIENT,
        NULL, "tuned cancel 1"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count != 1)
        return options_refuse("`tuned cancel` takes one job's id", err);
    int id = 0;
    TRY(parse_job(options.operands[0], &id, err));
    g_auto(Remote) remote = {0};
    TRY(remote_open(&options, &remote, err));
    g_autofree char *path = g_strdup_printf(PROTOCOL_PREFIX "/jobs/%d/cancel", id);
    g_autoptr(cJSON) job = NULL;
    TRY(remote_job(&remote, &(Request){.method = "POST", .path = path}, &job, err));
    print_brief(job, stdout);
    return TN_OK;
}
