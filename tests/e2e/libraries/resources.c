/* Usage: resources THREADS
 * Prints how often a session allocates, and how many threads it starts and joins. The model has one input
 * and one output. */
#include "model.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The test links with --wrap for each function here, which sends the library's calls through it. */
#define COUNTED(counter, type, name, parameters, arguments)                                                  \
    type real_##name parameters __asm__("__real_" #name);                                                    \
    type counted_##name parameters __asm__("__wrap_" #name);                                                 \
    type counted_##name parameters {                                                                         \
        (counter)++;                                                                                         \
        return real_##name arguments;                                                                        \
    }

static _Atomic int allocations, started, joined;

COUNTED(allocations, void *, malloc, (size_t bytes), (bytes))
COUNTED(allocations, void *, calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(allocations, void *, realloc, (void *old, size_t bytes), (old, bytes))
COUNTED(allocations, void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNTED(allocations, int, posix_memalign, (void **to, size_t alignment, size_t bytes), (to, alignment, bytes))
COUNTED(allocations, void *, mmap, (void *at, size_t bytes, int access, int flags, int file, long offset),
        (at, bytes, access, flags, file, offset))
COUNTED(started, int, pthread_create, (pthread_t * id, void *options, void *(*run)(void *), void *data),
        (id, options, run, data))
COUNTED(joined, int, pthread_join, (pthread_t id, void **result), (id, result))

int main(int argc, char **argv) {
    model_session *session = argc == 2 ? model_create((int)strtol(argv[1], NULL, 10)) : NULL;
    if (!session)
        return 1;
    int in_create = allocations;
    void *input = real_calloc(model_input(session, 0)->bytes, 1);
    void *output = real_malloc(model_output(session, 0)->bytes);
    int code = model_run(session, (const void *[]){input}, (void *[]){output});
    int in_run = allocations - in_create;
    model_destroy(session);
    printf("{\"create\": %d, \"run\": %d, \"started\": %d, \"joined\": %d}\n", in_create, in_run, started,
           joined);
    free(input);
    free(output);
    return code != 0;
}
