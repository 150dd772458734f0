#include "link/linker.h"

#include "base/file.h"
#include "base/program.h"
#include "link/archive.h"

#include <stdbool.h>

#include <unistd.h>

/* The linker reaches our files in memory through /proc, so a killed job leaves nothing behind. */
static tn_status add_memory_file(GBytes *contents, GArray *files, GPtrArray *command, Error *err) {
    int file;
    TRY(file_in_memory(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), &file, err));
    g_array_append_val(files, file);
    g_ptr_array_add(command, g_strdup_printf("/proc/%d/fd/%d", getpid(), file));
    return TN_OK;
}

/* Runs in the child. */
static void redirect_output(void *file) {
    dup2(*(int *)file, STDOUT_FILENO);
}

static void close_file(void *file) {
    close(*(int *)file);
}

static void add_words(GPtrArray *command, const char *const words[]) {
    for (; *words; words++)
        g_ptr_array_add(command, g_strdup(*words));
}

tn_status linker_link_with(GBytes *const objects[], int count, const char *const options[],
                           GBytes *const inputs[], GBytes **library, Error *err) {
    g_autofree char *linker = program_find_beside(TUNED_LINKER);
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(files, close_file);
    g_autoptr(GPtrArray) command = g_ptr_array_new_with_free_func(g_free);
    add_words(command, (const char *[]){linker, "-shared", "--threads=1", "-z", "noexecstack", "-o", "-",
                                        "--whole-archive", NULL});
    add_words(command, options);

    /* As one file, since a model may have more kernels than a process may have descriptors. */
    g_autoptr(GBytes) archive = archive_of(objects, count);
    TRY(add_memory_file(archive, files, command, err));
    for (; *inputs; inputs++)
        TRY(add_memory_file(*inputs, files, command, err));
    g_ptr_array_add(command, NULL);

    int output;
    TRY(file_in_memory("", 0, &output, err));
    g_array_append_val(files, output);
    g_autofree char *complaints = NULL;
    g_autoptr(GError) failure = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)command->pdata, NULL, G_SPAWN_CLOEXEC_PIPES, redirect_output, &output,
                      NULL, &complaints, &status, &failure) ||
        !g_spawn_check_wait_status(status, &failure))
        return error_set(err, "%s: %s %s", linker, failure->message, complaints ? complaints : "");
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", output);
    return file_read(path, library, err);
}

tn_status linker_link(GBytes *const objects[], int count, GBytes **library, Error *err) {
    /* Headers and code share a segment, since sanitizers read the bytes before a function that they call. */
    return linker_link_with(objects, count, (const char *[]){"--no-rosegment", NULL}, (GBytes *[]){NULL},
                            library, err);
}
