#include "cli/depfile.h"

#include "base/file.h"

#include <string.h>

static void add_if_file(GPtrArray *paths, const char *path) {
    if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        g_ptr_array_add(paths, (void *)path);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *const *depfile_list_inputs(Arena *arena, const Options *options, const Model *model) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    add_if_file(paths, options->operands[0]);
    add_if_file(paths, options->config);
    add_if_file(paths, options->bindings.patterns);
    add_if_file(paths, options_database(options));
    /* While a job runs, its records go there, and leave the database's own file as it is. */
    g_autofree char *log = db_side_file(options_database(options), "-wal");
    add_if_file(paths, arena_printf(arena, "%s", log));
    for (const char **file = model->weight_files; file && *file; file++)
        add_if_file(paths, *file);
    for (char **target = options->targets; target && *target; target++)
        add_if_file(paths, *target);
    for (char **binding = options->bindings.constants; binding && *binding; binding++)
        for (const char *sign = strchr(*binding, '='); sign; sign = strchr(sign + 1, '='))
            add_if_file(paths, sign + 1);
    g_ptr_array_sort(paths, compare_paths);
    g_ptr_array_add(paths, NULL);
    return arena_copy(arena, (const void *)paths->pdata, paths->len * sizeof(char *));
}

static tn_status append_path(GString *rule, const char *path, const char *after, Error *err) {
    if (strpbrk(path, "\n\r\t\\")) {
        error_format(err, "%s: a dependency file cannot hold a line break, a tab or a backslash", path);
        return error_hint(err, "rename the file, or leave out --depfile");
    }
    for (const char *c = path; *c; c++)
        g_string_append_printf(rule, "%s%c", *c == '$' ? "$" : *c == ' ' || *c == '#' ? "\\" : "", *c);
    g_string_append(rule, after);
    return TN_OK;
}

/* Each input also gets an empty rule, so that Make goes on when one has gone. */
tn_status depfile_write(const char *path, const ApplyRequest *request, Error *err) {
    g_autoptr(GString) rules = g_string_new(NULL);
    if (apply_check_destination(request, path, err) != TN_OK)
        return error_hint(err, "choose another name with --depfile");
    TRY(append_path(rules, request->path, ": ", err));
    for (const char *const *input = request->inputs; *input; input++)
        TRY(append_path(rules, *input, input[1] ? " " : "", err));
    g_string_append_c(rules, '\n');
    for (const char *const *input = request->inputs; *input; input++)
        TRY(append_path(rules, *input, ":\n", err));
    return file_write(path, rules->str, rules->len, err);
}
