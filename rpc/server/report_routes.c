/* The live page, and the data that it draws. */
#include "report/report.h"
#include "rpc/server/bounds.h"
#include "rpc/server/routes.h"

/* A browser cannot send the token for the page itself, so the page holds no data, and asks for the token. */
void route_page(const Visit *visit) {
    g_autoptr(cJSON) data = cJSON_CreateObject();
    cJSON_AddTrueToObject(data, "live");
    cJSON_AddBoolToObject(data, "needs_token", visit->api->access.token != NULL);
    exchange_add_header(visit->exchange, MHD_HTTP_HEADER_X_FRAME_OPTIONS, "DENY");
    exchange_reply_bytes(visit->exchange, "text/html; charset=utf-8", report_page(data));
}

typedef struct {
    Exchange *exchange;
    const char *path;
    int64_t job;
    tn_status status;
    cJSON *report;
    Error err;
} Inquiry;

static void make_report(void *context) {
    Inquiry *inquiry = context;
    g_autoptr(Database) db = NULL;
    inquiry->status = db_open_read_only(inquiry->path, &db, &inquiry->err);
    if (inquiry->status == TN_OK)
        inquiry->status = report_job(db, inquiry->job, &inquiry->report, &inquiry->err);
}

static void send_report(void *context, bool is_stopping) {
    g_autofree Inquiry *inquiry = context;
    if (inquiry->status == TN_OK)
        exchange_reply_json(inquiry->exchange, inquiry->report);
    else if (is_stopping)
        exchange_refuse_stopping(inquiry->exchange);
    else
        exchange_refuse(inquiry->exchange,
                        inquiry->status == TN_USAGE ? MHD_HTTP_NOT_FOUND : MHD_HTTP_INTERNAL_SERVER_ERROR,
                        &inquiry->err);
}

void route_report(const Visit *visit) {
    if (!exchange_claim(visit->exchange, &visit->api->reports, MAX_REPORTS)) {
        exchange_refuse_with(visit->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon is making %d reports already", MAX_REPORTS);
        return;
    }
    Inquiry *inquiry = g_new(Inquiry, 1);
    *inquiry = (Inquiry){visit->exchange, visit->api->db_path, visit->number, .status = TN_INTERRUPTED};
    lane_push(visit->api->copy_lane, make_report, send_report, inquiry);
}
