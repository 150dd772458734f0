#include "provider/programs.h"

#include <dlfcn.h>
#include <stdlib.h>

/* From the plugin's folder: in a build folder or a wheel, and under a prefix. */
static const char *const PLACES[] = {".", "../../bin"};

tn_status programs_find(Arena *arena, Programs *programs, Error *err) {
    Dl_info plugin = {0};
    dladdr((const void *)PLACES, &plugin);
    g_autofree char *real = realpath(plugin.dli_fname, NULL),
                    *own = g_path_get_dirname(real ? real : plugin.dli_fname);
    for (size_t p = 0; p < G_N_ELEMENTS(PLACES) && !programs->folder; p++)
        if (g_file_test(arena_printf(arena, "%s/%s/tuned-cache", own, PLACES[p]), G_FILE_TEST_IS_EXECUTABLE))
            programs->folder = arena_printf(arena, "%s/%s", own, PLACES[p]);
    if (!programs->folder) {
        error_format(err, "cannot find tuned-cache beside %s", plugin.dli_fname);
        return error_hint(err, "register the plugin where it was installed, or a symbolic link to it");
    }

    TRY(cache_read_settings(arena, &programs->cache_settings, err));
    if (cache_open(&programs->cache_settings, &programs->cache, &(Error){0}) != TN_OK)
        programs->cache = NULL;
    return TN_OK;
}

void programs_clear(Programs *programs) {
    cache_close(programs->cache);
}

tn_status programs_make_folder(const Programs *programs, TemporaryFolder **folder, Error *err) {
    g_autofree char *inside = g_build_filename(programs->cache_settings.folder, "part", NULL);
    if (programs->cache && temporary_new_beside(inside, folder, &(Error){0}) == TN_OK)
        return TN_OK;
    return temporary_new(folder, err);
}

/* The exit status is not asked for: a host that reaps all its children may take it first. With these flags
 * GLib does not fork, which would copy the page tables of a large host. */
tn_status programs_run(const Programs *programs, const char *const words[], char **output, Error *err) {
    g_auto(GStrv) argv = g_strdupv((char **)words);
    g_free(argv[0]);
    argv[0] = g_build_filename(programs->folder, words[0], NULL);

    g_autoptr(GError) cause = NULL;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_CLOEXEC_PIPES, NULL, NULL,
                      output, NULL, NULL, &cause))
        return error_set(err, "%s", cause->message);
    return **output ? TN_OK : error_set(err, "%s failed, and gave its cause on stderr", words[0]);
}
