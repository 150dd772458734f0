#include "quantize/samples/sample_files.h"

#include "quantize/samples/images.h"

#include <string.h>

enum { MAX_DEPTH = 8 /* which also ends a loop of links */ };

typedef struct {
    Arena *arena;
    GPtrArray *by_kind[SAMPLES_EITHER];
    GPtrArray *texts;
    int other_count;
} Listing;

bool sample_file_is_text(const char *path) {
    return g_regex_match_simple("\\.txt\\z", path, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static tn_status list_folder(Listing *listing, const char *folder, int depth, Error *err) {
    g_autoptr(GError) cause = NULL;
    g_autoptr(GDir) entries = g_dir_open(folder, 0, &cause);
    if (!entries) {
        error_format(err, "\"path\": %s", cause->message);
        return error_hint(err, "a folder of images or .npy files, as seen from the working directory");
    }

    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        bool is_tensor = g_regex_match_simple("\\.npy\\z", name, G_REGEX_CASELESS | G_REGEX_RAW, 0);
        if (name[0] == '.')
            continue;
        if (depth < MAX_DEPTH && g_file_test(path, G_FILE_TEST_IS_DIR))
            TRY(list_folder(listing, path, depth + 1, err));
        else if (is_tensor || image_has_suffix(name))
            g_ptr_array_add(listing->by_kind[is_tensor ? SAMPLES_TENSORS : SAMPLES_IMAGES],
                            arena_printf(listing->arena, "%s", path));
        else if (sample_file_is_text(name))
            g_ptr_array_add(listing->texts, arena_printf(listing->arena, "%s", path));
        else if (!g_str_equal(name, "input.json"))
            listing->other_count++;
    }
    return TN_OK;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

tn_status sample_files_list(Arena *arena, const QuantizeConfig *config, SampleFiles *files, Error *err) {
    static const char *const WANTED[] = {"images", ".npy files or .txt files", "images or .npy files"};
    g_autoptr(GPtrArray) images = g_ptr_array_new();
    g_autoptr(GPtrArray) tensors = g_ptr_array_new();
    g_autoptr(GPtrArray) texts = g_ptr_array_new();
    Listing listing = {arena, {[SAMPLES_IMAGES] = images, [SAMPLES_TENSORS] = tensors}, texts, 0};
    TRY(list_folder(&listing, config->path, 0, err));

    SampleKind kind = config->kind;
    if (kind == SAMPLES_EITHER && images->len && tensors->len) {
        error_format(err, "%s holds both images and .npy files", config->path);
        return error_hint(err, "choose with \"input_type\": \"image\" or \"sequence\"");
    }
    kind = kind != SAMPLES_EITHER ? kind : tensors->len ? SAMPLES_TENSORS : SAMPLES_IMAGES;
    GPtrArray *paths = kind == SAMPLES_TENSORS && tensors->len == 0 ? texts : listing.by_kind[kind];
    int others = listing.other_count + (int)(images->len + tensors->len + texts->len - paths->len);
    if (paths->len == 0 && others == 0)
        return error_set(err, "%s is empty, and calibration needs %s", config->path, WANTED[config->kind]);
    if (paths->len == 0)
        return error_set(err, "%s holds no %s among its %d files", config->path, WANTED[config->kind],
                         others);

    g_ptr_array_sort(paths, compare_paths);
    *files = (SampleFiles){kind, arena_copy(arena, (void *)paths->pdata, paths->len * sizeof(char *)),
                           (int)paths->len, others};
    return TN_OK;
}

void sample_files_group(Arena *arena, SampleFiles *files) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int count = 0;
    for (int i = 0; i < files->count; i++) {
        char *folder = g_path_get_dirname(files->paths[i]);
        const char *copy = arena_printf(arena, "%s", folder);
        if (g_hash_table_add(seen, folder))
            files->paths[count++] = copy;
    }
    files->count = count;
}
