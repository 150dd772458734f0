#include "apply/subprocess.h"

tn_status subprocess_run(const char *command, const char *const arguments[], Error *err) {
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, &cause))
        return error_set(err, "`%s` is not a command: %s", command, cause->message);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)words);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_autofree char *output = NULL, *complaints = NULL;
    int wait_status = 0;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, &complaints, &wait_status,
                      &cause))
        return error_set(err, "cannot run `%s`: %s", command, cause->message);
    if (g_spawn_check_wait_status(wait_status, &cause))
        return TN_OK;
    g_autofree char *printed = g_strconcat("\n", complaints, output, NULL);
    return error_set(err, "`%s` failed: %s%s", command, cause->message, g_strchomp(printed));
}
