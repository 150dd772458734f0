/* The table of named fusion patterns: configs/patterns/default.json, after a user's own. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* Stands for any operator that computes each element from the same element of its inputs. */
#define PATTERN_ELEMENTWISE "elementwise"

typedef struct {
    const char *const *words; /* any of these labels; null-terminated */
    bool is_optional, repeats;
} PatternMember;

typedef struct {
    const char *name;
    const PatternMember *members; /* each reads the one before */
    int member_count;
    bool is_open; /* general fusion may add to a match */
    /* It fuses nothing: it names a task that general fusion made, if it matches the whole of that task. */
    bool is_leftover;
} FusionPattern;

/* The earlier pattern wins. */
typedef struct {
    FusionPattern *items;
    int count;
} FusionPatterns;

/* `path` is a user's file, or null. The table lives in `arena`. */
MUST_USE tn_status patterns_load(Arena *arena, const char *path, FusionPatterns *patterns, Error *err);
