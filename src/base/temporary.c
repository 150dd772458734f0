#include "base/temporary.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define NAME_PREFIX ".tuned-tmp-"
#define NAME_TEMPLATE NAME_PREFIX "XXXXXX"
/* The lock is on a file, since one on a folder does not reach a network file system's other clients. */
#define LOCK_NAME ".tuned-lock"

enum {
    MAX_ATTEMPTS = 100, /* each fails only if another command removes the new folder before it is locked */
    MAX_OPEN_FOLDERS = 8,
};

struct TemporaryFolder {
    Arena *arena;
    const char *path;
    int lock;
};

static int open_lock(const char *folder, int flags) {
    g_autofree char *path = g_build_filename(folder, LOCK_NAME, NULL);
    return open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    if (place->level > 1 || (place->level == 1 && !g_str_equal(path + place->base, LOCK_NAME)))
        (void)remove(path);
    return 0;
}

/* Closes `lock`. Its file goes last, so that the next command can finish a removal that was cut short. */
static void remove_folder(const char *folder, int lock) {
    g_autofree char *lock_path = g_build_filename(folder, LOCK_NAME, NULL);
    (void)nftw(folder, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    (void)unlink(lock_path);
    close(lock);

    /* A compiler that has outlived its killed command may still be writing here. */
    if (rmdir(folder) != 0 && (lock = open_lock(folder, O_CREAT)) >= 0)
        close(lock);
}

static void remove_if_abandoned(const char *folder) {
    struct stat status;
    if (lstat(folder, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return;

    int lock = open_lock(folder, 0);
    if (lock < 0)
        (void)rmdir(folder); /* It is empty if its command was killed before it made the lock. */
    else if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        remove_folder(folder, lock);
    else
        close(lock);
}

static void remove_abandoned_folders(const char *parent) {
    g_autoptr(GDir) entries = g_dir_open(parent, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_str_has_prefix(name, NAME_PREFIX) || strlen(name) != strlen(NAME_TEMPLATE))
            continue;
        g_autofree char *folder = g_build_filename(parent, name, NULL);
        remove_if_abandoned(folder);
    }
}

/* Returns 0 or an error number, which is ENOENT if another command took the new folder for an abandoned one.
 * On a file system that has no locks, the folder is used without one, and no other command removes it. */
static int lock_new_folder(const char *folder, int *lock) {
    *lock = open_lock(folder, O_CREAT);
    if (*lock < 0)
        return errno;

    struct stat status;
    bool is_taken = flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_taken && fstat(*lock, &status) == 0 && status.st_nlink > 0)
        return 0;
    close(*lock);
    return ENOENT;
}

/* Returns 0 or an error number. */
static int make_folder(const char *parent, TemporaryFolder **folder) {
    g_autofree char *here = g_get_current_dir();
    remove_abandoned_folders(parent);

    int code = ENOENT;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && code == ENOENT; attempt++) {
        g_autofree char *path =
            g_build_filename(g_path_is_absolute(parent) ? "/" : here, parent, NAME_TEMPLATE, NULL);
        if (!g_mkdtemp(path))
            return errno;
        int lock = -1;
        code = lock_new_folder(path, &lock);
        if (code != 0) {
            (void)rmdir(path);
            continue;
        }
        Arena *arena = arena_new();
        *folder = ARENA_NEW(arena, TemporaryFolder, 1);
        **folder = (TemporaryFolder){arena, arena_printf(arena, "%s", path), lock};
    }
    return code;
}

tn_status temporary_new_beside(const char *output, TemporaryFolder **folder, Error *err) {
    g_autofree char *parent = g_path_get_dirname(output);
    int code = make_folder(parent, folder);
    return code == 0 ? TN_OK : file_write_error(output, g_strerror(code), err);
}

tn_status temporary_new(TemporaryFolder **folder, Error *err) {
    int code = make_folder(g_get_tmp_dir(), folder);
    if (code == 0)
        return TN_OK;
    error_format(err, "cannot make a temporary folder in %s: %s", g_get_tmp_dir(), g_strerror(code));
    return error_hint(err, "set TMPDIR to a folder that exists, has room, and that you may write to");
}

void temporary_free(TemporaryFolder *folder) {
    if (!folder)
        return;
    remove_folder(folder->path, folder->lock);
    arena_free(folder->arena);
}

const char *temporary_path(const TemporaryFolder *folder, const char *name) {
    return arena_printf(folder->arena, "%s/%s", folder->path, name);
}

tn_status temporary_write(const TemporaryFolder *folder, const char *name, const void *data, size_t bytes,
                          Error *err) {
    g_autoptr(GError) cause = NULL;
    const char *path = temporary_path(folder, name);
    (void)unlink(path); /* GLib would leave the end of a longer one */
    if (!g_file_set_contents_full(path, data, (gssize)bytes, G_FILE_SET_CONTENTS_NONE, 0666, &cause))
        return file_write_error(path, cause->message, err);
    return TN_OK;
}

tn_status temporary_deliver(const TemporaryFolder *folder, const char *name, const char *destination,
                            Error *err) {
    if (rename(temporary_path(folder, name), destination) != 0)
        return file_write_error(destination, g_strerror(errno), err);
    return TN_OK;
}
