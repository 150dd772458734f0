/* The `prepare` functions are linked and loaded into this process. Each piece is written as soon as it is
 * made, so that the model's weights are never in memory twice. */
#include "apply/weights.h"

#include "base/file.h"
#include "base/integer.h"
#include "link/linker.h"
#include "runtime/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const uint64_t REPEATED = UINT64_MAX;

struct WeightWriter {
    const ApplyRequest *request;
    const Kernels *kernels;
    const WeightPiece *pieces;
    int piece_count;
    uint64_t *offsets; /* by piece; REPEATED if an earlier one has the same bytes */

    int code_file; /* in memory, since the output's folder may forbid execution; open while it is loaded */
    void *code;
};

/* Serves one piece after another, since fresh pages cost more than the packing. */
typedef struct {
    char *data;
    size_t bytes;
} PieceMemory;

WeightWriter *weight_writer_new(const ApplyRequest *request, const Kernels *kernels,
                                const WeightPiece pieces[], int count) {
    WeightWriter writer = {request, kernels, pieces, count, g_new0(uint64_t, count), .code_file = -1};
    return g_memdup2(&writer, sizeof writer);
}

static void release_memory(PieceMemory *memory) {
    if (memory->bytes)
        munmap(memory->data, memory->bytes);
    memory->bytes = 0;
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PieceMemory, release_memory)

void weight_writer_free(WeightWriter *writer) {
    if (!writer)
        return;
    if (writer->code)
        dlclose(writer->code);
    if (writer->code_file >= 0)
        close(writer->code_file);
    g_free(writer->offsets);
    g_free(writer);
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
    TRY(linker_link((GBytes *const *)objects->pdata, (int)objects->len, &library, err));
    TRY(file_in_memory(g_bytes_get_data(library, NULL), g_bytes_get_size(library), &writer->code_file, err));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", writer->code_file);
    writer->code = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return writer->code ? TN_OK : error_set(err, "cannot load the code that packs weights: %s", dlerror());
}

static bool provide_zeros(PieceMemory *memory, size_t bytes) {
    if (memory->data && bytes <= memory->bytes) {
        memset(memory->data, 0, bytes);
        return true;
    }
    release_memory(memory);
    memory->data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory->bytes = memory->data == MAP_FAILED ? 0 : bytes;
    return memory->bytes > 0;
}

/* Leaves the piece at the start of the memory. */
static tn_status prepare(const WeightWriter *writer, const WeightPiece *piece, PieceMemory *memory,
                         Error *err) {
    const CallGraph *graph = &writer->request->model->graph;
    const Call *call = &graph->calls[piece->call];
    const Kernel *kernel = &writer->kernels->items[call->task];
    const KernelInfo *info = piece->is_direct_part ? &kernel->direct->info : &kernel->info;
    size_t scratch_offset = (piece->bytes / TUNED_ALIGNMENT_BYTES + 1) * TUNED_ALIGNMENT_BYTES;
    TRY(apply_check_interrupt(writer->request, err));
    if (!provide_zeros(memory, scratch_offset + info->prepare_scratch_bytes + TUNED_PADDING_BYTES))
        return error_set(err, "%s: not enough memory to pack %zu bytes of weights", call->nodes,
                         piece->bytes);

    void *arguments[TE_MAX_TENSORS + 1];
    for (int a = 0; a < call->buffer_count; a++)
        arguments[a] = (void *)graph->buffers[call->buffers[a]].data;
    arguments[call->buffer_count] = memory->data;

    g_autoptr(Arena) arena = arena_new();
    tuned_kernel *function =
        (tuned_kernel *)dlsym(writer->code, kernel_prepare_symbol(arena, call->task, piece->is_direct_part));
    if (function(arguments, memory->data + scratch_offset, 0, 1, NULL, NULL) != TUNED_KERNEL_OK)
        return error_set(err, "%s: an index in a constant is out of range", call->nodes);
    return TN_OK;
}

/* Variants have tasks of their own, and often pack the same weights in the same way. `placed` maps the digest
 * of each prepared piece to its offset. `*offset` stays as it is for a new one. */
static tn_status find_equal_piece(const WeightWriter *writer, const WeightPiece *piece, PieceMemory *memory,
                                  GHashTable *placed, uint64_t *offset, Error *err) {
    TRY(prepare(writer, piece, memory, err));
    char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA512, (const guchar *)memory->data, piece->bytes);
    if (g_hash_table_contains(placed, digest))
        *offset = GPOINTER_TO_SIZE(g_hash_table_lookup(placed, digest));
    g_hash_table_insert(placed, digest, GSIZE_TO_POINTER(*offset));
    return TN_OK;
}

tn_status weights_place(WeightWriter *writer, PlanDraft *draft, size_t *hot_bytes, Error *err) {
    TRY(load_prepare_functions(writer, err));
    g_autoptr(GHashTable) placed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(PieceMemory) memory = {0};
    uint64_t end = 0;
    for (int p = 0; p < writer->piece_count; p++) {
        const WeightPiece *piece = &writer->pieces[p];
        uint64_t offset = end;
        if (piece->is_prepared && writer->request->model->graph.variant_count > 1)
            TRY(find_equal_piece(writer, piece, &memory, placed, &offset, err));

        plan_draft_buffer(draft, piece->buffer)->offset = offset;
        writer->offsets[p] = offset == end ? offset : REPEATED;
        if (offset == end)
            end += (uint64_t)round_up((int64_t)piece->bytes, TUNED_ALIGNMENT_BYTES);
        if (!piece->is_direct_part)
            *hot_bytes = end;
    }
    return TN_OK;
}

tn_status weights_write_error(const ApplyRequest *request, Error *err) {
    error_format(err, "%s: cannot write it: %s", request->path, g_strerror(errno));
    return error_hint(err, "check that the folder has room for the model's weights");
}

typedef struct {
    const WeightWriter *writer;
    int file;
    uint64_t start;
    atomic_int next; /* the first piece that no thread has taken */
} Writing;

static tn_status write_piece(const Writing *writing, int p, PieceMemory *memory, Error *err) {
    const WeightWriter *writer = writing->writer;
    const WeightPiece *piece = &writer->pieces[p];
    if (writer->offsets[p] == REPEATED)
        return TN_OK;
    apply_show_progress(writer->request, "packing weights", p, writer->piece_count);
    if (piece->is_prepared)
        TRY(prepare(writer, piece, memory, err));

    const void *data =
        piece->is_prepared ? memory->data : writer->request->model->graph.buffers[piece->constant].data;
    return file_write_at(writing->file, data, piece->bytes, writing->start + writer->offsets[p])
               ? TN_OK
               : weights_write_error(writer->request, err);
}

typedef struct {
    Writing *writing;
    int piece; /* the last that it took */
    tn_status status;
    Error error;
} WritingThread;

static void *write_pieces(void *context) {
    WritingThread *own = context;
    Writing *writing = own->writing;
    g_auto(PieceMemory) memory = {0};
    while (own->status == TN_OK && (own->piece = writing->next++) < writing->writer->piece_count)
        own->status = write_piece(writing, own->piece, &memory, &own->error);
    writing->next = writing->writer->piece_count; /* after a failure, the other thread stops too */
    return NULL;
}

/* One thread packs while the other writes. More would wait for the file's lock, and each holds a piece. */
tn_status weights_write(const WeightWriter *writer, int file, uint64_t start, Error *err) {
    Writing writing = {writer, file, start, 0};
    WritingThread own = {.writing = &writing}, other = own;
    GThread *thread =
        writer->request->jobs > 1 ? g_thread_try_new("weights", write_pieces, &other, NULL) : NULL;
    write_pieces(&own);
    if (thread)
        g_thread_join(thread);

    const WritingThread *first =
        own.status == TN_OK || (other.status != TN_OK && other.piece < own.piece) ? &other : &own;
    if (first->status != TN_OK)
        *err = first->error;
    return first->status;
}
