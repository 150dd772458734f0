#include "link/archive.h"

#include "link/elf_edit.h"

#include <ar.h>
#include <inttypes.h>

#define MAX_MEMBER_BYTES UINT64_C(9999999999) /* a header has ten digits for it */

static uint64_t padded(uint64_t bytes) {
    return bytes + bytes % 2;
}

static void append_member(GString *archive, const char *name, const void *data, size_t bytes,
                          uint64_t gap_bytes) {
    g_string_append_printf(archive, "%-16s%-12d%-6d%-6d%-8o%-10" PRIu64 ARFMAG, name, 0, 0, 0, 0644,
                           bytes + gap_bytes);
    g_string_append_len(archive, data, (gssize)bytes);
    if ((bytes + gap_bytes) % 2)
        g_string_append_c(archive, '\n');
}

static void append_number(GString *index, uint64_t number) {
    uint32_t big_endian = GUINT32_TO_BE((uint32_t)number);
    g_string_append_len(index, (const char *)&big_endian, sizeof big_endian);
}

/* The number of symbols, the place of each one's member, and their names. */
static void append_index(GString *archive, GBytes *const objects[], int count) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) places = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GString) names = g_string_new(NULL), index = g_string_new(NULL);
    uint64_t place = 0;
    for (int o = 0; o < count; o++) {
        for (const ElfSymbol *symbol = elf_list_symbols(arena, objects[o]); symbol->name; symbol++) {
            if (!symbol->is_global || !symbol->is_defined)
                continue;
            g_array_append_val(places, place);
            g_string_append_c(g_string_append(names, symbol->name), '\0');
        }
        place += sizeof(struct ar_hdr) + padded(g_bytes_get_size(objects[o]));
    }

    uint64_t first =
        SARMAG + sizeof(struct ar_hdr) + padded(sizeof(uint32_t) * (1 + places->len) + names->len);
    append_number(index, places->len);
    for (guint p = 0; p < places->len; p++)
        append_number(index, first + g_array_index(places, uint64_t, p));
    g_string_append_len(index, names->str, (gssize)names->len);
    append_member(archive, "/", index->str, index->len, 0);
}

static void append_object(GString *archive, const char *name, GBytes *object, uint64_t gap_bytes) {
    append_member(archive, name, g_bytes_get_data(object, NULL), g_bytes_get_size(object), gap_bytes);
}

/* Of the `indexed` objects, it holds the first `count`. */
static GString *start_archive(GBytes *const objects[], int indexed, int count) {
    GString *archive = g_string_new(ARMAG);
    append_index(archive, objects, indexed);
    for (int o = 0; o < count; o++) {
        g_autofree char *name = g_strdup_printf("%d_code.o/", o);
        append_object(archive, name, objects[o], 0);
    }
    return archive;
}

GBytes *archive_of(GBytes *const objects[], int count) {
    return g_string_free_to_bytes(start_archive(objects, count, count));
}

tn_status archive_with_gap(GBytes *const objects[], int count, const char *section, uint64_t gap_bytes,
                           SplicedFile *archive, Error *err) {
    if (g_bytes_get_size(objects[count - 1]) + gap_bytes > MAX_MEMBER_BYTES) {
        error_format(err, "its weights are over the limit of 10 GB for a static library");
        return error_hint(err, "make a shared library");
    }

    g_auto(SplicedFile) last = elf_grow_section(objects[count - 1], section, gap_bytes);
    GString *bytes = start_archive(objects, count, count - 1);
    uint64_t gap_start = bytes->len + sizeof(struct ar_hdr) + last.gap_start;
    append_object(bytes, "library.o/", last.rest, gap_bytes);
    *archive = (SplicedFile){g_string_free_to_bytes(bytes), gap_start, gap_bytes};
    return TN_OK;
}
