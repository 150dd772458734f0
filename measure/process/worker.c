/* The two sides talk over a socket that is the child's standard input. What the child prints goes to a file
 * in memory, and is quoted if it dies. */
#include "measure/process/worker.h"

#include "base/cpu.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LAST_WORDS_BYTES = 300, SLICE_MS = 250 };

/* In a reply, the kind is a tn_status, and the body of a failure is an Error. */
typedef struct {
    int64_t kind;
    uint64_t bytes;
} MessageHeader;

typedef struct {
    int socket, cancel_fd;
    double left_ms;
    size_t max_bytes; /* of a message that it receives */
} Channel;

struct Worker {
    WorkerOptions options;
    const char *role;
    Forker *forker; /* or null */
    size_t max_reply_bytes;
    pid_t pid; /* 0 when there is no process */
    int socket, log;
};

/* Time is counted in slices, not by the clock, so that being suspended does not look like a hang. */
static WorkerResult wait_for(Channel *channel, short event) {
    while (channel->left_ms > 0) {
        struct pollfd watched[] = {{channel->cancel_fd, POLLIN, 0}, {channel->socket, event, 0}};
        int ready = poll(watched, G_N_ELEMENTS(watched), isinf(channel->left_ms) ? -1 : SLICE_MS);
        if (ready > 0)
            return watched[0].revents ? WORKER_CANCELLED : WORKER_ANSWERED;
        if (ready == 0)
            channel->left_ms -= SLICE_MS;
    }
    return WORKER_HUNG;
}

static WorkerResult transfer(Channel *channel, short event, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        WorkerResult result = wait_for(channel, event);
        if (result != WORKER_ANSWERED)
            return result;
        char *rest = (char *)data + done;
        ssize_t moved = event == POLLIN
                            ? recv(channel->socket, rest, bytes - done, MSG_DONTWAIT)
                            : send(channel->socket, rest, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
            return WORKER_CRASHED;
        done += (size_t)MAX(moved, 0);
    }
    return WORKER_ANSWERED;
}

static WorkerResult send_message(Channel *channel, int kind, GBytes *body) {
    MessageHeader header = {kind, body ? g_bytes_get_size(body) : 0};
    WorkerResult result = transfer(channel, POLLOUT, &header, sizeof header);
    if (result != WORKER_ANSWERED || !body)
        return result;
    return transfer(channel, POLLOUT, (void *)g_bytes_get_data(body, NULL), header.bytes);
}

static WorkerResult receive_message(Channel *channel, int *kind, GBytes **body) {
    MessageHeader header = {0};
    WorkerResult result = transfer(channel, POLLIN, &header, sizeof header);
    if (result != WORKER_ANSWERED)
        return result;
    g_autofree char *data = header.bytes <= channel->max_bytes ? g_try_malloc(MAX(header.bytes, 1)) : NULL;
    result = data ? transfer(channel, POLLIN, data, header.bytes) : WORKER_CRASHED;
    *kind = (int)header.kind;
    if (result == WORKER_ANSWERED)
        *body = g_bytes_new_take(g_steal_pointer(&data), header.bytes);
    return result;
}

/* The child gets a process group of its own: Ctrl-C must not look like a candidate's crash. */
static int spawn(Worker *worker, int socket) {
    if (worker->forker)
        return forker_start(worker->forker, socket, worker->log, &worker->pid);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, worker->log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, worker->log, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {program_invocation_name, (char *)worker->role, NULL};
    int code = posix_spawn(&worker->pid, worker->options.program, &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static tn_status start(Worker *worker, Error *err) {
    int ends[2] = {-1, -1};
    worker->log = memfd_create("worker-log", MFD_CLOEXEC);
    bool has_files = worker->log >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    int code = has_files ? spawn(worker, ends[1]) : errno;
    close(ends[1]);
    worker->socket = ends[0];
    if (has_files && code == 0)
        return TN_OK;
    close(worker->socket);
    close(worker->log);
    worker->pid = 0;
    error_format(err, "cannot start a worker process: %s", g_strerror(code));
    return error_hint(err, "check the limits on memory, processes and open files (ulimit -a)");
}

/* Returns the process's wait status. */
static int finish(Worker *worker) {
    int status = 0;
    kill(-worker->pid, SIGKILL);
    if (worker->forker)
        status = forker_wait(worker->forker, worker->pid);
    else
        (void)TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
    close(worker->socket);
    close(worker->log);
    worker->pid = 0;
    return status;
}

static void explain_crash(Worker *worker, Error *err) {
    char words[LAST_WORDS_BYTES + 1] = "";
    if (pread(worker->log, words, LAST_WORDS_BYTES, 0) > 0)
        g_strstrip(g_strdelimit(words, "\n", ' '));
    int status = finish(worker);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
        error_format(err, "it made a forbidden system call%s%s", *words ? ": " : "", words);
    else if (WIFSIGNALED(status))
        error_format(err, "%s%s%s", g_strsignal(WTERMSIG(status)), *words ? ": " : "", words);
    else
        error_format(err, "exit status %d%s%s", WEXITSTATUS(status), *words ? ": " : "", words);
}

Worker *worker_new(const WorkerOptions *options, const char *role) {
    Worker *worker = g_new0(Worker, 1);
    *worker = (Worker){.options = *options, .role = role, .max_reply_bytes = SIZE_MAX};
    return worker;
}

void worker_use_forker(Worker *worker, Forker *forker) {
    worker_stop(worker);
    worker->forker = forker;
}

void worker_limit_replies(Worker *worker, size_t bytes) {
    worker->max_reply_bytes = MAX(bytes, sizeof(Error));
}

void worker_stop(Worker *worker) {
    if (worker->pid)
        finish(worker);
}

void worker_free(Worker *worker) {
    if (worker)
        worker_stop(worker);
    g_free(worker);
}

WorkerResult worker_call(Worker *worker, int kind, GBytes *request, double allowed_ms, GBytes **reply,
                         Error *err) {
    /* A process that died while idle is not this request's fault. */
    if (worker->pid && poll(&(struct pollfd){worker->socket, POLLIN, 0}, 1, 0) > 0)
        finish(worker);
    if (!worker->pid && start(worker, err) != TN_OK)
        return WORKER_UNAVAILABLE;
    allowed_ms += worker->options.patience_ms;
    Channel channel = {worker->socket, worker->options.cancel_fd, allowed_ms, worker->max_reply_bytes};
    g_autoptr(GBytes) body = NULL;
    int status = TN_OK;
    WorkerResult result = send_message(&channel, kind, request);
    if (result == WORKER_ANSWERED)
        result = receive_message(&channel, &status, &body);
    if (result == WORKER_ANSWERED && status == TN_OK) {
        *reply = g_steal_pointer(&body);
        return WORKER_ANSWERED;
    }
    if (result == WORKER_ANSWERED && g_bytes_get_size(body) == sizeof *err) {
        *err = *(const Error *)g_bytes_get_data(body, NULL);
        err->message[sizeof err->message - 1] = err->hint[sizeof err->hint - 1] = '\0';
        return WORKER_REFUSED;
    }
    if (result == WORKER_HUNG)
        error_format(err, "no answer within %.1f s", allowed_ms / 1e3);
    else if (result == WORKER_CANCELLED)
        error_format(err, "cancelled");
    else
        explain_crash(worker, err);
    worker_stop(worker);
    return result == WORKER_ANSWERED ? WORKER_CRASHED : result;
}

tn_status worker_status(WorkerResult result) {
    if (result == WORKER_ANSWERED)
        return TN_OK;
    return result == WORKER_CANCELLED ? TN_INTERRUPTED : TN_FAILED;
}

/* The kernel closes the parent's end however the parent dies, and this ends even a handler that hangs. */
static void *exit_with_parent(void *unused) {
    (void)unused;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLRDHUP, 0}, 1, -1) <= 0) {
    }
    _exit(0);
}

tn_status worker_serve(const char *name, WorkerHandler *handle, void *context, Error *err) {
    int type = 0;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0)
        return error_usage(err, "a worker is started by tuned itself, not by hand");
    prctl(PR_SET_NAME, name);
    cpu_enable_features();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    g_thread_unref(g_thread_new("watchdog", exit_with_parent, NULL));
    Channel channel = {STDIN_FILENO, -1, INFINITY, SIZE_MAX};
    for (;;) {
        g_autoptr(GBytes) request = NULL, reply = NULL;
        int kind = 0;
        if (receive_message(&channel, &kind, &request) != WORKER_ANSWERED)
            return TN_OK;
        tn_status status = handle(context, kind, request, &reply, err);
        g_autoptr(GBytes) failure = status == TN_OK ? NULL : g_bytes_new(err, sizeof *err);
        if (send_message(&channel, (int)status, failure ? failure : reply) != WORKER_ANSWERED)
            return TN_OK;
    }
}
