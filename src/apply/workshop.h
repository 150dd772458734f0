/* A hidden folder beside the output, in which a library is put together. Being on the same file system, its
 * results can be moved into place in one step. */
#pragma once

#include "base/arena.h"

typedef struct {
    Arena *arena; /* borrowed */
    char *folder; /* absolute */
} Workshop;

/* `workshop` starts as zero. */
MUST_USE tn_status workshop_open(Arena *arena, const char *output, Workshop *workshop, Error *err);

/* Removes the folder and what is left in it. */
void workshop_clear(Workshop *workshop);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Workshop, workshop_clear)

const char *workshop_path(const Workshop *workshop, const char *name);
MUST_USE tn_status workshop_write(const Workshop *workshop, const char *name, const void *data, size_t bytes,
                                  Error *err);
MUST_USE tn_status workshop_deliver(const Workshop *workshop, const char *name, const char *destination,
                                    Error *err);

/* Runs a command with more arguments, of which the last is null, and waits for it. No shell is involved. A
 * failure holds what the command printed. */
MUST_USE tn_status workshop_run(const char *command, const char *const arguments[], Error *err);
