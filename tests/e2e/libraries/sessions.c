/* Usage: sessions SESSIONS THREADS SLACK
 * Runs that many sessions at once, several times each. Session S reads in_S_N and writes out_S_N. Every
 * buffer ends SLACK bytes before a page that faults, and the inputs are read-only. */
#include "model.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_SESSIONS = 8, MAX_TENSORS = 8, RUNS = 20 };

static int threads, slack_bytes;
static pthread_barrier_t start;

/* Poses as a large machine: on a small one, the library would leave some of the threads parked. */
int pthread_getaffinity_np(pthread_t th, size_t cpusetsize, cpu_set_t *cpuset) {
    (void)th;
    memset(cpuset, 0xff, cpusetsize);
    return 0;
}

static void require(int is_met, const char *what) {
    if (is_met)
        return;
    (void)fprintf(stderr, "failed: %s\n", what);
    abort();
}

static char *map_before_guard(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (bytes + slack_bytes + page - 1) / page * page;
    char *memory = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && mprotect(memory + usable, page, PROT_NONE) == 0, "map");
    return memory + usable - slack_bytes - bytes;
}

static FILE *open_tensor(const char *prefix, int session, int index, const char *mode) {
    char path[64];
    (void)snprintf(path, sizeof path, "%s_%d_%d", prefix, session, index);
    FILE *file = fopen(path, mode);
    require(file != NULL, path);
    return file;
}

static const void *read_input(int session, int index, size_t bytes) {
    char *data = map_before_guard(bytes);
    FILE *file = open_tensor("in", session, index, "rb");
    require(fread(data, 1, bytes, file) == bytes && fclose(file) == 0, "read");
    size_t lead = (size_t)data % (size_t)sysconf(_SC_PAGESIZE);
    require(mprotect(data - lead, lead + bytes, PROT_READ) == 0, "protect");
    return data;
}

static void *run_session(void *argument) {
    int number = *(const int *)argument, output_count = model_output_count();
    model_session *session = model_create(threads);
    require(session != NULL, "create");
    const void *inputs[MAX_TENSORS] = {0};
    void *outputs[MAX_TENSORS] = {0};
    for (int i = 0; i < model_input_count(); i++)
        inputs[i] = read_input(number, i, model_input(session, i)->bytes);
    for (int i = 0; i < output_count; i++)
        outputs[i] = map_before_guard(model_output(session, i)->bytes);
    pthread_barrier_wait(&start);
    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; i < output_count; i++)
            memset(outputs[i], 0xFF, model_output(session, i)->bytes); /* NaN */
        int code = model_run(session, inputs, outputs);
        require(code == 0, model_strerror(code));
    }
    for (int i = 0; i < output_count; i++) {
        size_t bytes = model_output(session, i)->bytes;
        FILE *file = open_tensor("out", number, i, "wb");
        require(fwrite(outputs[i], 1, bytes, file) == bytes && fclose(file) == 0, "write");
    }
    model_destroy(session);
    return NULL;
}

int main(int argc, char **argv) {
    require(argc == 4, "usage");
    int count = (int)strtol(argv[1], NULL, 10), numbers[MAX_SESSIONS];
    threads = (int)strtol(argv[2], NULL, 10);
    slack_bytes = (int)strtol(argv[3], NULL, 10);
    pthread_t callers[MAX_SESSIONS];
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int s = 0; s < count; s++) {
        numbers[s] = s;
        require(pthread_create(&callers[s], NULL, run_session, &numbers[s]) == 0, "start");
    }
    for (int s = 0; s < count; s++)
        pthread_join(callers[s], NULL);
    return 0;
}
