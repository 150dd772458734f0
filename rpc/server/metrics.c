/* The daemon's state in Prometheus's text format. */
#include "rpc/server/routes.h"

#include <string.h>

#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    Arena *arena;
    GString *text;
    const char *family; /* that samples belong to */
} MetricsPage;

/* By Prometheus's convention, the names of counters end in _total. */
static void begin_family(MetricsPage *page, const char *name, const char *help) {
    page->family = name;
    g_string_append_printf(page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void append_label(GString *text, const char *name, const char *value) {
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    g_autoptr(GString) escaped = g_string_new(valid);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    g_string_append_printf(text, "%s=\"%s\"", name, escaped->str);
}

/* `labels` has names and values in turn, or is null. */
static void add_sample(MetricsPage *page, const char *const labels[], double value) {
    g_string_append(page->text, page->family);
    for (int l = 0; labels && labels[l]; l += 2) {
        g_string_append_c(page->text, l ? ',' : '{');
        append_label(page->text, labels[l], labels[l + 1]);
    }
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(page->text, "%s %s\n", labels ? "}" : "",
                           g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static void add_single(MetricsPage *page, const char *name, const char *help, double value) {
    begin_family(page, name, help);
    add_sample(page, NULL, value);
}

/* The label is `job_id` because Prometheus keeps `job` for itself. */
static void add_job_sample(MetricsPage *page, const JobReport *job, double value) {
    const char *id = arena_printf(page->arena, "%" G_GINT64_FORMAT, job->id);
    add_sample(page, LABELS("job_id", id, "model", job->model), value);
}

static void add_jobs(MetricsPage *page, const JobReport jobs[], int count) {
    static const char *const STATES[] = {"waiting", "running",     "done",      "exhausted",
                                         "stopped", "interrupted", "cancelled", "failed"};
    begin_family(page, "tuned_jobs", "Jobs, by state.");
    for (size_t s = 0; s < G_N_ELEMENTS(STATES); s++) {
        int matches = 0;
        for (int j = 0; j < count; j++)
            matches += g_str_equal(jobs[j].state, STATES[s]);
        add_sample(page, LABELS("state", STATES[s]), matches);
    }
    begin_family(page, "tuned_job_trials_done", "A job's finished trials, over all its runs.");
    for (int j = 0; j < count; j++)
        add_job_sample(page, &jobs[j], jobs[j].trials_done);
    begin_family(page, "tuned_job_trials_wanted", "The trials that a job was asked for.");
    for (int j = 0; j < count; j++)
        add_job_sample(page, &jobs[j], jobs[j].trials_wanted);
}

static int compare_runners(const void *left, const void *right) {
    const RunnerReport *a = left, *b = right;
    int order = strcmp(a->machine->device, b->machine->device);
    return order ? order : strcmp(a->state, b->state);
}

static void add_runners(MetricsPage *page, const Fleet *fleet) {
    int count = 0;
    RunnerReport *runners = fleet_runners(fleet, page->arena, &count);
    if (count > 0)
        qsort(runners, (size_t)count, sizeof *runners, compare_runners);
    begin_family(page, "tuned_runners", "Connected runners, by device and state.");
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_runners(&runners[first], &runners[end]) == 0)
            end++;
        add_sample(page, LABELS("device", runners[first].machine->device, "state", runners[first].state),
                   end - first);
    }
}

static void add_work(MetricsPage *page, const Api *api) {
    const ServiceTotals *totals = service_totals(api->service);
    begin_family(page, "tuned_trials_total", "Finished trials, by status.");
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        add_sample(page, LABELS("status", outcome_name((Outcome)outcome)), (double)totals->trials[outcome]);
    add_single(page, "tuned_leases_total", "Leases given to runners.", (double)totals->leases);
    add_single(page, "tuned_leases_lost_total", "Leases that runners lost.", (double)totals->leases_lost);
    add_single(page, "tuned_results_ignored_total", "Results that came twice or too late.",
               (double)totals->results_ignored);
    add_single(page, "tuned_bundles_total", "Bundles that runners fetched.", (double)api->bundles);
    add_single(page, "tuned_bundle_bytes_total", "The size of those bundles.", (double)api->bundle_bytes);
    begin_family(page, "tuned_busy_seconds_total", "Wall-clock time of each kind of work. They overlap.");
    add_sample(page, LABELS("work", "search"), totals->search_ms / 1e3);
    add_sample(page, LABELS("work", "build"), totals->build_ms / 1e3);
    add_sample(page, LABELS("work", "timing"), totals->timing_ms / 1e3);
    add_sample(page, LABELS("work", "http"), http_totals(api->http)->busy_ms / 1e3);
}

static void add_http(MetricsPage *page, const HttpTotals *totals) {
    add_single(page, "tuned_http_connections", "Open connections.", totals->connections);
    begin_family(page, "tuned_http_requests_total", "Answered requests, by status code.");
    for (int status = 0; status < HTTP_STATUS_END; status++)
        if (totals->replies[status])
            add_sample(page, LABELS("code", arena_printf(page->arena, "%d", status)),
                       (double)totals->replies[status]);
}

static double seconds_of(uv_timeval_t time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void add_process(MetricsPage *page) {
    size_t bytes = 0;
    uv_rusage_t usage;
    if (uv_resident_set_memory(&bytes) == 0)
        add_single(page, "process_resident_memory_bytes", "The daemon's memory, without its workers'.",
                   (double)bytes);
    if (uv_getrusage(&usage) == 0)
        add_single(page, "process_cpu_seconds_total", "The daemon's processor time, without its workers'.",
                   seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
}

void route_metrics(const RouteRequest *request) {
    g_autoptr(Arena) arena = arena_new();
    JobReport *jobs = NULL;
    int count = 0;
    Error err;
    if (service_jobs(request->api->service, arena, &jobs, &count, &err) != TN_OK) {
        exchange_refuse(request->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, &err);
        return;
    }

    MetricsPage page = {arena, g_string_new(NULL), NULL};
    add_jobs(&page, jobs, count);
    add_runners(&page, service_fleet(request->api->service));
    add_work(&page, request->api);
    add_http(&page, http_totals(request->api->http));
    add_process(&page);
    exchange_reply_bytes(request->exchange, MEDIA_METRICS, g_string_free_to_bytes(page.text));
}
