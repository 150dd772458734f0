/* The live page, and the data that it draws. */
#include "report/report.h"
#include "rpc/server/bounds.h"
#include "rpc/server/routes.h"

/* A browser cannot send the token for the page itself, so the page holds no data, and asks for the token. */
void route_page(const RouteRequest *request) {
    g_autoptr(cJSON) data = cJSON_CreateObject();
    cJSON_AddTrueToObject(data, "live");
    cJSON_AddBoolToObject(data, "needs_token", request->api->access.token != NULL);
    exchange_add_header(request->exchange, MHD_HTTP_HEADER_X_FRAME_OPTIONS, "DENY");
    exchange_reply_bytes(request->exchange, "text/html; charset=utf-8", report_page(data));
}

typedef struct {
    Exchange *exchange;
    const char *path;
    int64_t job;
    tn_status status;
    cJSON *report;
    Error err;
} PendingReport;

static void make_report(void *context) {
    PendingReport *pending = context;
    g_autoptr(Database) db = NULL;
    pending->status = db_open_read_only(pending->path, &db, &pending->err);
    if (pending->status == TN_OK)
        pending->status = report_job(db, pending->job, &pending->report, &pending->err);
}

static void send_report(void *context, bool is_stopping) {
    g_autofree PendingReport *pending = context;
    if (pending->status == TN_OK)
        exchange_reply_json(pending->exchange, pending->report);
    else if (is_stopping)
        exchange_refuse_stopping(pending->exchange);
    else
        exchange_refuse(pending->exchange,
                        pending->status == TN_USAGE ? MHD_HTTP_NOT_FOUND : MHD_HTTP_INTERNAL_SERVER_ERROR,
                        &pending->err);
}

void route_report(const RouteRequest *request) {
    if (!exchange_take_slot(request->exchange, &request->api->reports, MAX_REPORTS)) {
        exchange_refuse_with(request->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon is making %d reports already", MAX_REPORTS);
        return;
    }

    PendingReport *pending = g_new(PendingReport, 1);
    *pending =
        (PendingReport){request->exchange, request->api->db_path, request->number, .status = TN_INTERRUPTED};
    work_queue_push(request->api->copy_queue, make_report, send_report, pending);
}
