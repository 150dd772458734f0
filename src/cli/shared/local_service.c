#include "cli/shared/local_service.h"

#include "cli/shared/output.h"
#include "rpc/protocol.h"
#include "rpc/server.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct LocalService {
    Arena *arena;
    Target target;
    MachineInfo machine;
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

/* Handles signals until the event loop takes them over. There are no results to save before then. */
static void exit_interrupted(int number) {
    (void)number;
    _exit(TN_INTERRUPTED);
}

static tn_status read_defaults(LocalService *local, const Options *options, Error *err) {
    Submission *defaults = &local->service_options.defaults;
    *defaults = (Submission){.device = options->device,
                             .precision = options->precision,
                             .threads = options->threads,
                             .trials = options->trials,
                             .has_seed = options->has_seed,
                             .seed = options->seed};
    if (!options->operand_count)
        defaults->time_limit_seconds = options->time_limit_seconds;
    TRY(target_describe(local->arena, options->target ? options->target : "native", &defaults->target, err));
    TRY(target_from_description(defaults->target, &local->target, err));
    return search_options_resolve(options->search ? options->search : "default", &defaults->search, err);
}

/* With no fleet, --device can only mean this machine. With one, it picks runners, and to put this machine
 * under the same key could store times from the wrong hardware. */
static tn_status configure_without_fleet(LocalService *local, const Options *options, Error *err) {
    if (options->no_local || options->tls_cert || options->tls_key) {
        error_format(err, "%s needs --listen, so that runners can join",
                     options->no_local ? "--no-local" : "TLS");
        error_format_hint(err, "--listen " PROTOCOL_DEFAULT_ADDRESS);
        return TN_USAGE;
    }
    TRY(target_check_host(&local->target, err));
    if (options->device && g_strlcpy(local->machine.device, options->device, sizeof local->machine.device) >=
                               sizeof local->machine.device)
        return error_usage(err, "--device takes a key of at most %zu bytes",
                           sizeof local->machine.device - 1);
    int cores = machine_cpus();
    if (options->threads > cores)
        (void)fprintf(
            stderr,
            "warning: --threads %d is more than the %d that can run here at once, so times will mislead\n",
            options->threads, cores);
    return TN_OK;
}

static void pass_on(void *context, const char *line) {
    const ServiceWatcher *watcher = &((LocalService *)context)->service_options.watcher;
    if (watcher->log)
        watcher->log(watcher->context, line);
    else
        output_log("%s", line);
}

tn_status local_service_new(const Options *options, bool listens, LocalService **result, Error *err) {
    (void)signal(SIGINT, exit_interrupted);
    (void)signal(SIGTERM, exit_interrupted);
    output_survive_failed_writes();

    Arena *arena = arena_new();
    g_autoptr(LocalService) local = ARENA_NEW(arena, LocalService, 1);
    *local = (LocalService){
        .arena = arena,
        .machine = machine_describe(),
        .service_options = {.worker_program = "/proc/self/exe",
                            .local = options->no_local ? NULL : &local->machine,
                            .has_fleet = listens,
                            .runner_timeout_ms = options->runner_timeout_seconds * 1e3},
        .server_options = {.listen = options->listen ? options->listen : PROTOCOL_DEFAULT_ADDRESS,
                           .token = options->token,
                           .certificate = options->tls_cert,
                           .key = options->tls_key,
                           .idle_timeout_seconds = options->idle_timeout_seconds,
                           .db_path = options_database(options),
                           .log = pass_on,
                           .context = local}};
    g_strlcpy(local->machine.name, local->machine.is_emulated ? "local" MACHINE_EMULATED_SUFFIX : "local",
              sizeof local->machine.name);
    TRY(read_defaults(local, options, err));
    TRY(listens ? server_new(&local->server_options, &local->server, err)
                : configure_without_fleet(local, options, err));
    *result = g_steal_pointer(&local);
    return TN_OK;
}

static void on_signal(uv_signal_t *handle, int number) {
    LocalService *local = handle->data;
    local->signal = local->signal ? local->signal : number;
}

static tn_status start_loop(LocalService *local, Error *err) {
    int code = uv_loop_init(&local->loop);
    if (code < 0)
        return error_set(err, "cannot start the event loop: %s", uv_strerror(code));
    local->is_looping = true;
    uv_signal_init(&local->loop, &local->interrupt);
    uv_signal_init(&local->loop, &local->terminate);
    local->interrupt.data = local->terminate.data = local;
    uv_signal_start(&local->interrupt, on_signal, SIGINT);
    uv_signal_start(&local->terminate, on_signal, SIGTERM);
    return TN_OK;
}

static void announce(LocalService *local) {
    const Submission *defaults = &local->service_options.defaults;
    pass_on(local, arena_printf(local->arena, "database %s; by default, jobs have --target %s --trials %d",
                                local->server_options.db_path, local->target.name, defaults->trials));
    if (local->service_options.local &&
        !target_runs_on(&local->target, local->machine.architecture, local->machine.features))
        pass_on(local, arena_printf(local->arena,
                                    "this processor cannot run %s, so its jobs wait for a runner that can",
                                    local->target.name));
    if (local->service_options.local && defaults->device &&
        !g_str_equal(defaults->device, local->machine.device))
        pass_on(local,
                arena_printf(local->arena,
                             "this machine is device %s, so jobs for %s wait for a runner with that key",
                             local->machine.device, defaults->device));
    pass_on(local, arena_printf(local->arena, "listening on %s", server_url(local->server)));
}

tn_status local_service_start(LocalService *local, const ServiceWatcher *watcher, double deadline_ms,
                              Error *err) {
    local->service_options.watcher = *watcher;
    TRY(service_open_database(local->server_options.db_path, watcher, deadline_ms, &local->db, err));
    TRY(start_loop(local, err));
    TRY(service_new(&local->loop, local->db, &local->service_options, &local->service, err));
    if (!local->server)
        return TN_OK;
    server_start(local->server, &local->loop, local->service);
    announce(local);
    return TN_OK;
}

Service *local_service_get(const LocalService *local) {
    return local->service;
}

int local_service_run(LocalService *local, const bool *is_over) {
    while (!local->signal && !(is_over && *is_over))
        uv_run(&local->loop, UV_RUN_ONCE);
    return local->signal;
}

int local_service_run_while_locked(LocalService *local, double deadline_ms) {
    while (!local->signal && service_is_locked_out(local->service) && machine_now_ms() < deadline_ms)
        uv_run(&local->loop, UV_RUN_ONCE);
    return local->signal;
}

/* The signals stay caught to the last, so that a second one cannot cut the closing of the database short. */
void local_service_stop(LocalService *local) {
    if (!local->is_looping)
        return;
    if (local->service)
        service_stop(local->service);
    if (local->server)
        server_stop(local->server);
    uv_unref((uv_handle_t *)&local->interrupt);
    uv_unref((uv_handle_t *)&local->terminate);
    uv_run(&local->loop, UV_RUN_DEFAULT);
    g_clear_pointer(&local->server, server_free);
    g_clear_pointer(&local->service, service_free);
    g_clear_pointer(&local->db, db_close);
    uv_close((uv_handle_t *)&local->interrupt, NULL);
    uv_close((uv_handle_t *)&local->terminate, NULL);
    uv_run(&local->loop, UV_RUN_DEFAULT);
    uv_loop_close(&local->loop);
    local->is_looping = false;
}

void local_service_free(LocalService *local) {
    local_service_stop(local);
    g_clear_pointer(&local->server, server_free);
    g_clear_pointer(&local->db, db_close);
    arena_free(local->arena);
}
