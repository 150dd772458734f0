/* Sending a copy of the database. */
#include "db/snapshot.h"
#include "rpc/server/bounds.h"
#include "rpc/server/routes.h"

typedef struct {
    Exchange *exchange;
    const char *path;
    SnapshotScope scope;
    tn_status status;
    int file;
    Error err;
} PendingCopy;

static void make_copy(void *context) {
    PendingCopy *copy = context;
    copy->status = db_snapshot(copy->path, copy->scope, &copy->file, &copy->err);
}

static void send_copy(void *context, bool is_stopping) {
    g_autofree PendingCopy *copy = context;
    if (copy->status == TN_OK)
        exchange_reply_file(copy->exchange, copy->file);
    else if (is_stopping)
        exchange_refuse_stopping(copy->exchange);
    else
        exchange_refuse(copy->exchange, MHD_HTTP_INTERNAL_SERVER_ERROR, &copy->err);
}

void route_database(const RouteRequest *request) {
    const char *records = exchange_parameter(request->exchange, "records");
    if (records && !g_str_equal(records, "best")) {
        exchange_refuse_with(request->exchange, MHD_HTTP_BAD_REQUEST, "leave it out, to get all records",
                             "the parameter \"records\" can only be \"best\"");
        return;
    }
    if (!exchange_take_slot(request->exchange, &request->api->copies, MAX_DATABASE_COPIES)) {
        exchange_refuse_with(request->exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the same again in a moment",
                             "the daemon is sending %d copies of its database already", MAX_DATABASE_COPIES);
        return;
    }

    PendingCopy *copy = g_new(PendingCopy, 1);
    *copy = (PendingCopy){.exchange = request->exchange,
                          .path = request->api->db_path,
                          .scope = records ? SNAPSHOT_BEST_RECORDS : SNAPSHOT_ALL,
                          .status = TN_INTERRUPTED};
    work_queue_push(request->api->copy_queue, make_copy, send_copy, copy);
}
