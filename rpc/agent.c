/* There are three reasons to stop waiting: the caller cancels, the idle timer fires, or a lease is over. Each
 * has a descriptor, and all three are in one epoll descriptor, which is readable when any of them is. Every
 * blocking call watches just that one. */
#include "rpc/agent.h"

#include "rpc/lease.h"
#include "rpc/protocol.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { HTTP_GONE = 410, MAX_ID_BYTES = 128, NO_FAILURE = -1 };
static const double PATIENCE_MS = 5000; /* a board may be slow to start a worker */
static const double FIRST_PAUSE_SECONDS = 0.1, LONGEST_PAUSE_SECONDS = 10;
static const double SILENCE_SECONDS = 10, GOODBYE_SECONDS = 2, REPORT_EVERY_MS = 60000;
static const double MIN_HEARTBEAT_SECONDS = 0.01, MAX_HEARTBEAT_SECONDS = 1e9, LONGEST_SLEEP_SECONDS = 86400;

typedef struct {
    const AgentOptions *options;
    JoinedRunner joined; /* its path is empty until it has joined */
    Client *goodbye_client;
    int idle_fd;
    bool has_ever_joined;
    double pause_seconds;
    int last_failure; /* a code for the kind of the last failure, so that an outage logs each kind once */
    int64_t trials;
    double reported_ms;
} Agent;

static void agent_clear(Agent *agent) {
    g_clear_pointer(&agent->joined.runner, runner_free);
    client_free(agent->joined.client);
    client_free(agent->joined.heartbeat_client);
    client_free(agent->goodbye_client);
    close(agent->joined.cancel_fd);
    close(agent->joined.over_fd);
    close(agent->idle_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Agent, agent_clear)

static PRINTF_LIKE(2) void say(const Agent *agent, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    agent->options->log(line);
}

static bool is_readable(int descriptor) {
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) > 0;
}

/* 0 seconds turn the timer off. */
static void set_idle_timer(const Agent *agent, double seconds) {
    int64_t nanoseconds = (int64_t)ceil(seconds * 1e9);
    struct itimerspec timer = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
    timerfd_settime(agent->idle_fd, 0, &timer, NULL);
}

static tn_status open_descriptors(Agent *agent, Error *err) {
    JoinedRunner *joined = &agent->joined;
    joined->cancel_fd = epoll_create1(EPOLL_CLOEXEC);
    joined->over_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    agent->idle_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    int reasons[] = {agent->options->daemon.cancel_fd, agent->idle_fd, joined->over_fd};
    for (size_t r = 0; r < G_N_ELEMENTS(reasons); r++)
        if (epoll_ctl(joined->cancel_fd, EPOLL_CTL_ADD, reasons[r],
                      &(struct epoll_event){.events = EPOLLIN}) != 0) {
            error_format(err, "cannot wait for events: %s", g_strerror(errno));
            return error_hint(err, "check the limit on open files (ulimit -n)");
        }
    return TN_OK;
}

static tn_status prepare(Agent *agent, Error *err) {
    const AgentOptions *options = agent->options;
    JoinedRunner *joined = &agent->joined;
    TRY(open_descriptors(agent, err));

    ClientOptions daemon = options->daemon;
    daemon.cancel_fd = joined->cancel_fd;
    TRY(client_new(&daemon, &joined->client, err));
    TRY(client_new(&daemon, &joined->heartbeat_client, err));
    daemon.cancel_fd = -1;
    TRY(client_new(&daemon, &agent->goodbye_client, err));

    joined->cores = CPU_COUNT(&options->machine.cpus);
    joined->runner = runner_new(&(WorkerOptions){options->worker_program, joined->cancel_fd, PATIENCE_MS});
    runner_use_forker(joined->runner, options->forker);
    bool is_confined = false;
    TRY(runner_start(joined->runner, &is_confined, err));

    if (!is_confined)
        say(agent, "warning: candidates are not confined, because this emulator has no seccomp");
    if (client_is_exposed(joined->client))
        say(agent,
            "warning: %s is plain HTTP, so others on the network can read the token and send code to run",
            client_url(joined->client));
    return TN_OK;
}

/* Reads the reply to a request to join. The id is checked strictly, since it becomes a part of paths. */
static tn_status read_join_reply(const cJSON *reply, JoinedRunner *joined, const char **name, Error *err) {
    const char *id = NULL;
    TRY(json_string(reply, "id", &id, err));
    TRY(json_string(reply, "name", name, err));
    TRY(protocol_read_number(reply, "heartbeat_seconds", MIN_HEARTBEAT_SECONDS, MAX_HEARTBEAT_SECONDS,
                             &joined->heartbeat_seconds, err));
    joined->heartbeat_seconds = fmin(joined->heartbeat_seconds, LONGEST_SLEEP_SECONDS);
    if (!*id || strlen(id) > MAX_ID_BYTES || id[strspn(id, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)])
        return error_set(err, "\"id\" must be 1 to %d letters and digits", MAX_ID_BYTES);
    g_snprintf(joined->path, sizeof joined->path, PROTOCOL_PREFIX "/runners/%s", id);
    return TN_OK;
}

static tn_status refuse_reply(const Agent *agent, Error *err) {
    error_prefix(err, "%s does not answer like a tuned daemon", client_url(agent->joined.client));
    return error_hint(err, "the same release of tuned on both machines");
}

static tn_status join(Agent *agent, Error *err) {
    JoinedRunner *joined = &agent->joined;
    const MachineInfo *machine = &agent->options->machine;
    g_autoptr(cJSON) description = protocol_write_machine(machine), reply = NULL;
    const char *name = NULL;
    TRY(client_json(joined->client,
                    &(Request){"POST", PROTOCOL_PREFIX "/runners", description, SILENCE_SECONDS}, &reply,
                    err));
    if (read_join_reply(reply, joined, &name, err) != TN_OK)
        return refuse_reply(agent, err);

    say(agent, "joined %s as %.200s: device %s, %d core%s", client_url(joined->client), name, machine->device,
        joined->cores, joined->cores == 1 ? "" : "s");
    agent->has_ever_joined = true;
    agent->last_failure = NO_FAILURE;
    return TN_OK;
}

/* The jitter keeps a fleet from coming back all at once. */
static void back_off(Agent *agent) {
    joined_runner_sleep(&agent->joined,
                        g_random_double_range(agent->pause_seconds / 2, agent->pause_seconds));
    agent->pause_seconds = fmin(2 * agent->pause_seconds, LONGEST_PAUSE_SECONDS);
}

static void count_trials(Agent *agent, int trials) {
    bool is_due = !agent->trials || machine_now_ms() - agent->reported_ms > REPORT_EVERY_MS;
    agent->trials += trials;
    if (trials && is_due) {
        say(agent, "trials measured so far: %" G_GINT64_FORMAT, agent->trials);
        agent->reported_ms = machine_now_ms();
    }
}

static void take_lease(Agent *agent, const LeaseOffer *offer) {
    Error cause;
    LeaseTally tally = {0};
    if (!offer->is_calibration)
        set_idle_timer(agent, 0);
    tn_status status = lease_serve(&agent->joined, offer, &tally, &cause);
    if (!offer->is_calibration) {
        set_idle_timer(agent, agent->options->idle_exit_seconds);
        count_trials(agent, tally.trials);
    }

    if (status == TN_FAILED)
        say(agent, "cannot run lease %" G_GINT64_FORMAT ": %s", offer->id, cause.message);
    else if (status == TN_INTERRUPTED && !is_readable(agent->joined.cancel_fd))
        say(agent, "lost lease %" G_GINT64_FORMAT ", with %d of %d results sent", offer->id, tally.results,
            offer->trial_count);

    if (status == TN_OK || tally.results)
        agent->pause_seconds = FIRST_PAUSE_SECONDS;
    else
        back_off(agent);
}

static tn_status ask_for_work(Agent *agent, Error *err) {
    JoinedRunner *joined = &agent->joined;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(cJSON) reply = NULL;
    Request request = {"POST", arena_printf(arena, "%s/leases", joined->path), NULL,
                       joined->heartbeat_seconds + SILENCE_SECONDS};
    double asked_ms = machine_now_ms();
    TRY(client_json(joined->client, &request, &reply, err));

    LeaseOffer offer;
    if (reply && lease_read_offer(arena, reply, &offer, err) != TN_OK)
        return refuse_reply(agent, err);
    if (agent->last_failure != NO_FAILURE)
        say(agent, "the daemon answers again");
    agent->last_failure = NO_FAILURE;

    if (reply) {
        take_lease(agent, &offer);
    } else { /* A daemon that is stopping answers at once, and must not be asked in a tight loop. */
        agent->pause_seconds = FIRST_PAUSE_SECONDS;
        joined_runner_sleep(joined, fmax(FIRST_PAUSE_SECONDS - (machine_now_ms() - asked_ms) / 1e3, 0));
    }
    return TN_OK;
}

static void note_failure(Agent *agent, const Error *cause) {
    const Client *client = agent->joined.client;
    int failure = 2 * client_status(client) + client_may_retry(client);
    if (client_status(client) == HTTP_GONE && *agent->joined.path) {
        say(agent, "the daemon has forgotten this runner; joining again");
        agent->joined.path[0] = '\0';
        agent->pause_seconds = agent->last_failure == NO_FAILURE ? agent->pause_seconds : FIRST_PAUSE_SECONDS;
    } else if (failure != agent->last_failure) {
        say(agent, "%s; trying again%s%s%s", cause->message, *cause->hint ? " (try: " : "", cause->hint,
            *cause->hint ? ")" : "");
    }
    agent->last_failure = failure;
}

/* Once it has joined, it retries even after a refusal, since someone may be changing the daemon's token or
 * certificate. */
static tn_status work(Agent *agent, Error *err) {
    JoinedRunner *joined = &agent->joined;
    error_format(err, "%s did not answer", client_url(joined->client));
    set_idle_timer(agent, agent->options->idle_exit_seconds);
    while (!is_readable(joined->cancel_fd)) {
        Error cause;
        if ((*joined->path ? ask_for_work(agent, &cause) : join(agent, &cause)) != TN_FAILED)
            continue;
        *err = cause;
        if (!agent->has_ever_joined && !client_may_retry(joined->client))
            return TN_FAILED;
        note_failure(agent, &cause);
        back_off(agent);
    }

    if (!is_readable(agent->idle_fd))
        return TN_OK;
    if (!agent->has_ever_joined)
        return error_context(err, "no daemon was joined before --idle-exit");
    say(agent, "idle for %g s", agent->options->idle_exit_seconds);
    return TN_OK;
}

static void leave(Agent *agent) {
    g_autoptr(cJSON) reply = NULL;
    Request request = {"DELETE", agent->joined.path, NULL, GOODBYE_SECONDS};
    Error ignored;
    bool is_heard = *request.path && client_json(agent->goodbye_client, &request, &reply, &ignored) == TN_OK;
    say(agent, "%s; trials measured: %" G_GINT64_FORMAT, is_heard ? "left" : "stopped", agent->trials);
}

tn_status agent_run(const AgentOptions *options, Error *err) {
    g_auto(Agent)
        agent = {.options = options, .pause_seconds = FIRST_PAUSE_SECONDS, .last_failure = NO_FAILURE};
    tn_status status = prepare(&agent, err);
    if (status != TN_OK)
        return status == TN_INTERRUPTED ? TN_OK : status;
    TRY(work(&agent, err));
    leave(&agent);
    return TN_OK;
}
