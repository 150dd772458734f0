#include "base/file.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include <glib/gstdio.h>

static Scratch folder;
static char *path;

static void make_folder(void) {
    folder = scratch_folder();
    path = g_build_filename(folder.path, "file", NULL);
}

/* Fails if anything else was left there, such as a temporary file. */
static void remove_folder(void) {
    g_remove(path);
    ck_assert_int_eq(g_rmdir(folder.path), 0);
    g_free(path);
    scratch_remove(&folder);
}

START_TEST(a_write_replaces_the_whole_file) {
    Error err;
    ASSERT_OK(file_write(path, "something longer", 16, &err));
    ASSERT_OK(file_write(path, "a\0b", 3, &err));
    g_autoptr(GBytes) bytes = NULL;
    ASSERT_OK(file_read(path, &bytes, &err));
    ck_assert_uint_eq(g_bytes_get_size(bytes), 3);
    ck_assert_mem_eq(g_bytes_get_data(bytes, NULL), "a\0b", 3);
}

static const char *const TEXTS[][2] = {
    {"", ""},
    {"\xEF\xBB\xBF", ""},
    {"\xEF\xBB\xBFx\r\ny", "x\r\ny"},
    {"%s \xC3\xA9\n", "%s \xC3\xA9\n"},
    {"\xFF\xFE", ""},
    {"\xFF\xFE\x2D\x4E\x3D\xD8\x42\xDE", "中🙂"},
    {"\xFE\xFF\x4E\x2D\xD8\x3D\xDE\x42", "中🙂"},
};

START_TEST(text_becomes_utf8_without_a_byte_order_mark) {
    Error err;
    g_autoptr(Arena) arena = arena_new();
    const char *text = NULL;
    ASSERT_OK(file_write(path, TEXTS[_i][0], strlen(TEXTS[_i][0]), &err));
    ASSERT_OK(file_read_text(arena, path, &text, &err));
    ck_assert_str_eq(text, TEXTS[_i][1]);
}

START_TEST(other_bytes_are_not_text) {
    Error err;
    g_autoptr(Arena) arena = arena_new();
    const char *text = NULL;
    ASSERT_OK(file_write(path, "a\r\nb\xE9", 5, &err));
    ASSERT_FAILS(file_read_text(arena, path, &text, &err),
                 "file: line 2, column 2 is not UTF-8 text: it has the byte 0xE9");
    ASSERT_OK(file_write(path, "a\0b", 3, &err));
    ASSERT_FAILS(file_read_text(arena, path, &text, &err), "line 1, column 2 is not UTF-8");
    ASSERT_OK(file_write(path, "\xFF\xFEx", 3, &err));
    ASSERT_FAILS(file_read_text(arena, path, &text, &err), "cannot read it as UTF-16");
}

START_TEST(a_failed_read_names_the_path_and_the_cause) {
    Error err;
    g_autoptr(GBytes) bytes = NULL;
    ASSERT_FAILS(file_read(path, &bytes, &err), "file: cannot read it: No such file");
    ASSERT_FAILS(file_read(folder.path, &bytes, &err), "Is a directory");
}

START_TEST(a_failed_write_leaves_nothing) {
    Error err;
    g_autofree char *inside = g_build_filename(path, "inside", NULL);
    ASSERT_FAILS(file_write(inside, "a", 1, &err), "inside: cannot write it");
    ck_assert_int_eq(g_mkdir(path, 0700), 0);
    ASSERT_FAILS(file_write(path, "a", 1, &err), "Is a directory");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, make_folder, remove_folder);
    tcase_add_test(tests, a_write_replaces_the_whole_file);
    tcase_add_loop_test(tests, text_becomes_utf8_without_a_byte_order_mark, 0, G_N_ELEMENTS(TEXTS));
    tcase_add_test(tests, other_bytes_are_not_text);
    tcase_add_test(tests, a_failed_read_names_the_path_and_the_cause);
    tcase_add_test(tests, a_failed_write_leaves_nothing);
}
