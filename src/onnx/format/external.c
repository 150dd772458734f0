/* A model may come from anyone, so it may name no file outside its folder, even by a symbolic link.
 *
 * A model that is itself a link has two folders: that of the link, and that of the real file. Opening the
 * real file would allow anything in the second, so allowing it gives nothing away. Hugging Face's cache needs
 * it: there the model and its weights are both links into one folder of blobs. */
#include "onnx/format/external.h"

#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FOLDER_OF_PATH, FOLDER_OF_FILE, FOLDER_COUNT };

struct ExternalData {
    char *folders[FOLDER_COUNT]; /* without links, and ending in a slash; null where there is none */
    GHashTable *files;           /* real path to GBytes */
    GHashTable *paths;           /* location to real path */
    size_t bytes;
};

static char *real_folder_of(const char *path) {
    g_autofree char *folder = path ? g_path_get_dirname(path) : NULL;
    g_autofree char *real = folder ? realpath(folder, NULL) : NULL;
    return real ? g_build_filename(real, "/", NULL) : NULL;
}

ExternalData *external_new(const char *model_path) {
    ExternalData *external = g_new0(ExternalData, 1);
    g_autofree char *real_path = realpath(model_path, NULL);
    external->folders[FOLDER_OF_PATH] = real_folder_of(model_path);
    external->folders[FOLDER_OF_FILE] = real_folder_of(real_path);
    external->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    external->paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return external;
}

void external_free(ExternalData *external) {
    for (int f = 0; f < FOLDER_COUNT; f++)
        g_free(external->folders[f]);
    g_hash_table_unref(external->files);
    g_hash_table_unref(external->paths);
    g_free(external);
}

static int compare_locations(const void *left, const void *right, void *unused) {
    (void)unused;
    return g_strcmp0(left, right);
}

GTree *external_new_list(void) {
    return g_tree_new_full(compare_locations, NULL, g_free, g_free);
}

void external_list(const ExternalData *external, GTree *paths) {
    GHashTableIter files;
    g_hash_table_iter_init(&files, external->paths);
    for (void *location, *path; g_hash_table_iter_next(&files, &location, &path);)
        g_tree_insert(paths, g_strdup(location), g_strdup(path));
}

size_t external_bytes(const ExternalData *external) {
    return external->bytes;
}

static const char *entry(const Onnx__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (g_strcmp0(tensor->external_data[i]->key, key) == 0)
            return tensor->external_data[i]->value;
    return NULL;
}

static tn_status number(const Onnx__Tensor *tensor, const char *key, guint64 *value, Error *err) {
    const char *text = entry(tensor, key);
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, value, NULL))
        return error_set(err, "its external data has the %s \"%s\", which is not a number of bytes", key,
                         text);
    return TN_OK;
}

static tn_status refuse_outside(const char *location, Error *err) {
    error_format(err, "its external data \"%s\" is outside the model's folder", location);
    return error_hint(err,
                      "copy the model and its weights into one folder, as files and not as links (cp -L)");
}

static bool is_inside(const char *path, const char *folder) {
    return folder && g_str_has_prefix(path, folder);
}

static tn_status resolve(const ExternalData *external, const char *location, char **path, Error *err) {
    char *const *folders = external->folders;
    int cause = ENOENT;
    for (int f = 0; f < FOLDER_COUNT && folders[f] && cause == ENOENT; f++) {
        g_autofree char *named = g_canonicalize_filename(location, folders[f]);
        if (g_path_is_absolute(location) || !is_inside(named, folders[f]))
            return refuse_outside(location, err);
        if ((*path = realpath(named, NULL)))
            return is_inside(*path, folders[FOLDER_OF_PATH]) || is_inside(*path, folders[FOLDER_OF_FILE])
                       ? TN_OK
                       : refuse_outside(location, err);
        cause = errno;
    }
    error_format(err, "cannot read its external data %s: %s", location, g_strerror(cause));
    return error_hint(err, "keep the file of weights beside the model, under that name");
}

/* The bytes are borrowed. */
static tn_status open_location(ExternalData *external, const char *location, GBytes **whole, Error *err) {
    g_autofree char *path = NULL;
    TRY(resolve(external, location, &path, err));
    g_hash_table_insert(external->paths, g_strdup(location), g_strdup(path));
    if ((*whole = g_hash_table_lookup(external->files, path)))
        return TN_OK;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return error_set(err, "its external data %s is not a file", path);
    TRY(file_map(path, whole, err));
    external->bytes += g_bytes_get_size(*whole);
    g_hash_table_insert(external->files, g_steal_pointer(&path), *whole);
    return TN_OK;
}

tn_status external_read(ExternalData *external, const Onnx__Tensor *tensor, size_t bytes, size_t alignment,
                        GBytes **data, Error *err) {
    const char *location = entry(tensor, "location");
    if (!location)
        return error_set(err, "its external data has no location");
    guint64 offset = 0, length = bytes;
    TRY(number(tensor, "offset", &offset, err));
    TRY(number(tensor, "length", &length, err));
    if (length != bytes)
        return error_set(err, "its external data has %zu bytes, and its shape needs %zu", (size_t)length,
                         bytes);

    GBytes *whole = NULL;
    TRY(open_location(external, location, &whole, err));
    if (offset + bytes > g_bytes_get_size(whole)) {
        error_format(err, "its external data %s is truncated", location);
        return error_hint(err, "copy or download that file again; a clone may need `git lfs pull`");
    }

    if (offset % alignment == 0)
        *data = g_bytes_new_from_bytes(whole, offset, bytes);
    else
        *data = g_bytes_new((const char *)g_bytes_get_data(whole, NULL) + offset, bytes);
    return TN_OK;
}
