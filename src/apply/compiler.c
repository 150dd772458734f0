#include "apply/compiler.h"

#include "apply/header.h"
#include "apply/runtime_object.h"
#include "base/cpu.h"

tn_status compiler_check(const char *command, Error *err) {
    g_autoptr(GError) cause = NULL;
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, &cause))
        return error_usage(err, "--cc: %s", cause->message);
    g_autofree char *program = g_find_program_in_path(words[0]);
    if (program)
        return TN_OK;
    error_format(err, "cannot find the C compiler `%s`", words[0]);
    return error_hint(err, "install gcc or clang, or name a compiler with --cc");
}

/* The names are Debian's. */
tn_status compiler_choose(Arena *arena, const ApplyRequest *request, const char **command, Error *err) {
    const char *architecture = target_architecture(arena, &request->target);
    bool has_own_code = request->linked || *header_user_functions(arena, request->model);
    *command = request->compiler;
    if (*command || (!has_own_code && runtime_compiled_file(architecture, "library.o")))
        return TN_OK;

    bool is_native = g_str_equal(architecture, CPU_ARCHITECTURE);
    *command = is_native ? "cc" : arena_printf(arena, "%s-linux-gnu-gcc", architecture);
    if (compiler_check(*command, err) == TN_OK)
        return TN_OK;
    if (is_native)
        return error_context(err, "--call and --link need a C compiler");

    error_prefix(err, "%s is for %s, and this machine is " CPU_ARCHITECTURE, request->target.name,
                 architecture);
    return error_hint(err, "install %s, or name a cross compiler with --cc",
                      g_str_equal(architecture, "aarch64")
                          ? "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
                          : "gcc-x86-64-linux-gnu and libc6-dev-amd64-cross");
}

static tn_status run(const char *command, char **argv, Error *err) {
    g_autoptr(GError) cause = NULL;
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

tn_status compiler_run(const ApplyRequest *request, const char *options, const char *const arguments[],
                       Error *err) {
    g_auto(GStrv) command = NULL, words = g_strsplit(options, " ", -1);
    g_shell_parse_argv(request->compiler, NULL, &command, NULL); /* it was checked */
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)command);
    g_strv_builder_addv(builder, (const char **)words);
    g_strv_builder_addv(builder, (const char **)arguments);

    g_auto(GStrv) argv = g_strv_builder_end(builder);
    if (run(request->compiler, argv, err) == TN_OK)
        return TN_OK;
    return error_hint(err, "check that the disk has room, and that --cc is a gcc or clang for %s",
                      request->target.triple);
}
