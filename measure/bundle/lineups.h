/* The part of a bundle that makes it a whole model. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

enum { CONTEST_MIN_ROUNDS = 7, CONTEST_MAX_ROUNDS = 41, CONTEST_MAX_LINEUPS = 5 };

/* Kernels write only to AREA_MEMORY. */
typedef enum { AREA_NONE, AREA_MEMORY, AREA_FILLER, AREA_ZEROS, AREA_COUNT } Area;

typedef struct {
    Area area;
    size_t offset;
} Place;

/* One call of the model. */
typedef struct {
    int candidate; /* whose kernel it runs */
    size_t scratch_offset;
    const Place *places; /* of its arguments, the prepared memory last */
    int place_count;
} Stop;

/* A line-up is the model with one schedule for each task. The bundle has a candidate for each line-up and
 * task, line-up after line-up, and those of the first are the defenders. */
typedef struct {
    int lineup_count; /* 0 in a bundle of trials */
    int stop_count;   /* of each line-up */
    int rounds;
    double expected_ms; /* of one run */
    size_t area_bytes[AREA_COUNT];
    const Stop *stops; /* line-up after line-up */
} Contest;

#define CONTEST_TYPE "(iidttta(ita(ut)))"

GVariant *contest_encode(const Contest *contest);

/* Whether it is sound, for a bundle with so many candidates. The stops live in `arena`. */
bool contest_decode(Arena *arena, GVariant *encoded, int candidate_count, Contest *contest);
