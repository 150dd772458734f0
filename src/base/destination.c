#include "base/destination.h"

#include "base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tn_status check_writable(const char *path, const char *option, Error *err) {
    g_autofree char *folder = g_path_get_dirname(path);
    if (access(folder, W_OK) != 0)
        return file_write_error(path, g_strerror(errno), err);

    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT ? TN_OK : file_write_error(path, g_strerror(errno), err);
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return TN_OK;
    error_format(err, "%s: cannot write it: it %s", path,
                 S_ISDIR(status.st_mode) ? "is a folder" : "exists, and is not a regular file");
    return error_hint(err, "another name for %s", option);
}

static tn_status check_not_an_input(const char *path, const char *const inputs[], Error *err) {
    for (const char *const *input = inputs; input && *input; input++)
        if (file_is_same(path, *input))
            return error_set(err, "%s: writing it would destroy the input %s", path, *input);
    return TN_OK;
}

static tn_status check_kind(const char *path, const FileKind *kind, Error *err) {
    if (!g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK))
        return TN_OK;

    g_autoptr(GBytes) contents = NULL;
    if (file_map(path, &contents, err) != TN_OK)
        return error_context(err, "cannot tell whether the existing file is %s", kind->name);
    if (g_bytes_get_size(contents) == 0 || kind->matches(path, contents))
        return TN_OK;
    return error_set(err, "%s: writing it would destroy a file that is not %s", path, kind->name);
}

tn_status destination_check(const char *path, const FileKind *kind, const char *option,
                            const Overwriting *overwriting, Error *err) {
    TRY(check_writable(path, option, err));
    if (overwriting->is_forced ||
        (check_not_an_input(path, overwriting->inputs, err) == TN_OK && check_kind(path, kind, err) == TN_OK))
        return TN_OK;
    return error_hint(err, "another name for %s, or --force to replace the file", option);
}

bool contents_start_with(GBytes *contents, const char *text) {
    const void *start = g_bytes_get_region(contents, strlen(text), 0, 1);
    return start && memcmp(start, text, strlen(text)) == 0;
}

bool contents_include(GBytes *contents, const char *text) {
    return memmem(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), text, strlen(text)) != NULL;
}
