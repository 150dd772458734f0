/* Submitting, listing and cancelling jobs. */
#include "report/members.h"
#include "rpc/server/bounds.h"
#include "rpc/server/routes.h"

static cJSON *write_job(const JobReport *job) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "id", (double)job->id);
    cJSON_AddStringToObject(object, "model", job->model);
    cJSON_AddStringToObject(object, "state", job->state);
    cJSON_AddBoolToObject(object, "ended", job->has_ended);
    cJSON_AddStringToObject(object, "message", job->message);
    add_text_if_known(object, "activity", job->activity.text);
    add_number_if_known(object, "activity_seconds", job->activity.elapsed_ms / 1e3);
    add_text_if_known(object, "target", job->setting.target);
    add_number_if_known(object, "threads", job->setting.threads);
    add_text_if_known(object, "device", job->setting.device);
    add_text_if_known(object, "precision", job->setting.precision);
    cJSON_AddNumberToObject(object, "trials_done", job->trials_done);
    cJSON_AddNumberToObject(object, "trials_wanted", job->trials_wanted);
    cJSON_AddNumberToObject(object, "seconds", job->seconds);
    add_number_if_known(object, "estimated_ms", job->estimated_ms);
    add_number_if_known(object, "untuned_ms", job->untuned_ms);
    cJSON_AddNumberToObject(object, "runners", job->runners);
    return object;
}

/* The service's TN_USAGE is the client's fault, and any other failure the daemon's. */
static void refuse(Exchange *exchange, tn_status status, unsigned if_usage, const Error *cause) {
    exchange_refuse(exchange, status == TN_USAGE ? if_usage : MHD_HTTP_INTERNAL_SERVER_ERROR, cause);
}

static void refuse_write(const Service *service, Exchange *exchange, tn_status status, unsigned if_usage,
                         const Error *cause) {
    if (status == TN_FAILED && service_is_locked_out(service))
        exchange_postpone(exchange, SERVICE_LOCKED_MESSAGE);
    else
        refuse(exchange, status, if_usage, cause);
}

static void reply_job(Service *service, Exchange *exchange, int64_t id) {
    g_autoptr(Arena) arena = arena_new();
    JobReport job;
    Error err;
    tn_status status = service_job(service, arena, id, &job, &err);
    if (status != TN_OK) {
        refuse(exchange, status, MHD_HTTP_NOT_FOUND, &err);
        return;
    }

    cJSON *reply = write_job(&job), *tasks = cJSON_AddArrayToObject(reply, "tasks");
    for (int t = 0; t < job.task_count; t++)
        cJSON_AddItemToArray(tasks, task_row_to_json(&job.tasks[t]));
    exchange_reply_json(exchange, reply);
}

void route_job(const RouteRequest *request) {
    reply_job(request->api->service, request->exchange, request->number);
}

void route_jobs(const RouteRequest *request) {
    g_autoptr(Arena) arena = arena_new();
    JobReport *jobs = NULL;
    int count = 0;
    Error err;
    if (service_jobs(request->api->service, arena, &jobs, &count, &err) != TN_OK) {
        exchange_refuse(request->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, &err);
        return;
    }

    cJSON *reply = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(reply, "jobs");
    for (int j = 0; j < count; j++)
        cJSON_AddItemToArray(list, write_job(&jobs[j]));
    exchange_reply_json(request->exchange, reply);
}

void route_cancel(const RouteRequest *request) {
    Error err;
    tn_status status = service_cancel(request->api->service, request->number, &err);
    if (status == TN_OK)
        route_job(request);
    else
        refuse_write(request->api->service, request->exchange, status, MHD_HTTP_NOT_FOUND, &err);
}

typedef struct {
    Service *service;
    Exchange *exchange;
    Arena *arena;
    Submission submission;
    tn_status status;
    Error err;
} PendingSubmission;

static void parse_submission(void *context) {
    PendingSubmission *pending = context;
    g_autoptr(cJSON) body = NULL;
    bool is_valid = exchange_read_json(pending->exchange, &body, &pending->err) == TN_OK &&
                    submission_from_json(pending->arena, body, &pending->submission, &pending->err) == TN_OK;
    pending->status = is_valid ? TN_OK : TN_USAGE;
}

static void finish_submission(void *context, bool is_stopping) {
    g_autofree PendingSubmission *pending = context;
    g_autoptr(Arena) arena G_GNUC_UNUSED = pending->arena;
    if (is_stopping) {
        exchange_refuse_stopping(pending->exchange);
        return;
    }

    int64_t id = 0;
    if (pending->status == TN_OK)
        pending->status = service_submit(pending->service, &pending->submission, true, &id, &pending->err);
    if (pending->status == TN_OK)
        reply_job(pending->service, pending->exchange, id);
    else
        refuse_write(pending->service, pending->exchange, pending->status, MHD_HTTP_BAD_REQUEST,
                     &pending->err);
}

void route_submit(const RouteRequest *request) {
    if (!exchange_take_slot(request->exchange, &request->api->submissions, MAX_SUBMISSIONS)) {
        exchange_refuse_with(request->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon has %d submissions to check already", MAX_SUBMISSIONS);
        return;
    }

    PendingSubmission *pending = g_new(PendingSubmission, 1);
    *pending = (PendingSubmission){
        .service = request->api->service, .exchange = request->exchange, .arena = arena_new()};
    work_queue_push(request->api->submission_queue, parse_submission, finish_submission, pending);
}
