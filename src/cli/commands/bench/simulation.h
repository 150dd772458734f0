/* Predicts a library's time on a machine with a core for each of its session's threads. The threads take
 * turns on one core, each up to its next barrier. The times of those shares are then replayed as if each
 * thread had a core, with every barrier passed when the last of its team arrives.
 *
 * It shows uneven shares, repeated work and barriers. It cannot show cores that compete for memory. */
#pragma once

#include "loader/loaded_library.h"

typedef struct {
    int threads;
    int barriers;    /* that the first thread passes */
    double ms;       /* the longest path, with an allowance for each barrier */
    double busy_ms;  /* of all threads together */
    GArray *call_ms; /* each call's part of the path, as doubles */
} Simulation;

/* A share counts with its least time in `runs` runs. */
MUST_USE tn_status simulation_run(LoadedLibrary *library, int runs, Simulation *simulation, Error *err);

void simulation_clear(Simulation *simulation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Simulation, simulation_clear)
