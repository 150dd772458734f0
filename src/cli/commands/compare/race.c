#include "cli/commands/compare/race.h"

#include "cli/shared/run_times.h"

enum {
    TURN_MS = 300,
    REST_MS = 5, /* our threads spin for less than this after a run */
};

static GArray *new_times(void) {
    return g_array_new(false, false, sizeof(double));
}

static tn_status run_round(LoadedLibrary *library, Peer *peer, double *ours_ms, double *theirs_ms,
                           Error *err) {
    g_autoptr(GArray) times = new_times();
    TRY(peer_time(peer, TURN_MS, theirs_ms, err));
    TRY(run_times_take(library, 1, TURN_MS, times, err));
    *ours_ms = run_times_median(times);
    g_usleep(REST_MS * G_TIME_SPAN_MILLISECOND);
    return TN_OK;
}

tn_status race_run(LoadedLibrary *library, Peer *peer, int rounds, RaceResult *result, Error *err) {
    g_autoptr(GArray) ours = new_times(), theirs = new_times(), ratios = new_times();
    double ours_ms, theirs_ms;
    TRY(run_round(library, peer, &ours_ms, &theirs_ms, err)); /* warms both up */
    for (int round = 0; round < rounds; round++) {
        TRY(run_round(library, peer, &ours_ms, &theirs_ms, err));
        g_array_append_val(ours, ours_ms);
        g_array_append_val(theirs, theirs_ms);
        g_array_append_vals(ratios, &(double){theirs_ms / ours_ms}, 1);
    }

    double speedup = run_times_median(ratios);
    *result = (RaceResult){run_times_median(ours), run_times_median(theirs), speedup,
                           g_array_index(ratios, double, 0), g_array_index(ratios, double, rounds - 1)};
    return TN_OK;
}
