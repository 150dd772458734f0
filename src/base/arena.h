/* Memory that is freed in bulk. An arena belongs to one thread at a time. */
#pragma once

#include "base/error.h"

#include <glib.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The members are private. They are here because the search allocates so often that a call would show. */
typedef struct Arena {
    GPtrArray *blocks;
    char *next;
    size_t left; /* a multiple of the alignment */
} Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

void *arena_alloc_in_new_block(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));

/* Zeroed, and aligned for any scalar type. Sizes from input are bounded by the caller. */
__attribute__((returns_nonnull)) static inline void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >= arena->left)
        return arena_alloc_in_new_block(arena, count, size);

    bytes = (MAX(bytes, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

static inline void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
