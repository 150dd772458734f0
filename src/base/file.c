#include "base/file.h"

#include "base/temporary.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* No configuration or program comes near this; a model named by mistake does. */
enum { MAX_TEXT_BYTES = 1 << 24 };

/* GLib's message ends with the system's, after a path that may be a temporary file's. errno is of no use:
 * making that message can change it. */
static const char *system_message(const GError *cause) {
    const char *separator = g_strrstr(cause->message, ": ");
    return separator ? separator + strlen(": ") : cause->message;
}

static tn_status read_error(const char *path, const char *reason, Error *err) {
    error_format(err, "%s: cannot read it: %s", path, reason);
    return error_hint(err, "check the path, and that it names a file that you may read");
}

tn_status file_map(const char *path, GBytes **bytes, Error *err) {
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return file_read(path, bytes, err);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, FALSE, &cause);
    if (!mapped)
        return read_error(path, system_message(cause), err);
    *bytes = g_mapped_file_get_bytes(mapped);
    return TN_OK;
}

tn_status file_read(const char *path, GBytes **bytes, Error *err) {
    g_autoptr(GError) cause = NULL;
    char *data = NULL;
    gsize size = 0;
    if (!g_file_get_contents(path, &data, &size, &cause))
        return read_error(path, system_message(cause), err);
    *bytes = g_bytes_new_take(data, size);
    return TN_OK;
}

tn_status file_read_text(Arena *arena, const char *path, const char **text, Error *err) {
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MAX_TEXT_BYTES) {
        error_format(err, "%s: the file is larger than the limit of %d bytes for text", path, MAX_TEXT_BYTES);
        return error_hint(err, "check the path");
    }
    g_autoptr(GBytes) bytes = NULL;
    TRY(file_read(path, &bytes, err));
    return text_decode(arena, bytes, text, err) == TN_OK ? TN_OK : error_context(err, "%s", path);
}

tn_status file_write(const char *path, const void *data, size_t bytes, Error *err) {
    if (g_file_test(path, G_FILE_TEST_EXISTS) &&
        !g_file_test(path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR))
        return file_write_error(path, "it exists, and is not a regular file", err);

    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new_beside(path, &folder, err));

    /* It gets its name only when it is on the disk, so that not even a power cut leaves a part of it. */
    g_autoptr(GError) cause = NULL;
    if (!g_file_set_contents_full(temporary_path(folder, "new"), bytes ? data : "", (gssize)bytes,
                                  G_FILE_SET_CONTENTS_DURABLE, 0666, &cause))
        return file_write_error(path, system_message(cause), err);
    return temporary_deliver(folder, "new", path, err);
}

bool file_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = pwrite(descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

tn_status file_write_error(const char *path, const char *reason, Error *err) {
    error_format(err, "%s: cannot write it: %s", path, reason);
    return error_hint(err, "choose a path in a folder that exists, has room, and that you may write to");
}

tn_status file_in_memory(const void *data, size_t bytes, int *descriptor, Error *err) {
    int file = memfd_create("tuned", MFD_CLOEXEC);
    ssize_t written = file < 0 ? -1 : write(file, data, bytes);
    if (written == (ssize_t)bytes) {
        *descriptor = file;
        return TN_OK;
    }
    error_format(err, "cannot make a file in memory: %s", g_strerror(written < 0 ? errno : EFBIG));
    if (file >= 0)
        close(file);
    return error_hint(err, "check the limits on memory, file sizes and open files (ulimit -a)");
}

bool file_is_same(const char *left, const char *right) {
    struct stat a, b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
