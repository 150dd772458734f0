/* A database on a network file system. The linker sends the reading of the mount table here. */
#include "db/jobs.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"

#include <mntent.h>
#include <unistd.h>

#define FILE_NAME "t.db"

static Error err;
static char table[8192];

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker chooses this name. */
FILE *__wrap_setmntent(const char *path, const char *mode);

FILE *__wrap_setmntent(const char *path, const char *mode) {
    (void)path;
    return fmemopen(table, strlen(table), mode);
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */

/* Mounts that type on the test's folder, with `suffix` after its name. */
static void pretend_mount(const char *suffix, const char *type) {
    g_autofree char *real = realpath(".", NULL);
    g_autoptr(GString) folder = g_string_new(real);
    g_string_replace(folder, " ", "\\040", 0);
    g_snprintf(table, sizeof table, "server:/home %s%s %s rw 0 0\n/dev/sda / ext4 rw 0 0\n", folder->str,
               suffix, type);
}

static tn_status open_live(const char *path) {
    g_autoptr(Database) db = NULL;
    return db_open_live(path, &db, &(bool){false}, &err);
}

static const char *const REMOTE[] = {"nfs", "nfs4", "cifs", "lustre", "fuse.sshfs", "fuse"};
static const char *const LOCAL[] = {"xfs", "overlay", "tmpfs", "fuseblk", "fuse.fuse-overlayfs"};

START_TEST(tuning_is_refused_and_creates_nothing) {
    pretend_mount("", REMOTE[_i]);
    ASSERT_FAILS(open_live(FILE_NAME), "network file system");
    ck_assert_ptr_nonnull(strstr(err.message, REMOTE[_i]));
    ck_assert(!g_file_test(FILE_NAME, G_FILE_TEST_EXISTS));
}

START_TEST(local_file_systems_are_taken) {
    pretend_mount("", LOCAL[_i]);
    ASSERT_OK(open_live(FILE_NAME));
}

START_TEST(the_mount_is_that_of_the_real_file) {
    pretend_mount("/t", "nfs");
    ASSERT_OK(open_live(FILE_NAME));

    ck_assert_int_eq(g_mkdir("t", 0700), 0);
    ck_assert_int_eq(symlink("t/new.db", "link.db"), 0);
    ASSERT_FAILS(open_live("link.db"), "network file system");
}

START_TEST(a_new_file_is_written_without_a_log_and_then_only_read) {
    pretend_mount("", "nfs4");
    Database *db = NULL;
    StoredJob job = {"model", &(StoredTask){0}, .setting = {"llvm-avx2", 1, "chip", "f32"}};
    ASSERT_OK(db_open(FILE_NAME, &db, &err));
    ASSERT_OK(db_start_job(db, &job, &(int64_t){0}, &(JobTotals){0}, &err));
    assert_query(FILE_NAME, "PRAGMA journal_mode; SELECT model FROM jobs", "delete;model");
    db_close(db);

    ASSERT_FAILS(db_open(FILE_NAME, &db, &err), "cannot be changed safely");
    ASSERT_OK(db_open_read_only(FILE_NAME, &db, &err));
    db_close(db);
}

START_TEST(a_file_that_its_server_is_writing_is_not_read) {
    g_autoptr(Database) writer = NULL, reader = NULL;
    pretend_mount("", "ext4");
    ASSERT_OK(db_open(FILE_NAME, &writer, &err));

    pretend_mount("", "nfs4");
    ASSERT_FAILS(db_open_read_only(FILE_NAME, &reader, &err), "-wal file");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_loop_test(tests, tuning_is_refused_and_creates_nothing, 0, G_N_ELEMENTS(REMOTE));
    tcase_add_loop_test(tests, local_file_systems_are_taken, 0, G_N_ELEMENTS(LOCAL));
    tcase_add_test(tests, the_mount_is_that_of_the_real_file);
    tcase_add_test(tests, a_new_file_is_written_without_a_log_and_then_only_read);
    tcase_add_test(tests, a_file_that_its_server_is_writing_is_not_read);
}
