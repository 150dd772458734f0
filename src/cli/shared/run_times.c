#include "cli/shared/run_times.h"

#include "measure/harness/timing.h"
#include "measure/process/machine.h"

tn_status run_times_take(LoadedLibrary *library, int runs, double duration_ms, GArray *times, Error *err) {
    g_array_set_size(times, 0);
    double end = machine_now_ms() + duration_ms;
    while (times->len < (guint)runs || (machine_now_ms() < end && times->len < RUN_TIMES_MAX_RUNS)) {
        double start = machine_now_ms();
        TRY(library_run(library, err));
        double elapsed = machine_now_ms() - start;
        g_array_append_val(times, elapsed);
    }
    return TN_OK;
}

double run_times_median(GArray *times) {
    g_array_sort(times, timing_compare);
    const double *sorted = &g_array_index(times, double, 0);
    return (sorted[(times->len - 1) / 2] + sorted[times->len / 2]) / 2;
}
