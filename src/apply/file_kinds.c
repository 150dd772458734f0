/* A user's own library may have one of ours linked in, so finding our code in a file is not enough: it must
 * hold nothing else. */
#include "apply/file_kinds.h"

#include "loader/elf_file.h"
#include "runtime/inspector.h"

#include <ar.h>

/* Our objects are called "library.o", which comes last, or start with a number, as in
 * "0_code.o". A name that starts with a slash is an index of the archive, or refers to one. */
static bool is_generated_archive(GBytes *contents) {
    bool has_our_end = false;
    const struct ar_hdr *member;
    for (size_t at = SARMAG; (member = g_bytes_get_region(contents, sizeof *member, at, 1));) {
        g_autofree char *name = g_strndup(member->ar_name, sizeof member->ar_name);
        g_autofree char *digits = g_strndup(member->ar_size, sizeof member->ar_size);
        guint64 bytes = 0;
        if (!g_regex_match_simple("\\A(/|\\d+_|library\\.o/)", name, G_REGEX_RAW, 0) ||
            !g_ascii_string_to_unsigned(g_strchomp(digits), 10, 0, g_bytes_get_size(contents), &bytes, NULL))
            return false;
        has_our_end = g_str_has_prefix(name, "library.o/");
        at += sizeof *member + bytes + bytes % 2;
    }
    return has_our_end && contents_include(contents, TUNED_SECTION_PREFIX);
}

static bool is_generated_library(const char *path, GBytes *contents) {
    (void)path;
    return contents_start_with(contents, ARMAG) ? is_generated_archive(contents)
                                                : elf_exports_only_a_model(contents);
}

static bool is_generated_header(const char *path, GBytes *contents) {
    (void)path;
    return contents_start_with(contents, "/* A model compiled by tuned");
}

const FileKind LIBRARY_FILE = {"a library that apply-best wrote", is_generated_library};
const FileKind HEADER_FILE = {"a header that apply-best wrote", is_generated_header};
