/* Memory that is freed in bulk. An arena belongs to one thread at a time. */
#pragma once

#include "base/error.h"

#include <glib.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Zeroed, and aligned for any scalar type. Sizes from input are bounded by the caller. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

void *arena_copy(Arena *arena, const void *data, size_t bytes) __attribute__((returns_nonnull));
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
