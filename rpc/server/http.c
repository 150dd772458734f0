/* libmicrohttpd has no thread here. The loop watches its epoll descriptor, and runs it when that has news or
 * when it says that work is left. */
#include "rpc/server/bounds.h"
#include "rpc/server/transport.h"

#include <sys/resource.h>

enum {
    /* libmicrohttpd asks to be run at once for as long as any TLS handshake is unfinished, which would let a
     * silent client spin a core. After this many runs that move no bytes, it waits for a socket event
     * instead, or for QUIET_PAUSE_MS. Reading the longest allowed headers takes about half as many runs. */
    MAX_QUIET_RUNS = 128,
    QUIET_PAUSE_MS = 100,
    SWEEP_MS = 250,
    MIN_CONNECTIONS = 8,
};

static PRINTF_LIKE(2) void log_line(Http *http, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    http->options.log(http->options.context, line);
}

static void close_complaint_period(Http *http) {
    if (http->complaints > MAX_COMPLAINTS)
        log_line(http, "%" G_GINT64_FORMAT " more refusals were not logged",
                 http->complaints - MAX_COMPLAINTS);
    http->complaints = 0;
}

void http_complain(Http *http, const char *format, ...) {
    if (http->complaints == 0)
        http->complaints_since_ms = machine_now_ms();
    if (++http->complaints > MAX_COMPLAINTS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    log_line(http, "%s", line);
}

/* libmicrohttpd aborts if it is stopped with a connection suspended. */
static void shut_down(Http *http) {
    for (GList *link = http->connections.head; link; link = link->next) {
        Exchange *exchange = ((Connection *)link->data)->exchange;
        if (exchange && exchange->stage == EXCHANGE_SUSPENDED) {
            exchange_refuse_stopping(exchange);
            exchange->awaits_handler = true;
        }
    }

    for (int r = 0; r < MAX_QUIET_RUNS; r++)
        MHD_run(http->daemon);

    uv_close((uv_handle_t *)&http->events, NULL);
    uv_close((uv_handle_t *)&http->soon, NULL);
    uv_close((uv_handle_t *)&http->later, NULL);
    uv_close((uv_handle_t *)&http->sweep, NULL);
    g_clear_pointer(&http->daemon, MHD_stop_daemon);
    close_complaint_period(http);
}

static void run(Http *http);

static void on_soon(uv_idle_t *handle) {
    Http *http = handle->data;
    if (http->is_stopping)
        shut_down(http);
    else
        run(http);
}

static void on_later(uv_timer_t *handle) {
    run(handle->data);
}

static void on_events(uv_poll_t *handle, int status G_GNUC_UNUSED, int events G_GNUC_UNUSED) {
    Http *http = handle->data;
    http->quiet_runs = 0;
    run(http);
}

/* This uses an idle handle, because a timer of no length that restarts itself would starve the loop. */
void http_wake(Http *http) {
    http->quiet_runs = 0;
    uv_idle_start(&http->soon, on_soon);
}

static void run(Http *http) {
    if (http->is_stopping)
        return;

    double start_ms = machine_now_ms();
    uv_idle_stop(&http->soon);
    uv_timer_stop(&http->later);
    http->quiet_runs = MIN(http->quiet_runs + 1, MAX_QUIET_RUNS);
    MHD_run(http->daemon);

    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES) {
        if (wait_ms == 0 && http->quiet_runs < MAX_QUIET_RUNS)
            uv_idle_start(&http->soon, on_soon);
        else
            uv_timer_start(&http->later, on_later, wait_ms ? wait_ms : QUIET_PAUSE_MS, 0);
    }
    http->totals.busy_ms += machine_now_ms() - start_ms;
}

static void on_sweep(uv_timer_t *handle) {
    Http *http = handle->data;
    double now_ms = machine_now_ms();
    run(http); /* first read what came while the loop was busy, so that it does not count as late */
    for (GList *link = http->connections.head; link; link = link->next)
        connection_check(link->data, now_ms);
    if (now_ms - http->complaints_since_ms >= COMPLAINT_PERIOD_MS)
        close_complaint_period(http);
}

/* The usual soft limit of 1024 descriptors is too low for a full fleet. */
static int make_room_for_connections(void) {
    const rlim_t others = SURPLUS_CONNECTIONS + RESERVED_DESCRIPTORS, wanted = MAX_CONNECTIONS + others;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    if (limit.rlim_cur < wanted && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return (int)(CLAMP(limit.rlim_cur, others + MIN_CONNECTIONS, wanted) - others);
}

tn_status http_new(const HttpOptions *options, int listener, Http **http, Error *err) {
    g_autofree Http *made = g_new0(Http, 1);
    made->options = *options;
    made->max_connections = make_room_for_connections();

    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->identity.certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->identity.key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem plain[] = {{MHD_OPTION_END, 0, NULL}};
    bool has_tls = options->identity.certificate;

    /* At its own limit libmicrohttpd leaves clients waiting with no reply. So that limit is set above ours,
     * which connection_may_open enforces. */
    unsigned never_reached = (unsigned)made->max_connections + SURPLUS_CONNECTIONS + 1;
    /* clang-format off */
    made->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : 0), 0,
        connection_may_open, made, request_advance, made,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, never_reached,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEAD_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, connection_notify, made,
        MHD_OPTION_URI_LOG_CALLBACK, request_begin, made,
        MHD_OPTION_NOTIFY_COMPLETED, request_complete, made,
        MHD_OPTION_ARRAY, has_tls ? tls : plain,
        MHD_OPTION_END);
    /* clang-format on */
    if (!made->daemon) {
        error_format(err, "libmicrohttpd cannot start a server");
        return error_hint(err, "check the limit on open files (ulimit -n), and that it was built with TLS");
    }

    *http = g_steal_pointer(&made);
    return TN_OK;
}

void http_start(Http *http, uv_loop_t *loop) {
    if (http->max_connections < MAX_CONNECTIONS)
        log_line(http, "warning: the limit on open files (ulimit -Hn) allows only %d connections, of %d",
                 http->max_connections, MAX_CONNECTIONS);

    uv_poll_init(loop, &http->events, MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_idle_init(loop, &http->soon);
    uv_timer_init(loop, &http->later);
    uv_timer_init(loop, &http->sweep);
    http->events.data = http->soon.data = http->later.data = http->sweep.data = http;

    uv_poll_start(&http->events, UV_READABLE, on_events);
    uv_timer_start(&http->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
    http_wake(http);
}

/* The closing is put off, since the call may come from inside a handler. */
void http_stop(Http *http) {
    if (http->is_stopping)
        return;
    http->is_stopping = true;
    http_wake(http);
}

void http_free(Http *http) {
    if (http && http->daemon)
        MHD_stop_daemon(http->daemon);
    g_free(http);
}

const HttpTotals *http_totals(const Http *http) {
    return &http->totals;
}
