#include "apply/workshop.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>

tn_status workshop_open(Arena *arena, const char *output, Workshop *workshop, Error *err) {
    g_autofree char *parent = g_path_get_dirname(output), *here = g_get_current_dir();
    char *folder =
        arena_printf(arena, "%s/%s/.apply-best-XXXXXX", g_path_is_absolute(parent) ? "" : here, parent);
    if (!g_mkdtemp(folder))
        return file_write_error(output, g_strerror(errno), err);
    *workshop = (Workshop){arena, folder};
    return TN_OK;
}

void workshop_clear(Workshop *workshop) {
    g_autoptr(GDir) entries = workshop->folder ? g_dir_open(workshop->folder, 0, NULL) : NULL;
    if (!entries)
        return;
    for (const char *name; (name = g_dir_read_name(entries));)
        (void)remove(workshop_path(workshop, name));
    (void)remove(workshop->folder);
}

const char *workshop_path(const Workshop *workshop, const char *name) {
    return arena_printf(workshop->arena, "%s/%s", workshop->folder, name);
}

/* Not file_write: nobody else sees these files, and there may be thousands. */
tn_status workshop_write(const Workshop *workshop, const char *name, const void *data, size_t bytes,
                         Error *err) {
    g_autoptr(GError) cause = NULL;
    const char *path = workshop_path(workshop, name);
    if (!g_file_set_contents_full(path, data, (gssize)bytes, G_FILE_SET_CONTENTS_NONE, 0666, &cause))
        return file_write_error(path, cause->message, err);
    return TN_OK;
}

tn_status workshop_deliver(const Workshop *workshop, const char *name, const char *destination, Error *err) {
    if (rename(workshop_path(workshop, name), destination) != 0)
        return file_write_error(destination, g_strerror(errno), err);
    return TN_OK;
}

tn_status workshop_run(const char *command, const char *const arguments[], Error *err) {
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
