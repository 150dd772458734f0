/* How jobs stand: what the database has, corrected by what only the service knows. */
#include "scheduler/service/state.h"

#include "db/submissions.h"

static void append_need(GString *text, const Run *run) {
    const Setting *setting = &run->spec.setting;
    g_string_append(text, "waiting for a runner");
    if (*setting->device)
        g_string_append_printf(text, " of device %s", setting->device);
    g_string_append_printf(text, " that runs %s (%.*s%s%s)", run->target.name,
                           (int)strcspn(run->target.triple, "-"), run->target.triple,
                           *run->target.features ? " with " : "", run->target.features);
    if (setting->threads > 1)
        g_string_append_printf(text, " on %d cores", setting->threads);
}

char *report_waiting(const Run *run) {
    const Fleet *fleet = run->service->fleet;
    if (fleet_count_serving(fleet, run))
        return g_strdup(service_is_locked_out(run->service) ? SERVICE_LOCKED_MESSAGE
                                                            : "waiting for its turn");
    GString *text = g_string_new(NULL);
    append_need(text, run);
    for (guint m = 0; m < fleet->members->len; m++) {
        Member *member = fleet->members->pdata[m];
        if (member_suits(member, run)) {
            g_string_append_printf(text, "; runner %s gets no trials: %s", member->name, member->problem);
            break;
        }
    }
    return g_string_free(text, FALSE);
}

static const char *describe_work(Arena *arena, const Parcel *parcel) {
    if (!parcel->batch)
        return parcel->stage == PARCEL_LEASED ? "timing the whole model" : "compiling the whole model";

    int t = parcel->batch->task;
    const char *work = parcel->stage == PARCEL_SEARCHING ? "searching for schedules of"
                       : parcel->stage == PARCEL_LEASED  ? "measuring"
                       : parcel->run->has_reference[t]   ? "compiling"
                                                         : "computing the reference output of";
    return arena_printf(arena, "%s task %d (%s)", work, t, parcel->run->spec.workload->tasks[t].name);
}

JobActivity report_activity(Arena *arena, const Run *run) {
    const Parcel *oldest = NULL;
    for (guint p = 0; p < run->parcels->len; p++) {
        const Parcel *parcel = run->parcels->pdata[p];
        bool is_active = parcel->stage == PARCEL_SEARCHING || parcel->stage == PARCEL_BUILDING ||
                         parcel->stage == PARCEL_LEASED;
        if (is_active && (!oldest || parcel->started_ms < oldest->started_ms))
            oldest = parcel;
    }

    if (!oldest || service_is_locked_out(run->service))
        return (JobActivity){0};
    return (JobActivity){describe_work(arena, oldest), machine_now_ms() - oldest->started_ms};
}

static void correct(const Service *service, Arena *arena, JobReport *report) {
    Error loss;
    if (db_check_presence(service->db, &loss) != TN_OK) { /* a job that was done has lost its records too */
        report->state = job_end_name(JOB_FAILED);
        report->message = arena_printf(arena, "%s; try: %s", loss.message, loss.hint);
        report->has_ended = true;
        return;
    }

    const Run *run = service_find_run(service, report->id);
    if (run) {
        report->runners = fleet_count_serving(service->fleet, run);
        bool is_running = run->job && report->runners && !service_is_locked_out(service);
        g_autofree char *need = is_running ? NULL : report_waiting(run);
        report->state = is_running ? "running" : "waiting";
        report->message = arena_printf(arena, "%s", need ? need : "");
        report->activity = is_running ? report_activity(arena, run) : (JobActivity){0};
        return;
    }
    for (guint e = 0; e < service->unstored->len; e++) {
        const Ending *ending = &g_array_index(service->unstored, Ending, e);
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
                        .estimated_ms = row->estimated_ms};
    correct(service, arena, &report);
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
