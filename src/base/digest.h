/* Short names for schedules and machine code, which the search and the database must agree on. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum { DIGEST_DIGITS = 16 };

/* The number that the first digits of a SHA-256 spell. */
static inline uint64_t digest_from_hex(const char *hex) {
    char digits[DIGEST_DIGITS + 1];
    g_strlcpy(digits, hex, sizeof digits);
    return g_ascii_strtoull(digits, NULL, 16);
}

static inline uint64_t digest_of(const void *data, size_t bytes) {
    g_autofree char *hex = g_compute_checksum_for_data(G_CHECKSUM_SHA256, data, bytes);
    return digest_from_hex(hex);
}
