/* Kernels are timed inside whole runs, so each finds the caches as it does in use. */
#include "cli/commands/bench/profile.h"

#include "cli/shared/output.h"
#include "measure/harness/timing.h"
#include "measure/process/machine.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_RUNS = 101, NODES_COLUMNS = 70 };

typedef struct {
    double *ms; /* by call, then by run */
    int first_call, run, runs;
    double last_ms;
} Stopwatch;

typedef struct {
    int first, count;
} CallRange;

static void note_call(void *context, int call, void *const arguments[]) {
    (void)arguments;
    CallRange *calls = context;
    if (call >= 0 && calls->count++ == 0)
        calls->first = call;
}

static void note_time(void *context, int call, void *const arguments[]) {
    (void)arguments;
    Stopwatch *watch = context;
    double now_ms = machine_now_ms();
    if (call >= 0)
        watch->ms[(size_t)(call - watch->first_call) * watch->runs + watch->run] = now_ms - watch->last_ms;
    watch->last_ms = now_ms;
}

static int slower_row_first(const void *left, const void *right) {
    return timing_compare(&((const ProfileRow *)right)->ms, &((const ProfileRow *)left)->ms);
}

static void add_to_operator(Profile *profile, const ProfileRow *kernel) {
    ProfileRow *row = profile->operators, *end = row + profile->operator_count;
    while (row < end && !g_str_equal(row->note->operator_type, kernel->note->operator_type))
        row++;
    profile->operator_count += row == end;
    *row = (ProfileRow){kernel->note, row->calls + 1, row->ms + kernel->ms, row->flops + kernel->flops};
    profile->total_ms += kernel->ms;
}

tn_status profile_take(Arena *arena, LoadedLibrary *library, int runs, Profile *profile, Error *err) {
    const tuned_inspector *inspector = NULL;
    TRY(library_inspector(library, &inspector, err));
    CallRange calls = {0}; /* of the selected variant */
    TRY(library_observe(library, note_call, &calls, err));

    int count = calls.count;
    runs = MIN(runs, MAX_RUNS);
    size_t times = (size_t)count * runs;
    Stopwatch watch = {ARENA_NEW(arena, double, times), calls.first, .runs = runs};
    for (; watch.run < runs; watch.run++)
        TRY(library_observe(library, note_time, &watch, err));
    *profile = (Profile){ARENA_NEW(arena, ProfileRow, count), ARENA_NEW(arena, ProfileRow, count),
                         .kernel_count = count};
    for (int c = 0; c < count; c++) {
        const tuned_call_note *note = &inspector->calls[calls.first + c];
        double *samples = watch.ms + (size_t)c * runs;
        qsort(samples, (size_t)runs, sizeof *samples, timing_compare);
        profile->kernels[c] =
            (ProfileRow){note, 1, samples[runs / 2], library_call_flops(library, calls.first + c)};
        add_to_operator(profile, &profile->kernels[c]);
    }
    qsort(profile->operators, (size_t)profile->operator_count, sizeof(ProfileRow), slower_row_first);
    return TN_OK;
}

static double gflops_of(const ProfileRow *row) {
    return row->ms > 0 ? row->flops / row->ms / 1e6 : 0;
}

static double percent_of(const Profile *profile, const ProfileRow *row) {
    return profile->total_ms > 0 ? 100 * row->ms / profile->total_ms : 0;
}

/* How much of `text` is shown. It is not cut inside a UTF-8 character. */
static int shown_bytes(const char *text) {
    if (strlen(text) <= NODES_COLUMNS)
        return NODES_COLUMNS;
    const char *cut = g_utf8_find_prev_char(text, text + NODES_COLUMNS + 1);
    return cut ? (int)(cut - text) : NODES_COLUMNS;
}

void profile_print(const Profile *profile) {
    int width = (int)strlen("task");
    for (int k = 0; k < profile->kernel_count; k++)
        width = MAX(width, (int)strlen(profile->kernels[k].note->task));
    output_line("%5s %10s %6s %8s  %-*s  %s", "call", "ms", "share", "GFLOP/s", width, "task", "nodes");
    for (int k = 0; k < profile->kernel_count; k++) {
        const ProfileRow *row = &profile->kernels[k];
        output_line("%5d %10.4f %5.1f%% %8.1f  %-*s  %.*s%s", k, row->ms, percent_of(profile, row),
                    gflops_of(row), width, row->note->task, shown_bytes(row->note->nodes), row->note->nodes,
                    strlen(row->note->nodes) > NODES_COLUMNS ? "..." : "");
    }
    output_line("%s", "");
    output_line("%5s %10s %6s %8s  %s", "calls", "ms", "share", "GFLOP/s",
                "operator, with what is fused into it");
    for (const ProfileRow *row = profile->operators; row < profile->operators + profile->operator_count;
         row++)
        output_line("%5d %10.4f %5.1f%% %8.1f  %s", row->calls, row->ms, percent_of(profile, row),
                    gflops_of(row), row->note->operator_type);
    output_line("%s", "");
}

static cJSON *add_row(cJSON *array, const ProfileRow *row) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "operator", row->note->operator_type);
    cJSON_AddNumberToObject(object, "ms", row->ms);
    cJSON_AddNumberToObject(object, "flops", row->flops);
    cJSON_AddNumberToObject(object, "gflops", gflops_of(row));
    cJSON_AddItemToArray(array, object);
    return object;
}

void profile_add_json(const Profile *profile, cJSON *object) {
    cJSON *kernels = cJSON_AddArrayToObject(object, "kernels"),
          *operators = cJSON_AddArrayToObject(object, "operators");
    for (const ProfileRow *row = profile->kernels; row < profile->kernels + profile->kernel_count; row++) {
        cJSON *kernel = add_row(kernels, row);
        cJSON_AddStringToObject(kernel, "task", row->note->task);
        cJSON_AddStringToObject(kernel, "key", row->note->key);
        cJSON_AddStringToObject(kernel, "nodes", row->note->nodes);
    }
    for (const ProfileRow *row = profile->operators; row < profile->operators + profile->operator_count;
         row++)
        cJSON_AddNumberToObject(add_row(operators, row), "calls", row->calls);
}
