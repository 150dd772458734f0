/* Whole files, with errors that name the path. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* The caller unrefs `*bytes`. */
MUST_USE tn_status file_read(const char *path, GBytes **bytes, Error *err);

/* The same for a large file of which little is read. */
MUST_USE tn_status file_map(const char *path, GBytes **bytes, Error *err);

/* A text file, as text_decode gives it. */
MUST_USE tn_status file_read_text(Arena *arena, const char *path, const char **text, Error *err);

/* Writes the file whole or not at all. */
MUST_USE tn_status file_write(const char *path, const void *data, size_t bytes, Error *err);

/* Like pwrite, but writes all. False, with errno set, on failure. */
MUST_USE bool file_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset);

/* Always fails: the error for a file that is written some other way. */
MUST_USE tn_status file_write_error(const char *path, const char *reason, Error *err);

/* A file with no name, which vanishes with its process. The caller closes `*descriptor`. */
MUST_USE tn_status file_in_memory(const void *data, size_t bytes, int *descriptor, Error *err);

/* Whether both paths lead to one existing file. */
bool file_is_same(const char *left, const char *right);
