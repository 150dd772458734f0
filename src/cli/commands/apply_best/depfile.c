#include "cli/commands/apply_best/depfile.h"

#include <string.h>

/* One rule for a library, and then an empty one for each of its prerequisites. A makefile has more. */
static bool is_depfile(const char *path, GBytes *contents) {
    (void)path;
    if (!contents_include(contents, ".so: ") && !contents_include(contents, ".a: "))
        return false;
    g_autofree char *text = g_strndup(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    const char *rule_end = strchr(text, '\n');
    if (!rule_end)
        return false;

    g_autofree char *rule = g_strndup(text, (size_t)(rule_end - text));
    g_autoptr(GString) expected = g_string_new(rule_end + 1);
    g_string_replace(expected, ":\n", " ", 0);
    g_string_prepend(g_string_truncate(expected, MAX(expected->len, 1) - 1), ": ");
    return g_str_has_suffix(rule, expected->str);
}

static const FileKind DEPENDENCY_FILE = {"a dependency file that apply-best wrote", is_depfile};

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
tn_status depfile_prepare(const char *path, const ApplyRequest *request, TemporaryFolder **folder,
                          Error *err) {
    TRY(destination_check(path, &DEPENDENCY_FILE, "--depfile", &request->overwriting, err));

    g_autoptr(GString) rules = g_string_new(NULL);
    TRY(append_path(rules, request->path, ": ", err));
    for (const char *const *input = request->overwriting.inputs; *input; input++)
        TRY(append_path(rules, *input, input[1] ? " " : "", err));
    g_string_append_c(rules, '\n');
    for (const char *const *input = request->overwriting.inputs; *input; input++)
        TRY(append_path(rules, *input, ":\n", err));

    TRY(temporary_new_beside(path, folder, err));
    return temporary_write(*folder, "rules", rules->str, rules->len, err);
}

tn_status depfile_deliver(const TemporaryFolder *folder, const char *path, Error *err) {
    return temporary_deliver(folder, "rules", path, err);
}
