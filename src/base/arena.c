#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

enum { BLOCK_BYTES = 16384 };

struct Arena {
    GPtrArray *blocks;
    char *next;
    size_t left;
};

/* GLib creates its C locale when it first parses a number. A thread that waits for another to do so is left
 * with errno set, and g_ascii_string_to_signed then refuses a good number. So one is parsed before there are
 * threads, here because every program links this file. */
__attribute__((constructor)) static void create_c_locale(void) {
    g_ascii_strtoll("0", NULL, 10);
}

Arena *arena_new(void) {
    Arena *arena = g_new0(Arena, 1);
    arena->blocks = g_ptr_array_new_with_free_func(g_free);
    return arena;
}

void arena_free(Arena *arena) {
    if (!arena)
        return;
    g_ptr_array_unref(arena->blocks);
    g_free(arena);
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > BLOCK_BYTES / 4) {
        void *own_block = g_malloc0_n(count, size);
        g_ptr_array_add(arena->blocks, own_block);
        return own_block;
    }
    bytes = (MAX(bytes, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > arena->left) {
        arena->next = g_malloc0(BLOCK_BYTES);
        arena->left = BLOCK_BYTES;
        g_ptr_array_add(arena->blocks, arena->next);
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_copy(arena, text, strlen(text) + 1);
}
