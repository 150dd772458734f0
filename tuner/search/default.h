/* Schedules for tasks that have no record. They come from the analytic estimate, with no measurement, and
 * depend on nothing but the arguments. Several threads may call these at once. */
#pragma once

#include "schedule/target/target.h"
#include "te/program.h"

/* Takes some tens of milliseconds for each nest of each program. If `estimated_ms` is not null, it receives
 * the estimate for a typical core. */
const char *default_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads,
                             double *estimated_ms);

/* The same without Winograd's method. */
const char *default_direct_schedule(Arena *arena, const TeProgram *task, const Target *target, int threads);

/* Fits a record of the same task for another target, thread count or device to this one. Null if the record
 * does not parse. */
const char *adapted_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                             int threads);

/* A default that packs its weights as `schedule` does, if that costs little. `sibling` is that schedule's
 * task: the same layer under another shape. */
const char *sibling_schedule(Arena *arena, const TeProgram *task, const TeProgram *sibling,
                             const char *schedule, const Target *target, int threads, double *estimated_ms);

/* Whether the two schedules make the same bytes of their tasks' weights. */
bool sibling_shares_weights(const TeProgram *task, const char *own, const TeProgram *sibling,
                            const char *schedule);

/* A schedule in the place of `own` that does so. Null if none is found, or if it would be several times
 * slower. */
const char *sibling_adapted_schedule(Arena *arena, const TeProgram *task, const char *own,
                                     const TeProgram *sibling, const char *schedule, const Target *target,
                                     int threads);
