/* What keeps a part from compiling. */
#pragma once

#include "provider/part_file.h"
#include "provider/programs.h"

typedef struct {
    const char *first; /* the message of the first obstacle; null if there is none */
    const int *nodes;  /* the positions of those at fault, if the obstacles are in nodes */
    int node_count;
} Obstacles;

/* Asks `tuned info`, unless the cache has its answer. The result lives in `arena`. */
MUST_USE tn_status obstacles_find(Arena *arena, const Programs *programs, const Part *part,
                                  Obstacles *obstacles, Error *err);
