#include "base/program.h"

#include <glib.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

char *program_find_beside(const char *path) {
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ? program : "/");
    return g_canonicalize_filename(path, folder);
}

static void end_with_parent(void *unused) {
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

tn_status program_run_beside(const char *name, char *const arguments[], char **output, Error *err) {
    g_autofree char *path = program_find_beside(name);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, path);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);

    g_autoptr(GError) cause = NULL;
    int status;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_DEFAULT, end_with_parent, NULL, output, NULL, &status,
                      &cause))
        return error_set(err, "%s", cause->message);
    if (WIFSIGNALED(status))
        return error_set(err, "%s: %s", name, g_strsignal(WTERMSIG(status)));
    *err = (Error){0};
    return (tn_status)WEXITSTATUS(status);
}
