#include "apply/linking.h"

#include <string.h>

const char *linking_cet_option(const Target *target) {
    return g_str_has_prefix(target->triple, "x86_64-") ? "-fcf-protection=full" : NULL;
}

/* src/runtime/stand_in.c.in says why. */
static tn_status add_stand_in(const ApplyRequest *request, const char *folder, const char *soname,
                              const char *definition, CompilerCall *compile, GStrvBuilder *command,
                              Error *err) {
    g_autofree char *source = g_build_filename(folder, "stand_in.c.in", NULL);
    g_autofree char *library = g_build_filename(folder, soname, NULL);
    g_autofree char *naming = g_strconcat("-Wl,-soname,", soname, NULL);
    g_strv_builder_add(command, library);
    return compile(request,
                   (const char *[]){"-shared", "-fPIC", "-nostdlib", "-fno-builtin", definition, naming, "-o",
                                    library, "-x", "c", source, NULL},
                   err);
}

tn_status linking_add_options(const ApplyRequest *request, const char *folder, CompilerCall *compile,
                              GStrvBuilder *command, Error *err) {
    /* A SONAME in --cc stands. -Wl would split a file's name at its commas. */
    g_autofree char *name = g_path_get_basename(request->path);
    g_autofree char *naming = g_strconcat("-soname=", name, NULL);
    if (!strstr(request->compiler, "-soname"))
        g_strv_builder_add_many(command, "-Xlinker", naming, NULL);

    /* The library has no constructors or destructors, and some systems' start files are not fit for CET. */
    g_strv_builder_add_many(command, "-nostartfiles", "-Wl,--no-as-needed", NULL);
    TRY(add_stand_in(request, folder, "libpthread.so.0", "-DTUNED_PTHREAD", compile, command, err));
    return add_stand_in(request, folder, "libm.so.6", "-DTUNED_LIBM", compile, command, err);
}
