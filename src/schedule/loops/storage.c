/* Gives memory to each value that leaves the registers: stages, packs and partial results. */
#include "base/integer.h"
#include "runtime/kernel.h"
#include "schedule/loops/steps.h"

/* Rows a multiple of this apart fall into a few sets of the first-level cache, and evict each other. */
enum { CROWDED_STRIDE_BYTES = 1024 };
/* A row starts on a cache line, so that no vector straddles two, if it is this many times its padding. */
enum { ROW_PER_PADDING = 3 };

static int64_t padded_row(int64_t elements, int element_bytes) {
    int64_t bytes = elements * element_bytes, whole_lines = round_up(bytes, TUNED_ALIGNMENT_BYTES);
    int64_t padded = (whole_lines - bytes) * ROW_PER_PADDING <= bytes ? whole_lines : bytes;
    padded += padded % CROWDED_STRIDE_BYTES == 0 ? TUNED_ALIGNMENT_BYTES : 0;
    return padded == bytes ? elements : padded / element_bytes;
}

/* An open row takes an odd number of cache lines. Strides further out are left as they come. */
static Size padded_stride(Size stride, bool is_row, int element_bytes) {
    if (size_is_fixed(stride))
        return size_is(stride, 1) ? stride : size_of(padded_row(size_value(stride), element_bytes));
    if (!is_row)
        return stride;
    int line = TUNED_ALIGNMENT_BYTES / element_bytes;
    Size pairs = size_div(size_ceil_div(stride, line), size_of(2));
    return size_plus(size_times(pairs, 2 * (int64_t)line), line);
}

StoredRegion tensor_stored_region(const LoopTree *tree, int t) {
    if (tree->tensors[t].stored)
        return *tree->tensors[t].stored;
    const TeTensor *tensor = &tree->program->tensors[t];
    const Nest *nest = tree->tensors[t].nest;
    int last = tensor->shape.rank - 1;
    StoredRegion stored = {ARENA_NEW(tree->arena, Affine, last + 1), ARENA_NEW(tree->arena, Size, last + 1),
                           .strides = ARENA_NEW(tree->arena, Size, last + 1)};
    Size stride = size_of(1);
    for (int d = last; d >= 0; d--) {
        bool is_box = nest && nest->region.extents[d] && !(nest->region.open_axes >> d & 1);
        if (nest)
            stored.origin[d] = nest->region.origin[d];
        stored.extents[d] = is_box ? size_of(nest->region.extents[d]) : tensor->shape.dims[d];
        if (nest && !tensor->is_output && !size_is(stored.extents[d], 1))
            stride = padded_stride(stride, size_equal(stride, stored.extents[last]),
                                   dtype_info(tensor->type)->bytes);
        stored.strides[d] = stride;
        stride = size_mul(stride, tensor->pitch && d == last ? size_of(tensor->pitch) : stored.extents[d]);
    }

    /* With open sizes, the gap after the last row counts too, so that the total is never negative. */
    stored.elements = size_is_fixed(stride) ? size_of(1) : stride;
    for (int d = 0; d <= last && size_is_fixed(stride); d++)
        stored.elements =
            size_add(stored.elements, size_mul(size_plus(stored.extents[d], -1), stored.strides[d]));
    return stored;
}

static Size place_stored_region(LoopTree *tree, int t) {
    StoredRegion stored = tensor_stored_region(tree, t);
    tree->tensors[t].stored = arena_copy(tree->arena, &stored, sizeof stored);
    return stored.elements;
}

/* Returns the offset of so many more bytes in that kind of memory. What `prepare` writes has a fixed size. */
static Size reserve(KernelInfo *info, MemoryKind kind, Size bytes) {
    bytes = size_round_up(bytes, TUNED_ALIGNMENT_BYTES);
    if (kind == MEMORY_SHARED || kind == MEMORY_THREAD) {
        Size *used = kind == MEMORY_SHARED ? &info->shared_scratch_bytes : &info->thread_scratch_bytes,
             offset = *used;
        *used = size_add(offset, bytes);
        return offset;
    }
    size_t *used = kind == MEMORY_PREPARED ? &info->prepared_bytes : &info->prepare_scratch_bytes,
           offset = *used;
    *used += (size_t)size_value(bytes);
    return size_of((int64_t)offset);
}

/* `owner` is the nest that writes it, or null for what the caller gives. */
static int storage_new(LoopTree *tree, const Nest *owner, Storage storage) {
    if (storage.kind > MEMORY_PREPARED && owner->region.in_prepare)
        storage.kind = MEMORY_PREPARING;
    if (storage.kind >= MEMORY_PREPARED) {
        int bytes = dtype_info(storage.type)->bytes;
        storage.has_spare_word = storage.kind != MEMORY_PREPARED && bytes < DOT_WORD_BYTES;
        storage.offset = reserve(
            &tree->info, storage.kind,
            size_plus(size_times(storage.elements, bytes), storage.has_spare_word ? DOT_WORD_BYTES : 0));
    }
    tree->storages[tree->storage_count] = storage;
    return tree->storage_count++;
}

static void assign_given_tensors(LoopTree *tree, const LoopTree *parent) {
    int argument = 0;
    for (int t = 0; t < tree->program->count; t++) {
        const TeTensor *tensor = &tree->program->tensors[t];
        if (!te_is_argument(tensor) && tensor->kind != TE_TABLE)
            continue;
        if (parent && tensor->kind != TE_STAGE)
            tree->tensors[t].stored = parent->tensors[t].stored;
        Storage storage = {.kind = tensor->kind == TE_TABLE ? MEMORY_TABLE : MEMORY_ARGUMENT,
                           .name = tensor->name,
                           .type = tensor->type,
                           .elements = place_stored_region(tree, t)};
        if (tensor->kind == TE_TABLE) {
            storage.table = tensor->table;
        } else {
            storage.argument.position = argument;
            storage.argument.is_output = tensor->is_output;
            tree->info.uses_argument[argument++] = tensor->kind != TE_CONST;
        }
        tree->tensors[t].storage = storage_new(tree, NULL, storage);
    }
}

static tn_status check_pack(const LoopTree *tree, const Nest *nest, const Pack *pack, NestAccess **found,
                            Error *err) {
    NestAccess *access = nest_access_to(nest, pack->tensor);
    if (!access || access->packed || !nest_can_pack(nest, access))
        return error_set(
            err,
            "it needs one load in the stage itself, unguarded, at computed indices, not in_place, and in no block");
    const PlacedTensor *source = &tree->tensors[pack->tensor];
    bool is_partial = source->nest && source->nest->region.parent;
    if (pack->level == PACK_IN_PREPARE && (!source->is_constant || is_partial || nest->region.in_prepare))
        return error_set(err, "it needs a level, unless it is a whole constant that is read in the run");
    if (pack->level > nest->tile.entry)
        return error_set(err, "level %d is inside the register tile", pack->level);
    if (pack->level != PACK_IN_PREPARE && is_partial &&
        source->nest->region.depth > nest->region.depth + pack->level)
        return error_set(err, "it is copied before it is computed");
    *found = access;
    return TN_OK;
}

/* Appends the loops of `owner` in [first, end), and those around them, on which the load depends. */
static void list_pack_loops(const Nest *nest, const Nest *owner, int end, const TeExpr *load,
                            PackLayout *layout) {
    int first = MAX(layout->pack->level, 0);
    if (layout->pack->level == PACK_IN_PREPARE && owner->region.parent)
        list_pack_loops(nest, owner->region.parent, owner->stage->level, load, layout);
    for (int position = first; position < end; position++) {
        const Loop *loop = &owner->stage->loops[position];
        bool matters = owner == nest && (load->axes >> loop->axis & 1);
        for (int axis = 0; owner != nest && axis < nest->tensor->shape.rank; axis++)
            matters |= (load->axes >> axis & 1) &&
                       affine_depends_on(nest->region.origin[axis], owner->counters.symbols[position]);
        if (matters)
            layout->loops[layout->loop_count++] =
                (struct PackLoop){loop, owner->counters.symbols[position], owner == nest ? position : -1, 0};
    }
}

/* Finds the outermost loop that rereads a block of the pack which is small enough to prefetch. */
static void find_block(const Nest *nest, const TeExpr *load, int64_t elements, PackLayout *layout) {
    for (int level = 0; nest->tensor->reduce_count > 0 && level < nest->tile.first_unrolled; level++) {
        for (int i = 0; i < layout->loop_count && layout->loops[i].position < level; i++)
            elements = layout->loops[i].stride;
        bool rereads = !(load->axes >> nest->stage->loops[level].axis & 1);
        if (rereads && elements * dtype_info(load->type)->bytes <= layout->pack->block_bytes) {
            layout->block_level = level;
            layout->block_elements = elements;
            return;
        }
    }
}

/* Strides within a pack are fixed, and a pack that is made at compile time cannot depend on sizes at all. */
static tn_status check_pack_sizes(const Nest *nest, const TeExpr *load, const PackLayout *layout,
                                  Error *err) {
    bool is_open = load->has_size || (load->axes & nest->region.variable_axes);
    for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
        is_open |= (load->axes >> axis & 1) && affine_is_open(nest->region.origin[axis], -1);
    for (int i = 0; i < layout->loop_count; i++) {
        is_open |= layout->loops[i].loop->is_open;
        if (i > 0 && layout->loops[i].loop->is_open)
            return error_set(err, "only its outermost loop may be open");
    }
    if (is_open && layout->pack->level == PACK_IN_PREPARE)
        return error_set(err, "it needs a level, since it depends on an open size");
    return TN_OK;
}

static tn_status lay_out_pack(LoopTree *tree, Nest *nest, PackLayout *layout, Error *err) {
    NestAccess *access;
    TRY(check_pack(tree, nest, layout->pack, &access, err));
    access->packed = layout;
    layout->loops = ARENA_NEW(tree->arena, struct PackLoop, nest->region.depth + nest->stage->loop_count);
    list_pack_loops(nest, nest, nest->stage->loop_count, access->load, layout);
    TRY(check_pack_sizes(nest, access->load, layout, err));

    Dot dot = nest->stage->dot;
    layout->terms = dot.size > 0 && (access->load->axes >> dot.axis & 1) ? dot.size : 1;
    if (layout->terms > 1 && layout->terms * dtype_info(access->load->type)->bytes > DOT_WORD_BYTES)
        return error_set(err, "its terms of one dot product do not fit in 32 bits");
    layout->depth = nest_uses_matrices(nest) && layout->terms > 1 ? dot.depth : 1;
    int64_t elements = layout->terms;
    for (int i = layout->loop_count - 1; i >= 0; i--) {
        const Loop *loop = layout->loops[i].loop;
        int64_t extent = loop->kind == LOOP_VECTOR ? (int64_t)nest->tile.lanes * layout->depth : loop->extent;
        if (extent > SHAPE_MAX_ELEMENTS / elements)
            return error_set(err, "it is too large");
        layout->loops[i].stride = elements;
        elements *= extent;
    }
    find_block(nest, access->load, elements, layout);
    Storage storage = {.kind = layout->pack->level == PACK_IN_PREPARE ? MEMORY_PREPARED : MEMORY_THREAD,
                       .name = "pack",
                       .type = access->load->type,
                       .elements = size_of(elements)};
    if (layout->loop_count > 0 && layout->loops[0].loop->is_open) /* it may take a step even for no values */
        storage.elements = size_times(size_max(nest_trip_count(nest, layout->loops[0].position), size_of(1)),
                                      layout->loops[0].stride);
    layout->storage = storage_new(tree, nest, storage);
    return TN_OK;
}

static tn_status assign_nest_buffers(LoopTree *tree, Nest *nest, Error *err) {
    for (int p = 0; p < nest->stage->pack_count; p++) {
        nest->buffers.packs[p].pack = &nest->stage->packs[p];
        if (lay_out_pack(tree, nest, &nest->buffers.packs[p], err) != TN_OK)
            return error_context(err, "pack of %s",
                                 tree->program->tensors[nest->stage->packs[p].tensor].name);
    }
    if (nest->tile.first_outer_reduction < 0 && !nest_uses_matrices(nest) && !nest->blocks.exist)
        return TN_OK;
    double elements = (double)nest->tile.accumulators * nest->tile.lanes * MAX(nest->stage->dot.rows, 1);
    for (int position = nest->tile.first_outer_reduction; position >= 0 && position < nest->tile.entry;
         position++) {
        const Loop *loop = &nest->stage->loops[position];
        if (loop->axis < nest->tensor->shape.rank && loop->is_open)
            return error_set(err, "an open loop over a dimension must be outside the reduction's loops");
        elements *= loop->axis < nest->tensor->shape.rank ? (double)loop->extent : 1;
    }
    if (elements > (double)SHAPE_MAX_ELEMENTS)
        return error_set(err, "its partial results are too large");
    DType type = nest->blocks.exist ? nest->blocks.type : nest->tensor->type;
    if (nest->body.softmax.total) {
        type = DTYPE_F64;
        elements *= RUNNING_PART_COUNT;
    }
    Storage storage = {MEMORY_THREAD, "partial", type, .elements = size_of((int64_t)elements)};
    nest->buffers.partial_storage = storage_new(tree, nest, storage);

    Dot dot = nest->stage->dot;
    if (nest_uses_matrices(nest) && (nest->region.variable_axes >> dot.row_axis & 1)) {
        storage = (Storage){
            MEMORY_THREAD, "last_rows", nest_row_factor(nest, dot)->type,
            .elements = size_of((int64_t)MATRIX_REGISTERS * dot.rows * stage_step(nest->stage, dot.axis))};
        nest->buffers.last_rows_storage = storage_new(tree, nest, storage);
    }
    return TN_OK;
}

/* The last phase in which a tensor is read, which decides the kind of memory that it needs. */
typedef enum { UNREAD, READ_IN_PREPARE, READ_IN_RUN } LatestRead;

static void note_reads(LoopTree *tree, const Nest *nest, LatestRead latest_reads[]) {
    for (const NestAccess *access = nest->body.accesses;
         access < nest->body.accesses + nest->body.access_count; access++) {
        int t = access->load->index;
        bool is_early =
            nest->region.in_prepare || (access->packed && access->packed->pack->level == PACK_IN_PREPARE);
        latest_reads[t] = MAX(latest_reads[t], is_early ? READ_IN_PREPARE : READ_IN_RUN);
        bool *reads = is_early ? tree->info.prepares_argument : tree->info.uses_argument;
        if (tree->program->tensors[t].kind == TE_CONST)
            reads[tree->storages[tree->tensors[t].storage].argument.position] = true;
    }
}

static void assign_members(LoopTree *tree, const Nest *nest, const LatestRead latest_reads[]) {
    for (int m = 0; m < nest->body.member_count; m++) {
        int t = nest->body.members[m];
        const TeTensor *tensor = &tree->program->tensors[t];
        if (tensor->is_output || latest_reads[t] == UNREAD)
            continue;
        Storage storage = {nest->region.parent ? MEMORY_THREAD : MEMORY_SHARED, tensor->name, tensor->type,
                           .elements = place_stored_region(tree, t)};
        if (nest->region.in_prepare && latest_reads[t] == READ_IN_RUN)
            storage.kind = MEMORY_PREPARED;
        tree->tensors[t].storage = storage_new(tree, nest, storage);
    }
}

tn_status loop_tree_assign_storage(LoopTree *tree, const LoopTree *parent, Error *err) {
    tree->storages =
        ARENA_NEW(tree->arena, Storage, tree->program->count + tree->nest_count * (SCHEDULE_MAX_PACKS + 2));
    LatestRead *latest_reads = ARENA_NEW(tree->arena, LatestRead, tree->program->count);
    assign_given_tensors(tree, parent);
    for (int n = tree->nest_count - 1; n >= 0; n--) {
        Nest *nest = tree->nests[n];
        if (assign_nest_buffers(tree, nest, err) != TN_OK)
            return error_context(err, "stage %s", nest->tensor->name);
        note_reads(tree, nest, latest_reads);
        assign_members(tree, nest, latest_reads);
    }
    if (!size_is_valid(tree->info.shared_scratch_bytes) || !size_is_valid(tree->info.thread_scratch_bytes))
        return error_set(err, "the expression for the size of its buffers is too long");
    return TN_OK;
}
