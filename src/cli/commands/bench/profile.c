/* Kernels are timed inside whole runs, so each finds the caches as it does in use. */
#include "cli/commands/bench/profile.h"

#include "cli/shared/output.h"
#include "cli/shared/wording.h"
#include "measure/harness/timing.h"
#include "measure/process/machine.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_RUNS = 101 };

typedef struct {
    int count;
    double flops;
} CallTally;

/* A run may make a call many times, or never. */
typedef struct {
    LoadedLibrary *library;
    GArray *tallies; /* by call, of the first run */
    double *ms;      /* by call, then by run */
    int run, runs;
    double last_ms;
} Stopwatch;

static void note_call(void *context, int call, void *const arguments[]) {
    (void)arguments;
    Stopwatch *watch = context;
    if (call < 0)
        return;
    g_array_set_size(watch->tallies, MAX(watch->tallies->len, (guint)call + 1));
    library_follow_run(watch->library);
    g_array_index(watch->tallies, CallTally, call).count++;
    g_array_index(watch->tallies, CallTally, call).flops += library_call_flops(watch->library, call);
}

static void note_time(void *context, int call, void *const arguments[]) {
    (void)arguments;
    Stopwatch *watch = context;
    double now_ms = machine_now_ms();
    if (call >= 0 && (guint)call < watch->tallies->len)
        watch->ms[(size_t)call * watch->runs + watch->run] += now_ms - watch->last_ms;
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
    *row = (ProfileRow){kernel->note, row->calls + kernel->calls, row->ms + kernel->ms,
                        row->flops + kernel->flops, -1};
    profile->total_ms += kernel->ms;
}

static tn_status count_calls(Stopwatch *watch, const tuned_inspector **inspector, Error *err) {
    TRY(library_inspector(watch->library, inspector, err));
    library_seed(watch->library, 0);
    return library_observe(watch->library, note_call, watch, err);
}

/* A model's tasks are numbered in the order of their first calls. A routine has no key, and gets -1. */
static int number_task(GHashTable *numbers, const char *key) {
    if (!*key)
        return -1;
    if (!g_hash_table_contains(numbers, key))
        g_hash_table_insert(numbers, (char *)key, GUINT_TO_POINTER(g_hash_table_size(numbers)));
    return GPOINTER_TO_INT(g_hash_table_lookup(numbers, key));
}

static Profile profile_of(Arena *arena, const tuned_inspector *inspector, const GArray *tallies,
                          const double call_ms[]) {
    Profile profile = {.kernels = ARENA_NEW(arena, ProfileRow, tallies->len),
                       .operators = ARENA_NEW(arena, ProfileRow, tallies->len)};
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint c = 0; c < tallies->len; c++) {
        int number = number_task(numbers, inspector->calls[c].key);
        CallTally tally = g_array_index(tallies, CallTally, c);
        if (tally.count == 0)
            continue;
        ProfileRow *row = &profile.kernels[profile.kernel_count++];
        *row = (ProfileRow){&inspector->calls[c], tally.count, call_ms[c], tally.flops, number};
        add_to_operator(&profile, row);
    }
    qsort(profile.operators, (size_t)profile.operator_count, sizeof(ProfileRow), slower_row_first);
    return profile;
}

tn_status profile_take(Arena *arena, LoadedLibrary *library, int runs, Profile *profile, Error *err) {
    const tuned_inspector *inspector = NULL;
    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(CallTally));
    Stopwatch watch = {library, tallies, .runs = MIN(runs, MAX_RUNS)};
    TRY(count_calls(&watch, &inspector, err));

    watch.ms = ARENA_NEW(arena, double, (size_t)tallies->len *watch.runs);
    for (; watch.run < watch.runs; watch.run++) {
        library_seed(library, 0);
        TRY(library_observe(library, note_time, &watch, err));
    }

    double *medians = ARENA_NEW(arena, double, tallies->len);
    for (guint c = 0; c < tallies->len; c++) {
        double *samples = watch.ms + (size_t)c * watch.runs;
        qsort(samples, (size_t)watch.runs, sizeof *samples, timing_compare);
        medians[c] = samples[watch.runs / 2];
    }
    *profile = profile_of(arena, inspector, tallies, medians);
    return TN_OK;
}

tn_status profile_with_times(Arena *arena, LoadedLibrary *library, GArray *call_ms, Profile *profile,
                             Error *err) {
    const tuned_inspector *inspector = NULL;
    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(CallTally));
    TRY(count_calls(&(Stopwatch){library, .tallies = tallies}, &inspector, err));
    g_array_set_size(call_ms, tallies->len);
    *profile = profile_of(arena, inspector, tallies, (const double *)call_ms->data);
    return TN_OK;
}

static double gflops_of(const ProfileRow *row) {
    return row->ms > 0 ? row->flops / row->ms / 1e6 : 0;
}

static double percent_of(const Profile *profile, const ProfileRow *row) {
    return profile->total_ms > 0 ? 100 * row->ms / profile->total_ms : 0;
}

void profile_print(const Profile *profile) {
    int width = (int)strlen("task");
    for (int k = 0; k < profile->kernel_count; k++)
        width = MAX(width, (int)strlen(profile->kernels[k].note->task));
    output_line("%5s %10s %6s %8s %4s  %-*s  %s", "call", "ms", "share", "GFLOP/s", "#", width, "task",
                "nodes");
    for (int k = 0; k < profile->kernel_count; k++) {
        const ProfileRow *row = &profile->kernels[k];
        g_autofree char *number = row->number < 0 ? g_strdup("-") : g_strdup_printf("%d", row->number);
        g_autofree char *nodes = shortened_text(row->note->nodes, NODES_COLUMNS);
        output_line("%5d %10.4f %5.1f%% %8.1f %4s  %-*s  %s", k, row->ms, percent_of(profile, row),
                    gflops_of(row), number, width, row->note->task, nodes);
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
        cJSON_AddItemToObject(kernel, "number",
                              row->number < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(row->number));
        cJSON_AddStringToObject(kernel, "task", row->note->task);
        cJSON_AddStringToObject(kernel, "key", row->note->key);
        cJSON_AddStringToObject(kernel, "nodes", row->note->nodes);
    }
    for (const ProfileRow *row = profile->operators; row < profile->operators + profile->operator_count;
         row++)
        cJSON_AddNumberToObject(add_row(operators, row), "calls", row->calls);
}
