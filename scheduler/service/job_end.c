/* Ends an active job: decides whether it has failed, words its message, and stores both. */
#include "db/submissions.h"
#include "scheduler/service/state.h"

/* Whether a job that ran to its end has measured nothing, which counts as a failure. If so, `cause` says
 * why. */
static bool is_fruitless(ActiveJob *active, Error *cause) {
    const JobStatus *status = active_job_status(active);
    if (active->abandonment.message[0] && status->trials_done == status->trials_before) {
        *cause = active->abandonment;
        error_prefix(cause, "%s: nothing could be measured", active->spec.workload->name);
        return true;
    }

    error_format(cause, "%s: every trial failed", active->spec.workload->name);
    error_format_hint(cause, "a larger --trials, or see the causes: SELECT status, error FROM trials");
    return status->trials_done && !status->timed_tasks;
}

/* Explains why the job, or some of its tasks, had no trial. Tasks that were given up are left out, since each
 * has a reason of its own. */
static void note_shortfall(ActiveJob *active, JobEnd end) {
    const JobStatus *status = active_job_status(active);
    int untried = 0, count = active->spec.sized.count;
    for (int t = 0; t < count; t++)
        untried += !status->tasks[t].trials && !status->tasks[t].problem;
    bool was_too_short = end == JOB_OUT_OF_TIME && status->trials_done == status->trials_before;
    if (!untried && !was_too_short)
        return;

    g_autoptr(Arena) arena = arena_new();
    const char *what = was_too_short
                           ? "no trial was made"
                           : arena_printf(arena, "no trial for %d of %d tasks%s", untried, count,
                                          count > active->spec.workload->task_count ? " and sizes" : "");
    const char *work =
        service_is_locked_out(active->service) ? SERVICE_LOCKED_MESSAGE : report_activity(arena, active).text;
    const char *why = end == JOB_DONE ? "the trials ran out first, and a larger --trials reaches further"
                      : end == JOB_EXHAUSTED ? "the search found no schedule"
                      : work                 ? arena_printf(arena, "the time ran out while %s", work)
                                             : "the time ran out first";
    job_note_shortfall(active->started->job, arena_printf(arena, "%s: %s", what, why));
}

static const char *reason_to_end(ActiveJob *active, JobEnd end) {
    if (end == JOB_OUT_OF_TIME)
        return "the time limit was reached";
    if (end == JOB_EXHAUSTED)
        return "no task has a schedule left to try";
    if (end != JOB_DONE)
        return NULL;
    if (!active->spec.sized.count)
        return "the model has nothing to tune";
    bool is_idle = !active->started ||
                   active_job_status(active)->trials_done == active_job_status(active)->trials_before;
    return is_idle ? "it had all its trials already, and a larger --trials tunes on" : NULL;
}

static void append_clause(GString *text, const char *lead, const char *clause) {
    if (clause && *clause)
        g_string_append_printf(text, "%s%s%s", text->len ? "; " : "", lead, clause);
}

static char *explain_end(ActiveJob *active, JobEnd end, const Error *cause) {
    if (end == JOB_FAILED)
        return g_strconcat(cause->message, *cause->hint ? "; try: " : "", cause->hint, NULL);

    GString *text = g_string_new(NULL);
    append_clause(text, "", reason_to_end(active, end));
    append_clause(text, "a task could not be measured: ", active->abandonment.message);
    if (active->started) {
        append_clause(text, "", active_job_status(active)->shortfall);
        append_clause(text,
                      "the whole model could not be timed: ", active_job_status(active)->selection_problem);
        if (end == JOB_DONE || end == JOB_OUT_OF_TIME)
            append_clause(text, "", job_advice_to_stop(active_job_status(active)));
    }
    return g_string_free(text, FALSE);
}

/* Closing a batch stores the job's progress. Batches that are not built yet stay open, since a thread may be
 * using them, and are freed with the job. */
static tn_status close_built_batches(ActiveJob *active, Error *err) {
    for (guint i = active->work_items->len; i-- > 0;) {
        WorkItem *item = active->work_items->pdata[i];
        if (item->stage < WORK_READY || !item->batch)
            continue;
        g_ptr_array_remove_index(active->work_items, i);
        TRY(job_close_batch(active->started->job, item->batch, err));
    }
    return TN_OK;
}

static void finish(ActiveJob *active, JobEnd end, Error cause) {
    Service *service = active->service;
    const ServiceWatcher *watcher = &service->options->watcher;
    service_retire(service, active);

    Error closing;
    if ((close_built_batches(active, &closing) != TN_OK ||
         service_check_database(service, &closing) != TN_OK) &&
        end != JOB_FAILED) {
        end = JOB_FAILED;
        cause = closing;
    }

    g_autofree char *message = explain_end(active, end, &cause);
    service_log(service, "job %" G_GINT64_FORMAT " %s%s%s", active->id, job_end_name(end),
                *message ? ": " : "", message);
    storage_add_ending(service, active->id, end, active->outlives && end != JOB_INTERRUPTED, message);
    if (active->is_watched && watcher->ended)
        watcher->ended(watcher->context, active_job_status(active), active_job_time_spent(active), end,
                       end == JOB_FAILED ? &cause : NULL);
}

void active_job_end(ActiveJob *active, JobEnd end) {
    Error cause = {0};
    if (active->has_ended)
        return;

    bool is_judged = active->started && end != JOB_INTERRUPTED && end != JOB_CANCELLED;
    if (is_judged && is_fruitless(active, &cause))
        end = JOB_FAILED;
    else if (is_judged)
        note_shortfall(active, end);
    finish(active, end, cause);
}

bool active_job_survives(ActiveJob *active, tn_status status, const Error *cause) {
    if (status != TN_OK && !active->has_ended)
        finish(active, JOB_FAILED, *cause);
    return !active->has_ended;
}

bool active_job_has_stored(ActiveJob *active, tn_status status, const Error *cause) {
    if (status != TN_OK && service_is_locked_out(active->service))
        return false;
    return active_job_survives(active, status, cause);
}

bool active_job_end_if_cancelled(ActiveJob *active) {
    g_autoptr(Arena) arena = arena_new();
    JobRow *row = NULL;
    int count = 0;
    if (db_jobs(active->service->db, arena, active->id, &row, &count, &(Error){0}) != TN_OK || !count ||
        !g_str_equal(row->state, job_end_name(JOB_CANCELLED)))
        return false;

    active_job_end(active, JOB_CANCELLED);
    return true;
}
