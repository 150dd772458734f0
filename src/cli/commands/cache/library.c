/* A library's key holds apply-best, this machine, the options, and the content of every file that is read.
 * The model's path is no part of it. Only parsing a model tells its external data, so there are two entries:
 *
 *     the key without the external data  ->  their locations
 *     the whole key                      ->  the library */
#include "cli/commands/cache/library.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/json.h"
#include "base/program.h"
#include "cache/cache.h"
#include "cli/shared/input_files.h"
#include "cli/shared/output.h"
#include "measure/process/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LIBRARY_NAME "model.so"

typedef struct {
    Arena *arena;
    const Options *options;
    const char *model, *spare_folder;
    char **words; /* the options, as typed */
    Cache *cache;
} LibraryRequest;

static tn_status make_first_key(const LibraryRequest *request, CacheKey **key, Error *err) {
    *key = cache_key_new("library");
    g_autofree char *apply_best = program_find_beside("apply-best");
    TRY(cache_key_add_file(request->cache, *key, apply_best, err));
    cache_key_add_text(*key, cpu_features(request->arena));
    cache_key_add_text(*key, machine_device_key(request->arena));
    cache_key_add_number(*key, machine_cores());

    TRY(cache_key_add_file(request->cache, *key, request->model, err));
    for (char **word = request->words; *word; word++)
        cache_key_add_text(*key, *word);

    Options others = *request->options;
    others.operands = (char *[]){NULL};
    for (const char *const *path = input_files_list(request->arena, &others, NULL, NULL); *path; path++) {
        cache_key_add_text(*key, *path);
        TRY(cache_key_add_file(request->cache, *key, *path, err));
    }
    return TN_OK;
}

static const char *path_beside(Arena *arena, const char *model, const char *location) {
    g_autofree char *folder = g_path_get_dirname(model), *real = realpath(folder, NULL);
    g_autofree char *path = real ? g_canonicalize_filename(location, real) : NULL;
    return arena_printf(arena, "%s", path ? path : "");
}

/* As src/onnx/format/external.c finds it: beside the model's path, or else beside its real file. */
static const char *external_path(const LibraryRequest *request, const char *location) {
    g_autofree char *real = realpath(request->model, NULL);
    const char *path = path_beside(request->arena, request->model, location);
    return g_file_test(path, G_FILE_TEST_EXISTS) || !real ? path
                                                          : path_beside(request->arena, real, location);
}

static bool has_changed_since(const char *path, gint64 time_us) {
    struct stat status;
    return stat(path, &status) != 0 ||
           status.st_ctim.tv_sec * G_USEC_PER_SEC + status.st_ctim.tv_nsec / 1000 >= time_us;
}

/* Null if a file cannot be read, or has changed at or after `time_us`. `locations` holds strings one after
 * another, each with its 0. */
static CacheKey *make_whole_key(const LibraryRequest *request, const CacheKey *first, GBytes *locations,
                                gint64 time_us) {
    g_autoptr(CacheKey) key = cache_key_copy(first);
    cache_key_add_text(key, "with external data");
    size_t bytes;
    const char *all = g_bytes_get_data(locations, &bytes);
    for (size_t at = 0; at < bytes; at += strlen(all + at) + 1) {
        const char *path = external_path(request, all + at);
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
            cache_key_add_file(request->cache, key, path, &(Error){0}) != TN_OK ||
            has_changed_since(path, time_us))
            return NULL;
    }
    return g_steal_pointer(&key);
}

/* Null unless the cache has it, and it is sound. */
static const char *find_library(const LibraryRequest *request, const CacheKey *first) {
    g_autoptr(GBytes) locations = cache_get(request->cache, first);
    g_autoptr(CacheKey) key = locations ? make_whole_key(request, first, locations, G_MAXINT64) : NULL;
    g_autoptr(GBytes) library = key ? cache_get(request->cache, key) : NULL;
    return library ? cache_entry_path(request->arena, request->cache, key) : NULL;
}

static GBytes *read_locations(const char *report) {
    g_autoptr(cJSON) root = cJSON_Parse(report);
    GString *all = g_string_new(NULL);
    const cJSON *location;
    cJSON_ArrayForEach(location, cJSON_GetObjectItemCaseSensitive(root, "external_data"))
        g_string_append_c(g_string_append(all, location->valuestring), '\0');
    return g_string_free_to_bytes(all);
}

static tn_status compile(const LibraryRequest *request, const char *path, GBytes **locations, Error *err) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "--json", "-o", path, request->model, NULL);
    g_strv_builder_addv(builder, (const char **)request->words);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);

    g_autofree char *report = NULL;
    TRY(program_run_beside("apply-best", arguments, &report, err));
    *locations = read_locations(report);
    return TN_OK;
}

static const char *spare_path(const LibraryRequest *request) {
    return arena_printf(request->arena, "%s/" LIBRARY_NAME, request->spare_folder);
}

static tn_status compile_without_cache(const LibraryRequest *request, const char **path, Error *err) {
    g_autoptr(GBytes) locations = NULL;
    return compile(request, *path = spare_path(request), &locations, err);
}

/* Null if some file has changed during the build, which may then have read either state of it. */
static CacheKey *key_after_build(const LibraryRequest *request, const CacheKey *first, GBytes *locations,
                                 gint64 start_us) {
    g_autoptr(CacheKey) again = NULL;
    if (make_first_key(request, &again, &(Error){0}) != TN_OK ||
        !g_str_equal(cache_key_name(first).text, cache_key_name(again).text))
        return NULL;
    return make_whole_key(request, first, locations, start_us);
}

static tn_status compile_into_cache(const LibraryRequest *request, const CacheKey *first, const char **path,
                                    Error *err) {
    const TemporaryFolder *workplace = cache_workplace(request->cache);
    if (!workplace)
        return compile_without_cache(request, path, err);

    gint64 start_us = g_get_real_time();
    const char *built = temporary_path(workplace, LIBRARY_NAME);
    g_autoptr(GBytes) locations = NULL, library = NULL;
    TRY(compile(request, built, &locations, err));
    g_autoptr(CacheKey) key = key_after_build(request, first, locations, start_us);
    if (key) {
        cache_put(request->cache, first, locations);
        *path = cache_entry_path(request->arena, request->cache, key);
        if (cache_adopt(request->cache, key, LIBRARY_NAME))
            return TN_OK;
    }

    TRY(file_map(built, &library, err));
    return file_write(*path = spare_path(request), g_bytes_get_data(library, NULL), g_bytes_get_size(library),
                      err);
}

/* Of several processes that start one model at once, one compiles it. */
static tn_status find_or_compile(const LibraryRequest *request, const char **path, Error *err) {
    g_autoptr(CacheKey) first = NULL;
    TRY(make_first_key(request, &first, err));
    if ((*path = find_library(request, first)))
        return TN_OK;
    cache_reserve(request->cache, first);
    if ((*path = find_library(request, first)))
        return TN_OK;
    return compile_into_cache(request, first, path, err);
}

static tn_status provide_library(LibraryRequest *request, Error *err) {
    CacheSettings settings;
    TRY(cache_read_settings(request->arena, &settings, err));
    g_autoptr(Cache) cache = NULL;
    if (cache_open(&settings, &cache, err) != TN_OK && settings.limit_bytes > 0) {
        g_autofree char *cause = printable(err->message);
        (void)fprintf(stderr,
                      "warning: compiling without a cache: %s; TUNED_CACHE_DIR can name another folder\n",
                      cause);
    }

    request->cache = cache;
    const char *path;
    TRY(cache ? find_or_compile(request, &path, err) : compile_without_cache(request, &path, err));
    puts(path);
    return TN_OK;
}

tn_status command_cached_library(int argc, char **argv, Error *err) {
    gboolean require_tuned = FALSE;
    const GOptionEntry entries[] = {
        {"require-tuned", 0, 0, G_OPTION_ARG_NONE, &require_tuned,
         "Fail unless every task has an exact record", NULL},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {
        "tuned-cache library MODEL FOLDER",
        "Prints the path of the model's shared library, which apply-best compiles unless the cache has it.\n"
        "One that the cache cannot take goes into FOLDER. The options follow the two operands.",
        OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_SAMPLES | OPTIONS_RECORDS, entries,
        "tuned-cache library model.onnx /tmp --threads 4"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count != 2 || !g_str_equal(argv[1], options.operands[0]) ||
        !g_str_equal(argv[2], options.operands[1]))
        return options_refuse("expected a model and a folder, and then the options", err);

    g_autoptr(Arena) arena = arena_new();
    return provide_library(&(LibraryRequest){arena, &options, argv[1], argv[2], argv + 3, NULL}, err);
}
