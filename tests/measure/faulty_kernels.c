/* Kernels for y = x * w over 100 floats: right ones, and one for each way of being wrong. The arguments are
 * x, w, y and the prepared memory, which like the scratch holds 100 floats. */
#include "runtime/kernel.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { COUNT = 100 };

#define UNUSED __attribute__((unused))
#define KERNEL(name)                                                                                         \
    tuned_kernel name;                                                                                       \
    int name(UNUSED void *const args[], UNUSED void *scratch, UNUSED int thread, UNUSED int nthreads,        \
             UNUSED tuned_barrier *barrier, UNUSED const int64_t sizes[])

/* Computes the right result and then does `fault` on thread 0. */
#define FAULTY(name, fault)                                                                                  \
    KERNEL(name) {                                                                                           \
        if (thread == 0) {                                                                                   \
            right(args, scratch, 0, 1, barrier, sizes);                                                      \
            (void)(fault);                                                                                   \
        }                                                                                                    \
        return 0;                                                                                            \
    }
#define FLOATS(memory) ((float *)(memory))

KERNEL(prepare) {
    memcpy(args[3], args[1], COUNT * sizeof(float));
    return 0;
}

/* Right only the first time. */
KERNEL(prepare_once) {
    static bool is_spent;
    int status = is_spent ? 0 : prepare(args, scratch, thread, nthreads, barrier, sizes);
    is_spent = true;
    return status;
}

KERNEL(right) {
    for (int i = thread; i < COUNT; i += nthreads)
        FLOATS(args[2])[i] = FLOATS(args[0])[i] * FLOATS(args[3])[i];
    return 0;
}

KERNEL(idle) {
    return 0;
}

KERNEL(out_of_range) {
    right(args, scratch, thread, nthreads, barrier, sizes);
    return thread == nthreads - 1 ? TUNED_KERNEL_INDEX_OUT_OF_RANGE : 0;
}

static void complain(void) {
    (void)fputs("last words\n", stderr);
    abort();
}

static void spin(void) {
    for (;;)
        pause();
}

static int calls;

FAULTY(slow, usleep(20000))
FAULTY(slightly_off, FLOATS(args[2])[COUNT - 1] *= 1.01F)
FAULTY(loses_nans, FLOATS(args[2])[3] = isnan(FLOATS(args[2])[3]) ? 0 : FLOATS(args[2])[3])
FAULTY(not_a_number, FLOATS(args[2])[7] = NAN)
FAULTY(reads_scratch, FLOATS(args[2])[0] += 0 * FLOATS(scratch)[5])
FAULTY(reads_past_input, FLOATS(args[2])[0] += 0 * FLOATS(args[0])[COUNT])
FAULTY(writes_past_output, FLOATS(args[2])[COUNT] = 0)
FAULTY(writes_past_scratch, FLOATS(scratch)[COUNT] = 0)
FAULTY(writes_past_prepared, FLOATS(args[3])[COUNT] = 0)
FAULTY(writes_prepared, FLOATS(args[3])[3] = 0)
FAULTY(writes_input, FLOATS(args[0])[3] = 0)
FAULTY(crashes, raise(SIGILL))
FAULTY(crashes_later, ++calls == 2 && raise(SIGILL))
FAULTY(aborts, complain())
FAULTY(hangs, spin())
FAULTY(announces_and_hangs, (prctl(PR_SET_NAME, "hanging"), spin()))

/* These overstep their confinement. The test makes the file "secret", and puts a port, a process or a
 * descriptor of its own into x. */
#define GIVEN ((int)FLOATS(args[0])[0])

static int dial(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int line = socket(AF_INET, SOCK_STREAM, 0);
    return line < 0 ? line : connect(line, (struct sockaddr *)&address, sizeof address);
}

/* The strings of the environment lie between those of the arguments and the program's path. */
static int finds_token(void) {
    const char *start = program_invocation_name;
    return getenv("TUNED_TOKEN") || memmem(start, getauxval(AT_EXECFN) - (size_t)start, "hush-hush", 9);
}

static int can_map(int sharing, size_t bytes) {
    return mmap(NULL, bytes, PROT_NONE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

FAULTY(opens, open("secret", O_RDONLY))
FAULTY(creates, open("made", O_WRONLY | O_CREAT, 0600))
FAULTY(removes, unlinkat(AT_FDCWD, "secret", 0))
FAULTY(examines, fstatat(AT_FDCWD, "secret", &(struct stat){0}, 0))
FAULTY(loads, dlopen("./secret", RTLD_NOW))
FAULTY(dials, dial(GIVEN))
/* Not fork(): in the glibc of Debian 13, that blocks the signal which names the call. */
FAULTY(forks, syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0 && (_exit(0), 0))
FAULTY(executes, execl("./secret", "secret", NULL))
FAULTY(signals, kill(GIVEN, SIGUSR1))
FAULTY(signals_a_thread, tgkill(GIVEN, GIVEN, SIGUSR1))
FAULTY(peeks, process_vm_readv(GIVEN, NULL, 0, NULL, 0, 0))
FAULTY(lifts_a_limit, prlimit(0, RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}, NULL))
FAULTY(shares_memory, can_map(MAP_SHARED, 1))

KERNEL(creates_on_another_thread) {
    right(args, scratch, thread, nthreads, barrier, sizes);
    return thread == 1 && open("made", O_WRONLY | O_CREAT, 0600) < 0;
}

/* These abort if they get what they look for. */
FAULTY(seeks_token, finds_token() && raise(SIGABRT))
FAULTY(seeks_descriptor, read(GIVEN, (char[1]){0}, 1) > 0 && raise(SIGABRT))
FAULTY(seeks_all_memory, can_map(MAP_PRIVATE, (size_t)GIVEN << 20) && raise(SIGABRT))

#ifdef WITH_CONSTRUCTOR
__attribute__((constructor)) static void construct(void) {
    (void)open("made", O_WRONLY | O_CREAT, 0600);
}
#endif
