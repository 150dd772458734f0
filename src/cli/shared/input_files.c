#include "cli/shared/input_files.h"

#include "db/database.h"

#include <string.h>

static void add_if_file(GPtrArray *paths, const char *path) {
    if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        g_ptr_array_add(paths, (void *)path);
}

static void add_bound_files(GPtrArray *paths, char **bindings) {
    for (; bindings && *bindings; bindings++)
        for (const char *sign = strchr(*bindings, '='); sign; sign = strchr(sign + 1, '='))
            add_if_file(paths, sign + 1);
}

/* A path starts after some "=", and ends before some comma or with the text. */
static void add_sample_files(Arena *arena, GPtrArray *paths, const char *sample) {
    for (const char *sign = strchr(sample, '='); sign; sign = strchr(sign + 1, '='))
        for (const char *end = sign; *end;) {
            end = strchrnul(end + 1, ',');
            add_if_file(paths, arena_printf(arena, "%.*s", (int)(end - sign - 1), sign + 1));
        }
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *const *input_files_list(Arena *arena, const Options *options, const Model *model, char **more) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (char **operand = options->operands; *operand; operand++)
        add_if_file(paths, *operand);
    for (int f = 0; model && f < model->weight_file_count; f++)
        add_if_file(paths, model->weight_files[f].path);

    /* While a job runs, its records go to the log, and leave the database's own file as it is. */
    g_autofree char *log = db_side_file(options_database(options), "-wal");
    add_if_file(paths, options_database(options));
    add_if_file(paths, arena_printf(arena, "%s", log));

    add_if_file(paths, options->config);
    add_if_file(paths, options->bindings.patterns);
    for (char **target = options->targets; target && *target; target++)
        add_if_file(paths, *target);
    for (; more && *more; more++)
        add_if_file(paths, *more);
    add_bound_files(paths, options->bindings.constants);
    add_bound_files(paths, options->bindings.definitions);
    for (char **sample = options->samples; sample && *sample; sample++)
        add_sample_files(arena, paths, *sample);

    g_ptr_array_sort(paths, compare_paths);
    g_ptr_array_add(paths, NULL);
    return arena_copy(arena, (const void *)paths->pdata, paths->len * sizeof(char *));
}
