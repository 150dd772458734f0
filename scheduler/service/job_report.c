/* The status of jobs for clients: their rows in the database, updated with what only the service knows. */
#include "scheduler/service/state.h"

#include "db/submissions.h"

static void append_need(GString *text, const ActiveJob *active) {
    const Setting *setting = &active->spec.setting;
    g_string_append(text, "waiting for a runner");
    if (*setting->device)
        g_string_append_printf(text, " of device %s", setting->device);
    g_string_append_printf(text, " that runs %s (%.*s%s%s)", active->target.name,
                           (int)strcspn(active->target.triple, "-"), active->target.triple,
                           *active->target.features ? " with " : "", active->target.features);
    if (setting->threads > 1)
        g_string_append_printf(text, " on %d cores", setting->threads);
}

char *report_waiting(const ActiveJob *active) {
    const Fleet *fleet = active->service->fleet;
    if (fleet_count_serving(fleet, active))
        return g_strdup(service_is_locked_out(active->service) ? SERVICE_LOCKED_MESSAGE
                                                               : "waiting for its turn");

    GString *text = g_string_new(NULL);
    append_need(text, active);
    for (guint r = 0; r < fleet->runners->len; r++) {
        FleetRunner *runner = fleet->runners->pdata[r];
        if (fleet_runner_suits(runner, active)) {
            g_string_append_printf(text, "; runner %s gets no trials: %s", runner->name,
                                   runner->calibration.problem);
            break;
        }
    }
    return g_string_free(text, FALSE);
}

static const char *describe_work(Arena *arena, const WorkItem *item) {
    if (!item->batch)
        return item->stage == WORK_LEASED ? "timing the whole model" : "compiling the whole model";

    int t = item->batch->task;
    const char *work = item->stage == WORK_SEARCHING            ? "searching for schedules of"
                       : item->stage == WORK_LEASED             ? "measuring"
                       : item->owner->started->has_reference[t] ? "compiling"
                                                                : "computing the reference output of";
    const SizedTask *sized = &item->owner->spec.sized.items[t];
    return arena_printf(arena, "%s task %d (%s)%s%s", work, sized->number, sized->task.name,
                        *sized->sizes_text ? " at " : "", sized->sizes_text);
}

JobActivity report_activity(Arena *arena, const ActiveJob *active) {
    const WorkItem *oldest = NULL;
    for (guint i = 0; i < active->work_items->len; i++) {
        const WorkItem *item = active->work_items->pdata[i];
        bool is_active =
            item->stage == WORK_SEARCHING || item->stage == WORK_BUILDING || item->stage == WORK_LEASED;
        if (is_active && (!oldest || item->started_ms < oldest->started_ms))
            oldest = item;
    }

    if (!oldest || service_is_locked_out(active->service))
        return (JobActivity){0};
    return (JobActivity){describe_work(arena, oldest), machine_now_ms() - oldest->started_ms};
}

static void add_live_state(const Service *service, Arena *arena, JobReport *report) {
    Error loss;
    if (db_check_presence(service->db, &loss) != TN_OK) { /* a job that was done has lost its records too */
        report->state = job_end_name(JOB_FAILED);
        report->message = arena_printf(arena, "%s; try: %s", loss.message, loss.hint);
        report->has_ended = true;
        return;
    }

    const ActiveJob *active = service_find_job(service, report->id);
    if (active) {
        report->runners = fleet_count_serving(service->fleet, active);
        bool is_running = active->started && report->runners && !service_is_locked_out(service);
        g_autofree char *need = is_running ? NULL : report_waiting(active);
        report->state = is_running ? "running" : "waiting";
        report->message = arena_printf(arena, "%s", need ? need : "");
        report->activity = is_running ? report_activity(arena, active) : (JobActivity){0};
        return;
    }

    for (guint e = 0; e < service->unstored->len; e++) {
        const UnstoredEnd *ending = &g_array_index(service->unstored, UnstoredEnd, e);
        if (ending->job == report->id) {
            report->state = job_end_name(ending->end);
            report->message = arena_printf(arena, "%s", ending->message);
        }
    }
    report->has_ended = !g_str_equal(report->state, "running") && !g_str_equal(report->state, "waiting");
    if (!report->has_ended)
        report->message =
            "another process has this job, or had it when it was killed; submit it to go on here";
}

static JobReport report_of(const Service *service, Arena *arena, const JobRow *row) {
    JobReport report = {.id = row->id,
                        .model = row->model,
                        .setting = row->setting,
                        .state = row->state,
                        .message = row->message,
                        .trials_done = row->trials_done,
                        .trials_wanted = row->trials_wanted,
                        .seconds = row->seconds,
                        .estimated_ms = row->estimated_ms,
                        .untuned_ms = row->untuned_ms};
    add_live_state(service, arena, &report);
    return report;
}

/* A database that was overwritten reads as damaged or empty, so that cause is looked for first. */
static tn_status read_jobs(Service *service, Arena *arena, int64_t id, JobRow **rows, int *count,
                           Error *err) {
    tn_status status = db_jobs(service->db, arena, id, rows, count, err);
    if (status != TN_OK || !*count)
        TRY(service_check_database(service, err));
    return status;
}

tn_status service_jobs(Service *service, Arena *arena, JobReport **reports, int *count, Error *err) {
    JobRow *rows = NULL;
    TRY(read_jobs(service, arena, 0, &rows, count, err));
    *reports = ARENA_NEW(arena, JobReport, *count);
    for (int j = 0; j < *count; j++)
        (*reports)[j] = report_of(service, arena, &rows[j]);
    return TN_OK;
}

tn_status service_job(Service *service, Arena *arena, int64_t id, JobReport *report, Error *err) {
    JobRow *row = NULL;
    int count = 0;
    if (id > 0)
        TRY(read_jobs(service, arena, id, &row, &count, err));
    if (!count) {
        error_format(err, "there is no job %" G_GINT64_FORMAT, id);
        error_format_hint(err, "tuned status, which lists the jobs");
        return TN_USAGE;
    }
    *report = report_of(service, arena, row);
    return db_job_tasks(service->db, arena, row, &report->tasks, &report->task_count, err);
}
