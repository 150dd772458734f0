#include "cli/commands/compare/peer.h"

#include "base/embedded.h"

#include <stdio.h>
#include <sys/wait.h>

extern const EmbeddedFile peer_files[];

struct Peer {
    const TemporaryFolder *folder;
    GPid process;
    FILE *requests, *answers;
    char version[64];
};

tn_status peer_check_installed(const char *python, Error *err) {
    const char *argv[] = {python, "-c", "import importlib.util as u; exit(not u.find_spec('onnxruntime'))",
                          NULL};
    g_autoptr(GError) cause = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status,
                      &cause))
        error_format(err, "%s", cause->message);
    else if (status != 0)
        error_format(err, "ONNX Runtime is not installed for %s", python);
    else
        return TN_OK;
    return error_hint(err, "pip install onnxruntime, or name an interpreter that has it with --python");
}

static tn_status read_answer(Peer *peer, char *line, int room, Error *err) {
    if (fgets(line, room, peer->answers)) {
        g_strchomp(line);
        return TN_OK;
    }
    error_format(err, "ONNX Runtime cannot run the model, as it says above");
    return error_hint(
        err, "real inputs, with --input NAME=FILE.npy; or `tuned verify`, which needs no ONNX Runtime");
}

/* The script is a file, so that Python does not look for modules in the current folder. */
static tn_status write_files(const PeerRequest *request, Error *err) {
    for (int i = 0; i < request->inputs->count; i++) {
        g_autofree char *name = g_strdup_printf("input%d.npy", i);
        TRY(tensor_write_npy(temporary_path(request->folder, name), &request->inputs->tensors[i], err));
    }
    return temporary_write(request->folder, peer_files->name, peer_files->text, peer_files->bytes, err);
}

tn_status peer_start(const PeerRequest *request, Peer **result, Error *err) {
    Peer *peer = *result = g_new0(Peer, 1);
    peer->folder = request->folder;
    TRY(write_files(request, err));

    g_autofree char *threads = g_strdup_printf("%d", request->threads);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, request->python, temporary_path(peer->folder, peer_files->name),
                            temporary_path(peer->folder, "."), request->model, threads, NULL);
    for (int i = 0; i < request->inputs->count; i++)
        g_strv_builder_add(builder, request->inputs->names[i]);
    g_auto(GStrv) argv = g_strv_builder_end(builder);

    g_autoptr(GError) cause = NULL;
    int requests, answers;
    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                  NULL, &peer->process, &requests, &answers, NULL, &cause))
        return error_set(err, "%s", cause->message);
    peer->requests = fdopen(requests, "w");
    peer->answers = fdopen(answers, "r");
    g_assert(peer->requests && peer->answers); /* out of memory, as in any allocation */
    return read_answer(peer, peer->version, sizeof peer->version, err);
}

/* It ends with its input. */
void peer_free(Peer *peer) {
    if (peer->process) {
        (void)fclose(peer->requests);
        (void)fclose(peer->answers);
        waitpid(peer->process, NULL, 0);
    }
    g_free(peer);
}

const char *peer_version(const Peer *peer) {
    return peer->version;
}

tn_status peer_read_output(Arena *arena, const Peer *peer, int index, Tensor *tensor, Error *err) {
    return tensor_read(arena, temporary_path(peer->folder, arena_printf(arena, "output%d.npy", index)),
                       tensor, err);
}

tn_status peer_time(Peer *peer, int duration_ms, double *median_ms, Error *err) {
    char line[64];
    (void)fprintf(peer->requests, "%d\n", duration_ms);
    (void)fflush(peer->requests);
    TRY(read_answer(peer, line, sizeof line, err));
    *median_ms = g_ascii_strtod(line, NULL);
    return TN_OK;
}
