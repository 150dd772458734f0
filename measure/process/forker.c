#include "measure/process/forker.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct Forker {
    pid_t pid;
    int socket;
};

/* The answer is an int: a wait status, a new process, or a negated errno. */
typedef struct {
    pid_t awaited; /* or 0 to start a worker, whose two descriptors come along */
    cpu_set_t cpus;
} Errand;

typedef struct {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(2 * sizeof(int))];
} Attachment;

static struct msghdr message_of(struct iovec *body, Attachment *attachment) {
    return (struct msghdr){.msg_iov = body,
                           .msg_iovlen = 1,
                           .msg_control = attachment,
                           .msg_controllen = attachment ? sizeof *attachment : 0};
}

static int start_worker(WorkerMain *worker_main, const Errand *errand, const struct cmsghdr *attached) {
    int streams[2];
    if (!attached || attached->cmsg_len != CMSG_LEN(sizeof streams))
        return -EMFILE;
    memcpy(streams, CMSG_DATA(attached), sizeof streams);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(streams[0], STDIN_FILENO);
        dup2(streams[1], STDOUT_FILENO);
        dup2(streams[1], STDERR_FILENO);
        closefrom(STDERR_FILENO + 1);
        sched_setaffinity(0, sizeof errand->cpus, &errand->cpus);
        _exit((int)worker_main(&(Error){0}));
    }
    int answer = pid > 0 ? pid : -errno;
    if (pid > 0)
        setpgid(pid, pid);
    close(streams[0]);
    close(streams[1]);
    return answer;
}

/* A signal to the whole process group is for the parent to act on. */
static _Noreturn void serve(WorkerMain *worker_main, int socket) {
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    for (;;) {
        Errand errand;
        Attachment attachment;
        struct iovec body = {&errand, sizeof errand};
        struct msghdr message = message_of(&body, &attachment);
        if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, 0)) != sizeof errand)
            _exit(0);
        int answer = 0;
        if (errand.awaited)
            (void)TEMP_FAILURE_RETRY(waitpid(errand.awaited, &answer, 0));
        else
            answer = start_worker(worker_main, &errand, CMSG_FIRSTHDR(&message));
        send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
    }
}

tn_status forker_new(WorkerMain *worker_main, Forker **forker, Error *err) {
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    int code = errno;
    close(ends[pid != 0]);
    if (pid == 0)
        serve(worker_main, ends[1]);
    if (pid < 0) {
        close(ends[0]);
        error_format(err, "cannot start a process: %s", g_strerror(code));
        return error_hint(err, "check the limits on memory, processes and open files (ulimit -a)");
    }
    *forker = g_new(Forker, 1);
    **forker = (Forker){pid, ends[0]};
    return TN_OK;
}

void forker_free(Forker *forker) {
    if (!forker)
        return;
    close(forker->socket);
    (void)TEMP_FAILURE_RETRY(waitpid(forker->pid, NULL, 0));
    g_free(forker);
}

static int ask(const Forker *forker, Errand *errand, Attachment *attachment) {
    struct iovec body = {errand, sizeof *errand};
    struct msghdr message = message_of(&body, attachment);
    int answer = 0;
    bool is_answered = TEMP_FAILURE_RETRY(sendmsg(forker->socket, &message, MSG_NOSIGNAL)) > 0 &&
                       TEMP_FAILURE_RETRY(recv(forker->socket, &answer, sizeof answer, 0)) == sizeof answer;
    return is_answered ? answer : -ECHILD;
}

int forker_start(Forker *forker, int input, int output, pid_t *pid) {
    Errand errand = {0};
    sched_getaffinity(0, sizeof errand.cpus, &errand.cpus);
    int streams[] = {input, output};
    Attachment attachment = {0};
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(sizeof streams), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(attachment.bytes, &header, sizeof header);
    memcpy(attachment.bytes + CMSG_LEN(0), streams, sizeof streams);
    int answer = ask(forker, &errand, &attachment);
    *pid = MAX(answer, 0);
    return MAX(-answer, 0);
}

int forker_wait(Forker *forker, pid_t pid) {
    int status = ask(forker, &(Errand){.awaited = pid}, NULL);
    return MAX(status, 0);
}
