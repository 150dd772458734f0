/* The `prepare` functions are linked and loaded into this process. Each piece is written as soon as it is
 * made, so that the model's weights are never in memory twice. */
#include "apply/weights.h"

#include "base/file.h"
#include "base/integer.h"
#include "codegen/link.h"
#include "runtime/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const ApplyRequest *request;
    const Kernels *kernels;
    PlanDraft *draft;
    int code_file; /* in memory, since the output's folder may forbid execution; open while it is loaded */
    void *code;
    FILE *file;
    size_t bytes;        /* written so far */
    GHashTable *written; /* a prepared piece's digest, to its offset */
} WeightWriter;

static void writer_clear(WeightWriter *writer) {
    if (writer->code)
        dlclose(writer->code);
    if (writer->code_file >= 0)
        close(writer->code_file);
    g_hash_table_unref(writer->written);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WeightWriter, writer_clear)

static tn_status write_error(const WeightWriter *writer, Error *err) {
    error_format(err, "%s: cannot write its weights: %s", writer->request->path, g_strerror(errno));
    return error_hint(err, "check that the folder has room for three times the model's weights");
}

static tn_status load_prepare_functions(WeightWriter *writer, Error *err) {
    g_autoptr(GPtrArray) objects = g_ptr_array_new();
    for (int t = 0; t < writer->kernels->count; t++)
        for (const Kernel *part = &writer->kernels->items[t]; part; part = part->direct)
            if (part->prepare)
                g_ptr_array_add(objects, part->prepare);
    if (objects->len == 0)
        return TN_OK;
    g_autoptr(GBytes) library = NULL;
    TRY(codegen_link((GBytes *const *)objects->pdata, (int)objects->len, &library, err));
    TRY(file_in_memory(g_bytes_get_data(library, NULL), g_bytes_get_size(library), &writer->code_file, err));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", writer->code_file);
    writer->code = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return writer->code ? TN_OK : error_set(err, "cannot load the code that packs weights: %s", dlerror());
}

/* Variants have tasks of their own, and often pack the same weights in the same way. */
static tn_status write_piece(WeightWriter *writer, const WeightPiece *piece, const void *data, Error *err) {
    void *offset = GSIZE_TO_POINTER(writer->bytes);
    bool is_new = true;
    if (piece->is_prepared && writer->request->model->graph.variant_count > 1) {
        char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA512, data, piece->bytes);
        is_new = !g_hash_table_contains(writer->written, digest);
        offset = is_new ? offset : g_hash_table_lookup(writer->written, digest);
        g_hash_table_insert(writer->written, digest, offset);
    }
    plan_draft_buffer(writer->draft, piece->buffer)->offset = GPOINTER_TO_SIZE(offset);
    if (!is_new)
        return TN_OK;
    if (fseeko(writer->file, (off_t)writer->bytes, SEEK_SET) != 0 ||
        fwrite(data, 1, piece->bytes, writer->file) != piece->bytes)
        return write_error(writer, err);
    writer->bytes += (size_t)round_up((int64_t)piece->bytes, TUNED_ALIGNMENT_BYTES);
    return TN_OK;
}

static tn_status prepare(WeightWriter *writer, const WeightPiece *piece, void *prepared, void *scratch,
                         Error *err) {
    const Model *model = writer->request->model;
    const Call *call = &model->graph.calls[piece->call];
    g_autoptr(Arena) arena = arena_new();
    void *arguments[TE_MAX_TENSORS + 1];
    int count = call->buffer_count;
    for (int a = 0; a < count; a++)
        arguments[a] = (void *)model->graph.buffers[call->buffers[a]].data;
    arguments[count] = prepared;
    tuned_kernel *function =
        (tuned_kernel *)dlsym(writer->code, kernel_prepare_symbol(arena, call->task, piece->is_direct_part));
    if (function(arguments, scratch, 0, 1, NULL, NULL) != TUNED_KERNEL_OK)
        return error_set(err, "%s: an index in a constant is out of range", call->nodes);
    return TN_OK;
}

static tn_status write_prepared(WeightWriter *writer, const WeightPiece *piece, Error *err) {
    const Call *call = &writer->request->model->graph.calls[piece->call];
    const Kernel *kernel = &writer->kernels->items[call->task];
    const KernelInfo *info = piece->is_direct_part ? &kernel->direct->info : &kernel->info;
    size_t scratch_offset = (piece->bytes / TUNED_ALIGNMENT_BYTES + 1) * TUNED_ALIGNMENT_BYTES;
    size_t bytes = scratch_offset + info->prepare_scratch_bytes + TUNED_PADDING_BYTES;
    char *zeros = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return error_set(err, "%s: not enough memory to pack %zu bytes of weights", call->nodes,
                         piece->bytes);
    tn_status status = prepare(writer, piece, zeros, zeros + scratch_offset, err);
    if (status == TN_OK)
        status = write_piece(writer, piece, zeros, err);
    munmap(zeros, bytes);
    return status;
}

static tn_status write_pieces(WeightWriter *writer, const PlannedModel *planned, size_t *hot_bytes,
                              Error *err) {
    for (int p = 0; p < planned->piece_count; p++) {
        const WeightPiece *piece = &planned->pieces[p];
        TRY(apply_check_interrupt(writer->request, err));
        if (piece->is_prepared)
            TRY(write_prepared(writer, piece, err));
        else
            TRY(write_piece(writer, piece, writer->request->model->graph.buffers[piece->constant].data, err));
        if (!piece->is_direct_part)
            *hot_bytes = writer->bytes;
    }

    if (fflush(writer->file) != 0 ||
        ftruncate(fileno(writer->file), (off_t)writer->bytes + TUNED_PADDING_BYTES) != 0)
        return write_error(writer, err);
    return TN_OK;
}

tn_status weights_write(const ApplyRequest *request, const Kernels *kernels, const PlannedModel *planned,
                        PlanDraft *draft, const char *path, size_t *hot_bytes, Error *err) {
    g_auto(WeightWriter) writer = {.request = request,
                                   .kernels = kernels,
                                   .draft = draft,
                                   .code_file = -1,
                                   .written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    TRY(load_prepare_functions(&writer, err));
    writer.file = fopen(path, "wbe");
    if (!writer.file)
        return write_error(&writer, err);
    tn_status status = write_pieces(&writer, planned, hot_bytes, err);
    return fclose(writer.file) != 0 && status == TN_OK ? write_error(&writer, err) : status;
}
