#include "base/file.h"
#include "base/temporary.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static Scratch parent;

static void enter_parent(void) {
    parent = scratch_folder();
    ck_assert_int_eq(chdir(parent.path), 0);
}

/* Fails if anything was left there. */
static void leave_parent(void) {
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(g_rmdir(parent.path), 0);
    scratch_remove(&parent);
}

static TemporaryFolder *folder_with_a_file(const char *output) {
    Error err;
    TemporaryFolder *folder = NULL;
    ASSERT_OK(temporary_new_beside(output, &folder, &err));
    ASSERT_OK(temporary_write(folder, "file", "abc", 3, &err));
    return folder;
}

static int count_entries(void) {
    g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
    int count = 0;
    while (g_dir_read_name(entries))
        count++;
    return count;
}

START_TEST(only_a_killed_owners_folder_is_removed) {
    g_autoptr(TemporaryFolder) live = folder_with_a_file("out");
    pid_t child = fork();
    if (child == 0) {
        folder_with_a_file(temporary_path(folder_with_a_file("out"), "inner"));
        (void)raise(SIGKILL);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    ck_assert_int_eq(count_entries(), 2);

    temporary_free(folder_with_a_file("other"));
    ck_assert_int_eq(count_entries(), 1);
    ck_assert(g_file_test(temporary_path(live, "file"), G_FILE_TEST_EXISTS));
}

START_TEST(what_only_looks_like_a_temporary_folder_stays) {
    Error err;
    ck_assert_int_eq(g_mkdir(".tuned-tmp-theirs", 0700), 0);
    ASSERT_OK(file_write(".tuned-tmp-theirs/notes", "abc", 3, &err));
    ck_assert_int_eq(g_mkdir("kept", 0700), 0);
    ASSERT_OK(file_write("kept/.tuned-lock", "", 0, &err));
    ck_assert_int_eq(symlink("kept", ".tuned-tmp-linked"), 0);

    TemporaryFolder *folder = folder_with_a_file("out");
    ck_assert_int_eq(symlink("../kept", temporary_path(folder, "link")), 0);
    temporary_free(folder);

    const char *const kept[] = {".tuned-tmp-theirs/notes", ".tuned-tmp-theirs", ".tuned-tmp-linked",
                                "kept/.tuned-lock", "kept"};
    for (size_t k = 0; k < G_N_ELEMENTS(kept); k++)
        ck_assert_msg(g_remove(kept[k]) == 0, "%s is gone", kept[k]);
}

START_TEST(a_file_is_replaced_whole) {
    g_autoptr(TemporaryFolder) folder = folder_with_a_file("out");
    g_autofree char *text = NULL;
    Error err;
    ASSERT_OK(temporary_write(folder, "file", "longer", 6, &err));
    ASSERT_OK(temporary_write(folder, "file", "new", 3, &err));
    ck_assert(g_file_get_contents(temporary_path(folder, "file"), &text, NULL, NULL));
    ck_assert_str_eq(text, "new");
}

START_TEST(a_folder_that_was_never_locked_is_removed) {
    ck_assert_int_eq(g_mkdir(".tuned-tmp-123456", 0700), 0);
    temporary_free(folder_with_a_file("out"));
    ck_assert_int_eq(count_entries(), 0);
}

/* Returns the number of failures. */
static void *write_often(void *path) {
    enum { WRITES = 300 };
    int failures = 0;
    for (int w = 0; w < WRITES; w++)
        failures += file_write(path, "abc", 3, &(Error){0}) != TN_OK || g_remove(path) != 0;
    return GINT_TO_POINTER(failures);
}

START_TEST(writers_in_one_folder_leave_each_other_alone) {
    char *const paths[] = {"a", "b", "c", "d"};
    GThread *writers[G_N_ELEMENTS(paths)];
    for (size_t w = 0; w < G_N_ELEMENTS(paths); w++)
        writers[w] = g_thread_new(NULL, write_often, paths[w]);
    for (size_t w = 0; w < G_N_ELEMENTS(paths); w++)
        ck_assert_int_eq(GPOINTER_TO_INT(g_thread_join(writers[w])), 0);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_parent, leave_parent);
    tcase_add_test(tests, only_a_killed_owners_folder_is_removed);
    tcase_add_test(tests, what_only_looks_like_a_temporary_folder_stays);
    tcase_add_test(tests, a_file_is_replaced_whole);
    tcase_add_test(tests, a_folder_that_was_never_locked_is_removed);
    tcase_add_test(tests, writers_in_one_folder_leave_each_other_alone);
}
