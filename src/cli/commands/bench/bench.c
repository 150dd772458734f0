/* tuned bench: how long a library takes. */
#include "base/cpu.h"
#include "cli/commands/bench/profile.h"
#include "cli/commands/bench/simulation.h"
#include "cli/commands/library_commands.h"
#include "cli/shared/library_shapes.h"
#include "cli/shared/output.h"
#include "cli/shared/run_times.h"

#include <stdio.h>

enum {
    WARM_UP_MS = 200, /* lets caches fill and clocks rise */
    BENCH_MS = 1000,
    MIN_RUNS = 10,
};

/* `profile` may be null. */
static void print_times(const Invocation *call, GArray *times, const Profile *profile, bool as_json) {
    double median = run_times_median(times);
    const double *sorted = &g_array_index(times, double, 0);
    guint runs = times->len;
    double p90 = sorted[(runs * 9 - 1) / 10];
    if (!as_json) {
        if (profile)
            profile_print(profile);
        if (library_variant_count(call->library) > 1)
            printf("variant %d of %d: ", library_variant(call->library),
                   library_variant_count(call->library));
        if (library_open_note(call->library))
            output_line("at %s", library_shapes_text(call));
        printf("median %.4g ms (least %.4g, 90th percentile %.4g, most %.4g) over %u runs%s\n", median,
               sorted[0], p90, sorted[runs - 1], runs,
               cpu_is_emulated() ? "; emulated, so no processor's speed" : "");
        return;
    }
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "median_ms", median);
    cJSON_AddNumberToObject(root, "min_ms", sorted[0]);
    cJSON_AddNumberToObject(root, "p90_ms", p90);
    cJSON_AddNumberToObject(root, "max_ms", sorted[runs - 1]);
    cJSON_AddNumberToObject(root, "runs", runs);
    cJSON_AddNumberToObject(root, "variant", library_variant(call->library));
    library_shapes_add_json(call, root);
    const tuned_inspector *inspector;
    if (library_inspector(call->library, &inspector, &(Error){0}) == TN_OK)
        cJSON_AddStringToObject(root, "target", inspector->code()->target);
    cJSON_AddBoolToObject(root, "emulated", cpu_is_emulated());
    if (profile)
        profile_add_json(profile, root);
    output_json(root);
}

static tn_status simulate(const Invocation *call, int runs, bool by_kernel, bool as_json, Error *err) {
    g_auto(Simulation) simulation = {0};
    Profile profile;
    TRY(simulation_run(call->library, runs, &simulation, err));
    if (by_kernel)
        TRY(profile_with_times(call->arena, call->library, simulation.call_ms, &profile, err));

    double busy_share = simulation.busy_ms / simulation.threads / simulation.ms;
    if (!as_json) {
        if (by_kernel)
            profile_print(&profile);
        if (library_open_note(call->library))
            output_line("at %s", library_shapes_text(call));
        output_line("simulated on %d cores: %.4g ms, with %d barriers; the threads are busy for %.0f%% of it",
                    simulation.threads, simulation.ms, simulation.barriers, 100 * busy_share);
        return TN_OK;
    }
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "simulated_ms", simulation.ms);
    cJSON_AddNumberToObject(root, "threads", simulation.threads);
    cJSON_AddNumberToObject(root, "barriers", simulation.barriers);
    cJSON_AddNumberToObject(root, "busy_share", busy_share);
    library_shapes_add_json(call, root);
    if (by_kernel)
        profile_add_json(&profile, root);
    output_json(root);
    return TN_OK;
}

tn_status command_bench(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new(), .state_access = STATES_TIMED};
    g_autofree char *given_runs = NULL;
    gboolean as_json = FALSE, by_kernel = FALSE, simulates = FALSE;
    const GOptionEntry entries[] = {
        INVOCATION_OPTIONS(&call),
        {"runs", 0, 0, G_OPTION_ARG_FILENAME, (void *)&given_runs,
         "Timed runs (a second's worth, and at least 10)", "N"},
        {"profile", 0, 0, G_OPTION_ARG_NONE, &by_kernel, "Also time each kernel, and total them by operator",
         NULL},
        {"simulate", 0, 0, G_OPTION_ARG_NONE, &simulates,
         "Predict the time with a core for each of --threads, by timing each thread alone", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {
        "tuned bench LIB",
        "Times a library. Inputs that are not given are made up. Open sizes come from the\n"
        "given inputs, --shape and --dim, and are otherwise the typical ones.",
        OPTIONS_SHAPES, entries,
        "tuned bench model.so\n"
        "tuned bench model.so --dim batch=4 --dim seq=128\n"
        "tuned bench model.so --threads 1 --profile\n"
        "tuned bench model.so --threads 16 --simulate"};
    int runs = MIN_RUNS;
    TRY(invocation_parse(&call, &command, 1, argc, argv, err));
    TRY(options_integer("runs", given_runs, 1, RUN_TIMES_MAX_RUNS, &runs, err));
    TRY(invocation_load(&call, err));
    if (simulates)
        return simulate(&call, runs, by_kernel, as_json, err);

    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
    Profile profile;
    TRY(run_times_take(call.library, 1, WARM_UP_MS, times, err));
    TRY(run_times_take(call.library, runs, given_runs ? 0 : BENCH_MS, times, err));
    if (by_kernel)
        TRY(profile_take(call.arena, call.library, (int)times->len, &profile, err));
    print_times(&call, times, by_kernel ? &profile : NULL, as_json);
    return TN_OK;
}
