/* Submitting, listing and cancelling jobs. */
#include "rpc/server/bounds.h"
#include "rpc/server/routes.h"

static void add_text_if_known(cJSON *object, const char *key, const char *text) {
    cJSON_AddItemToObject(object, key, text && *text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static cJSON *write_task(const TaskRow *task) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "key", task->key);
    cJSON_AddStringToObject(object, "name", task->name);
    cJSON_AddNumberToObject(object, "weight", task->weight);
    cJSON_AddNumberToObject(object, "flops", task->flops);
    cJSON_AddNumberToObject(object, "trials", task->trials);
    add_number_if_known(object, "latency_ms", task->latency_ms);
    return object;
}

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
        cJSON_AddItemToArray(tasks, write_task(&job.tasks[t]));
    exchange_reply_json(exchange, reply);
}

void route_job(const Visit *visit) {
    reply_job(visit->api->service, visit->exchange, visit->number);
}

void route_jobs(const Visit *visit) {
    g_autoptr(Arena) arena = arena_new();
    JobReport *jobs = NULL;
    int count = 0;
    Error err;
    if (service_jobs(visit->api->service, arena, &jobs, &count, &err) != TN_OK) {
        exchange_refuse(visit->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, &err);
        return;
    }
    cJSON *reply = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(reply, "jobs");
    for (int j = 0; j < count; j++)
        cJSON_AddItemToArray(list, write_job(&jobs[j]));
    exchange_reply_json(visit->exchange, reply);
}

void route_cancel(const Visit *visit) {
    Error err;
    tn_status status = service_cancel(visit->api->service, visit->number, &err);
    if (status == TN_OK)
        route_job(visit);
    else
        refuse_write(visit->api->service, visit->exchange, status, MHD_HTTP_NOT_FOUND, &err);
}

typedef struct {
    Service *service;
    Exchange *exchange;
    Arena *arena;
    Submission submission;
    tn_status status;
    Error err;
} Upload;

static void check_upload(void *context) {
    Upload *upload = context;
    g_autoptr(cJSON) body = NULL;
    bool is_sound = exchange_read_json(upload->exchange, &body, &upload->err) == TN_OK &&
                    submission_from_json(upload->arena, body, &upload->submission, &upload->err) == TN_OK;
    upload->status = is_sound ? TN_OK : TN_USAGE;
}

static void submit_upload(void *context, bool is_stopping) {
    g_autofree Upload *upload = context;
    g_autoptr(Arena) arena G_GNUC_UNUSED = upload->arena;
    if (is_stopping) {
        exchange_refuse_stopping(upload->exchange);
        return;
    }
    int64_t id = 0;
    if (upload->status == TN_OK)
        upload->status = service_submit(upload->service, &upload->submission, true, &id, &upload->err);
    if (upload->status == TN_OK)
        reply_job(upload->service, upload->exchange, id);
    else
        refuse_write(upload->service, upload->exchange, upload->status, MHD_HTTP_BAD_REQUEST, &upload->err);
}

void route_submit(const Visit *visit) {
    if (!exchange_claim(visit->exchange, &visit->api->submissions, MAX_SUBMISSIONS)) {
        exchange_refuse_with(visit->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon has %d submissions to check already", MAX_SUBMISSIONS);
        return;
    }
    Upload *upload = g_new(Upload, 1);
    *upload = (Upload){.service = visit->api->service, .exchange = visit->exchange, .arena = arena_new()};
    lane_push(visit->api->submission_lane, check_upload, submit_upload, upload);
}
