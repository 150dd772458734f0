#include "cli/shared/host.h"

#include "cli/shared/output.h"
#include "rpc/protocol.h"
#include "rpc/server.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct Host {
    Arena *arena;
    Target target;
    MachineInfo local;
    ServiceOptions service_options;
    ServerOptions server_options;
    Database *db;
    ApiServer *server; /* null unless it listens */
    Service *service;
    bool is_looping;
    uv_loop_t loop;
    uv_signal_t interrupt, terminate;
    int signal;
};

/* Until the loop has the signals, there is nothing to keep. */
static void exit_interrupted(int number) {
    (void)number;
    _exit(TN_INTERRUPTED);
}

static tn_status read_defaults(Host *host, const Options *options, Error *err) {
    Submission *defaults = &host->service_options.defaults;
    *defaults = (Submission){.device = options->device,
                             .precision = options->precision,
                             .threads = options->threads,
                             .trials = options->trials,
                             .has_seed = options->has_seed,
                             .seed = options->seed};
    if (!options->operand_count)
        defaults->time_limit_seconds = options->time_limit_seconds;
    TRY(target_describe(host->arena, options->target ? options->target : "native", &defaults->target, err));
    TRY(target_from_description(defaults->target, &host->target, err));
    return search_options_resolve(options->search ? options->search : "default", &defaults->search, err);
}

/* With no fleet, --device can only mean this machine. With one, it picks runners, and to put this machine
 * under the same key could store times from the wrong hardware. */
static tn_status plan_alone(Host *host, const Options *options, Error *err) {
    if (options->no_local || options->tls_cert || options->tls_key) {
        error_format(err, "%s needs --listen, so that runners can join",
                     options->no_local ? "--no-local" : "TLS");
        error_format_hint(err, "--listen " PROTOCOL_DEFAULT_ADDRESS);
        return TN_USAGE;
    }
    TRY(target_check_host(&host->target, err));
    if (options->device && g_strlcpy(host->local.device, options->device, sizeof host->local.device) >=
                               sizeof host->local.device)
        return error_usage(err, "--device takes a key of at most %zu bytes", sizeof host->local.device - 1);
    int cores = machine_cpus();
    if (options->threads > cores)
        (void)fprintf(
            stderr,
            "warning: --threads %d is more than the %d that can run here at once, so times will mislead\n",
            options->threads, cores);
    return TN_OK;
}

static void pass_on(void *context, const char *line) {
    const ServiceWatcher *watcher = &((Host *)context)->service_options.watcher;
    if (watcher->log)
        watcher->log(watcher->context, line);
    else
        output_log("%s", line);
}

tn_status host_new(const Options *options, bool listens, Host **result, Error *err) {
    (void)signal(SIGINT, exit_interrupted);
    (void)signal(SIGTERM, exit_interrupted);
    output_survive_failed_writes();
    Arena *arena = arena_new();
    g_autoptr(Host) host = ARENA_NEW(arena, Host, 1);
    *host = (Host){.arena = arena,
                   .local = machine_describe(),
                   .service_options = {.worker_program = "/proc/self/exe",
                                       .local = options->no_local ? NULL : &host->local,
                                       .has_fleet = listens,
                                       .runner_timeout_ms = options->runner_timeout_seconds * 1e3},
                   .server_options = {.listen = options->listen ? options->listen : PROTOCOL_DEFAULT_ADDRESS,
                                      .token = options->token,
                                      .certificate = options->tls_cert,
                                      .key = options->tls_key,
                                      .idle_timeout_seconds = options->idle_timeout_seconds,
                                      .db_path = options_database(options),
                                      .log = pass_on,
                                      .context = host}};
    g_strlcpy(host->local.name, host->local.is_emulated ? "local" MACHINE_EMULATED_SUFFIX : "local",
              sizeof host->local.name);
    TRY(read_defaults(host, options, err));
    TRY(listens ? server_new(&host->server_options, &host->server, err) : plan_alone(host, options, err));
    *result = g_steal_pointer(&host);
    return TN_OK;
}

static void on_signal(uv_signal_t *handle, int number) {
    Host *host = handle->data;
    host->signal = host->signal ? host->signal : number;
}

static tn_status start_loop(Host *host, Error *err) {
    int code = uv_loop_init(&host->loop);
    if (code < 0)
        return error_set(err, "cannot start the event loop: %s", uv_strerror(code));
    host->is_looping = true;
    uv_signal_init(&host->loop, &host->interrupt);
    uv_signal_init(&host->loop, &host->terminate);
    host->interrupt.data = host->terminate.data = host;
    uv_signal_start(&host->interrupt, on_signal, SIGINT);
    uv_signal_start(&host->terminate, on_signal, SIGTERM);
    return TN_OK;
}

static void announce(Host *host) {
    const Submission *defaults = &host->service_options.defaults;
    pass_on(host, arena_printf(host->arena, "database %s; by default, jobs have --target %s --trials %d",
                               host->server_options.db_path, host->target.name, defaults->trials));
    if (host->service_options.local &&
        !target_runs_on(&host->target, host->local.architecture, host->local.features))
        pass_on(host, arena_printf(host->arena,
                                   "this processor cannot run %s, so its jobs wait for a runner that can",
                                   host->target.name));
    if (host->service_options.local && defaults->device && !g_str_equal(defaults->device, host->local.device))
        pass_on(host,
                arena_printf(host->arena,
                             "this machine is device %s, so jobs for %s wait for a runner with that key",
                             host->local.device, defaults->device));
    pass_on(host, arena_printf(host->arena, "listening on %s", server_url(host->server)));
}

tn_status host_start(Host *host, const ServiceWatcher *watcher, double deadline_ms, Error *err) {
    host->service_options.watcher = *watcher;
    TRY(service_open_database(host->server_options.db_path, watcher, deadline_ms, &host->db, err));
    TRY(start_loop(host, err));
    TRY(service_new(&host->loop, host->db, &host->service_options, &host->service, err));
    if (!host->server)
        return TN_OK;
    server_start(host->server, &host->loop, host->service);
    announce(host);
    return TN_OK;
}

Service *host_service(const Host *host) {
    return host->service;
}

int host_serve(Host *host, const bool *is_over) {
    while (!host->signal && !(is_over && *is_over))
        uv_run(&host->loop, UV_RUN_ONCE);
    return host->signal;
}

int host_serve_while_locked(Host *host, double deadline_ms) {
    while (!host->signal && service_is_locked_out(host->service) && machine_now_ms() < deadline_ms)
        uv_run(&host->loop, UV_RUN_ONCE);
    return host->signal;
}

/* The signals stay caught to the last, so that a second one cannot cut the closing of the database short. */
void host_stop(Host *host) {
    if (!host->is_looping)
        return;
    if (host->service)
        service_stop(host->service);
    if (host->server)
        server_stop(host->server);
    uv_unref((uv_handle_t *)&host->interrupt);
    uv_unref((uv_handle_t *)&host->terminate);
    uv_run(&host->loop, UV_RUN_DEFAULT);
    g_clear_pointer(&host->server, server_free);
    g_clear_pointer(&host->service, service_free);
    g_clear_pointer(&host->db, db_close);
    uv_close((uv_handle_t *)&host->interrupt, NULL);
    uv_close((uv_handle_t *)&host->terminate, NULL);
    uv_run(&host->loop, UV_RUN_DEFAULT);
    uv_loop_close(&host->loop);
    host->is_looping = false;
}

void host_free(Host *host) {
    host_stop(host);
    g_clear_pointer(&host->server, server_free);
    g_clear_pointer(&host->db, db_close);
    arena_free(host->arena);
}
