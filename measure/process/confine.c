/* A filter cannot tell one path from another, so it never lets a file be opened. The loader still gets its
 * library: its one call of openat is trapped, and answered with a copy of a descriptor that is already open.
 * So one worker loads bundle after bundle, and no instruction of theirs runs outside the filter. */
#include "measure/process/confine.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <malloc.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    MEMORY_DIVISOR = 2,         /* a worker may map half of the machine's memory */
    MAX_FILE_BYTES = 256 << 20, /* its library and its log are files in memory */
    MAX_DESCRIPTORS = 16,
    FIRST_PRIVILEGED_ADVICE = 100, /* MADV_HWPOISON */
};

#if defined(__x86_64__)
#define IS_OPEN(call) ((call) == SYS_openat || (call) == SYS_open) /* the latter before glibc 2.26 */
#define RESULT_OF(context) ((context)->uc_mcontext.gregs[REG_RAX])
#define ARGUMENT_OF(context, index) ((context)->uc_mcontext.gregs[(int[]){REG_RDI, REG_RSI, REG_RDX}[index]])
#elif defined(__aarch64__)
#define IS_OPEN(call) ((call) == SYS_openat)
#define RESULT_OF(context) ((context)->uc_mcontext.regs[0])
#define ARGUMENT_OF(context, index) ((context)->uc_mcontext.regs[index])
#endif

/* These reach only the process itself and the descriptors that it has. */
static const char HARMLESS_CALLS[] =
    "brk mprotect mremap munmap "
    "futex sched_yield sched_getaffinity getcpu rseq set_robust_list getpid gettid getrandom exit exit_group "
    "clock_gettime gettimeofday clock_nanosleep nanosleep pause poll ppoll restart_syscall "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack "
    "read pread64 write writev pwrite64 recvfrom sendto lseek fstat ftruncate dup close";

/* What the next openat gets, or -1. */
static volatile sig_atomic_t lent_file = -1;

static int file_in_use = -1; /* the copy that the loader got */

void confine_drop_inheritance(void) {
    closefrom(STDERR_FILENO + 1);
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

/* NOLINTBEGIN(bugprone-signal-handler): the signal is synchronous, and the process ends here. */
static void die_of(int call) {
    const char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);
    (void)!write(STDERR_FILENO, name ? name : "", name ? strlen(name) : 0);
    (void)signal(SIGSYS, SIG_DFL);
    (void)raise(SIGSYS);
}
/* NOLINTEND(bugprone-signal-handler) */

/* The C library's fstat is a newfstatat, which could also take a path. */
static void on_trapped_call(int number, siginfo_t *info, void *registers) {
    (void)number;
    ucontext_t *context = registers;
    int saved_errno = errno;
    long result = -1;
    if (IS_OPEN(info->si_syscall) && lent_file >= 0) {
        lseek(lent_file, 0, SEEK_SET);
        result = file_in_use = dup(lent_file);
        lent_file = -1;
    } else if (info->si_syscall == SYS_newfstatat && file_in_use >= 0 &&
               (int)ARGUMENT_OF(context, 0) == file_in_use) {
        result = syscall(SYS_fstat, file_in_use, ARGUMENT_OF(context, 2));
        file_in_use = -1;
    } else {
        die_of(info->si_syscall);
    }
    RESULT_OF(context) = result < 0 ? -errno : result;
    errno = saved_errno;
}

void *confine_dlopen(int file, int mode) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    lent_file = file;
    void *library = dlopen(path, mode);
    lent_file = file_in_use = -1;
    return library;
}

static int lower_limit(int resource, rlim_t most) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return errno;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, most);
    return setrlimit(resource, &limit) == 0 ? 0 : errno;
}

/* The limit on memory counts from what is mapped already, which under a sanitizer is terabytes. A control
 * group may allow less, and then it is the worker that the kernel should end. */
static int limit_resources(void) {
    g_autofree char *sizes = NULL;
    if (!g_file_get_contents("/proc/self/statm", &sizes, NULL, NULL))
        return ENOENT;
    rlim_t pages = g_ascii_strtoull(sizes, NULL, 10) + (rlim_t)sysconf(_SC_PHYS_PAGES) / MEMORY_DIVISOR;
    (void)g_file_set_contents_full("/proc/self/oom_score_adj", "1000", -1, G_FILE_SET_CONTENTS_NONE, 0, NULL);
    int code = lower_limit(RLIMIT_AS, pages * (rlim_t)sysconf(_SC_PAGESIZE));
    code = code ? code : lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES);
    return code ? code : lower_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS);
}

/* Returns a negated errno, as libseccomp does. */
static int add_rules(scmp_filter_ctx filter) {
    const struct {
        uint32_t action;
        int call;
        struct scmp_arg_cmp condition;
    } rules[] = {
        {SCMP_ACT_ALLOW, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {SCMP_ACT_ALLOW, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(sched_setaffinity), SCMP_A0(SCMP_CMP_EQ, 0, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0)}, /* only to read a limit */
        /* Shared memory outlives its mapping, and so would escape the limit. */
        {SCMP_ACT_ALLOW, SCMP_SYS(mmap), SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_LT, FIRST_PRIVILEGED_ADVICE, 0)},
        {SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_GE, FIRST_PRIVILEGED_ADVICE, 0)},
    };
    /* A filter cannot read the flags of clone3, and this answer makes the C library use clone. It is named
     * as text, since the build's kernel headers may be too old to have its number. */
    int code = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), seccomp_syscall_resolve_name("clone3"), 0);
    for (size_t r = 0; !code && r < G_N_ELEMENTS(rules); r++)
        code = seccomp_rule_add_array(filter, rules[r].action, rules[r].call, 1, &rules[r].condition);
    g_auto(GStrv) names = g_strsplit(HARMLESS_CALLS, " ", -1);
    for (char **name = names; !code && *name; name++)
        code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), 0);
    return code;
}

/* Loading it also sets no_new_privs. */
static int install_filter(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
    if (!filter)
        return ENOSYS;
    int code = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    code = code ? code : seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    code = code ? code : seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    code = code ? code : add_rules(filter);
    code = code ? code : seccomp_load(filter);
    seccomp_release(filter);
    return -code;
}

tn_status confine_process(Error *err) {
    /* Otherwise malloc would later read the kernel's settings from a file. */
    mallopt(M_ARENA_MAX, 1);
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGSYS);
    pthread_sigmask(SIG_UNBLOCK, &trap, NULL);
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_trapped_call, .sa_flags = SA_SIGINFO}, NULL);
    int code = limit_resources();
    const char *step = code ? "resource limits" : "seccomp";
    if (!code && !(code = install_filter()))
        return TN_OK;
    error_format(err, "cannot confine the process that runs candidates: %s: %s", step, strerror(code));
    return error_hint(err, "Linux 4.14 or later with CONFIG_SECCOMP_FILTER and /proc; a container must allow "
                           "the seccomp system call");
}
