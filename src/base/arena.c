#include "base/arena.h"

#include <string.h>

enum { BLOCK_BYTES = 16384 };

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

void *arena_alloc_in_new_block(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    bool is_large = __builtin_mul_overflow(count, size, &bytes) || bytes > BLOCK_BYTES / 4;
    void *block = is_large ? g_malloc0_n(count, size) : g_malloc0(BLOCK_BYTES);
    g_ptr_array_add(arena->blocks, block);
    if (is_large)
        return block;

    arena->next = block;
    arena->left = BLOCK_BYTES;
    return arena_alloc(arena, count, size);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_copy(arena, text, strlen(text) + 1);
}
