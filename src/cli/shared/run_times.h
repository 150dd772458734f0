/* The times of a library's runs, in milliseconds. */
#pragma once

#include "loader/loaded_library.h"

enum { RUN_TIMES_MAX_RUNS = 1000000 };

/* Replaces `times` by those of at least `runs` runs, that go on for at least `duration_ms`. */
MUST_USE tn_status run_times_take(LoadedLibrary *library, int runs, double duration_ms, GArray *times,
                                  Error *err);

/* Sorts them too. */
double run_times_median(GArray *times);
