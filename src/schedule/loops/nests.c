/* Groups stages into loop nests: inlined stages vanish into their readers, and epilogues join their hosts. */
#include "schedule/loops/steps.h"

bool load_is_indirect(const TeExpr *load) {
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->has_load)
            return true;
    return false;
}

bool load_is_identity(const TeExpr *load) {
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op != TE_AXIS || load->args[d]->index != d)
            return false;
    return true;
}

typedef struct {
    LoopTree *tree;
    int refused; /* an inlined tensor whose index check would be lost, or -1 */
} Inliner;

static const TeExpr *inline_load(const TeExpr *node, void *context) {
    Inliner *inliner = context;
    if (node->op != TE_LOAD)
        return node;
    const PlacedTensor *source = &inliner->tree->tensors[node->index];
    const StageSchedule *stage = inliner->tree->schedule->stages[node->index];
    if (!stage || stage->place != PLACE_INLINE)
        return node;
    if (load_is_indirect(node)) {
        inliner->refused = node->index;
        return node;
    }
    return te_substitute(inliner->tree->arena, source->body, node->args);
}

static bool is_inlined(const LoopTree *tree, int t) {
    return tree->schedule->stages[t]->place == PLACE_INLINE;
}

/* `alike` is null, or a tree that inlines the same stages before this one. */
static tn_status inline_into(LoopTree *tree, int t, const LoopTree *alike, Error *err) {
    const TeTensor *tensor = &tree->program->tensors[t];
    Inliner inliner = {tree, -1};
    tree->tensors[t].body = tree->tensors[t].inlined_body =
        alike ? alike->tensors[t].inlined_body
              : te_rewrite_loads(tree->arena, tensor->body, inline_load, &inliner);
    if (inliner.refused >= 0)
        return error_set(err, "it reads %s at a loaded index, so that stage cannot be inlined",
                         tree->program->tensors[inliner.refused].name);
    if (tree->tensors[t].body->size > TE_MAX_EXPR_SIZE)
        return error_set(err, "inlining makes it larger than %d operations", TE_MAX_EXPR_SIZE);
    if (is_inlined(tree, t) && (tensor->is_output || tensor->reduce_count > 0))
        return error_set(err, "an output or a reduction cannot be inlined");
    return TN_OK;
}

static Nest *nest_new(LoopTree *tree, int host) {
    Nest *nest = ARENA_NEW(tree->arena, Nest, 1);
    nest->host = host;
    nest->tensor = &tree->program->tensors[host];
    nest->stage = tree->schedule->stages[host];
    nest->body.members = ARENA_NEW(tree->arena, int, tree->program->count - host);
    return nest;
}

static tn_status join_nest(LoopTree *tree, int t, Error *err) {
    const StageSchedule *stage = tree->schedule->stages[t];
    const TeTensor *tensor = &tree->program->tensors[t];
    if (stage->place == PLACE_INLINE)
        return TN_OK;
    Nest *nest = stage->place == PLACE_EPILOGUE ? tree->tensors[stage->host].nest : nest_new(tree, t);
    if (stage->place == PLACE_EPILOGUE) {
        if (!nest || nest->host != stage->host)
            return error_set(err, "its host must be an earlier stage with loops of its own");
        if (tensor->reduce_count > 0 || !sym_shape_equal(&tensor->shape, &nest->tensor->shape))
            return error_set(err, "an epilogue has its host's shape, and no reduction");
    }
    tree->tensors[t].nest = nest;
    nest->body.members[nest->body.member_count++] = t;
    return TN_OK;
}

static int last_member(const Nest *nest) {
    return nest->body.members[nest->body.member_count - 1];
}

static uint32_t hash_expr(const TeExpr *expr) {
    uint32_t hash = (uint32_t)expr->value.integer * 8191 + (uint32_t)expr->index * 64 + expr->op;
    for (int i = 0; i < expr->count; i++)
        hash = (hash ^ hash >> 15) * 1000003 + hash_expr(expr->args[i]);
    return hash;
}

static tn_status add_access(const LoopTree *tree, Nest *nest, const TeExpr *load, bool in_host,
                            bool is_guarded, Error *err) {
    const Nest *source = tree->tensors[load->index].nest;
    const char *name = tree->program->tensors[load->index].name;
    if (source == nest)
        return load_is_identity(load) ? TN_OK
                                      : error_set(err, "an epilogue reads another element of %s", name);
    if (source && last_member(source) > last_member(nest))
        return error_set(err, "it needs %s before that stage's epilogues can run", name);
    uint32_t hash = hash_expr(load);
    NestAccess *access = nest->body.accesses;
    while (access < nest->body.accesses + nest->body.access_count &&
           (access->hash != hash || !te_equal(access->load, load)))
        access++;
    if (access == nest->body.accesses + nest->body.access_count)
        nest->body.accesses[nest->body.access_count++] =
            (NestAccess){.load = load,
                         .hash = hash,
                         .is_in_place = tree->program->tensors[load->index].is_in_place,
                         .is_indirect = load_is_indirect(load)};
    access->in_host |= in_host;
    access->in_epilogue |= !in_host;
    access->is_guarded |= is_guarded;
    return TN_OK;
}

static tn_status add_accesses(const LoopTree *tree, Nest *nest, const TeExpr *expr, bool in_host,
                              bool is_guarded, Error *err) {
    for (int i = 0; i < expr->count; i++)
        if (expr->args[i]->has_load)
            TRY(add_accesses(tree, nest, expr->args[i], in_host,
                             is_guarded || (expr->op == TE_SELECT && i > 0), err));
    return expr->op == TE_LOAD ? add_access(tree, nest, expr, in_host, is_guarded, err) : TN_OK;
}

static int count_loads(const TeExpr *expr) {
    int count = expr->op == TE_LOAD;
    for (int i = 0; expr->has_load && i < expr->count; i++)
        count += count_loads(expr->args[i]);
    return count;
}

static tn_status list_accesses(LoopTree *tree, Nest *nest, Error *err) {
    SoftmaxSum *softmax = &nest->body.softmax;
    if (nest->stage->has_running_softmax &&
        !te_find_softmax_sum(tree->arena, tree->program, nest->host, softmax))
        return error_set(
            err, "a running softmax needs a sum in f32 whose weights are a softmax that nothing else reads");

    int most = 2; /* for that softmax's maximum and total */
    for (int m = 0; m < nest->body.member_count; m++)
        most += count_loads(tree->tensors[nest->body.members[m]].body);
    nest->body.accesses = ARENA_NEW(tree->arena, NestAccess, most);

    /* Both branches of an inner product load the same, so neither guards a load. */
    const TeExpr *host = tree->tensors[nest->host].body;
    nest->body.paired_run = pairs_find_run(nest->tensor, host);
    TRY(add_accesses(tree, nest, nest->body.paired_run ? host->args[2] : host, true, false, err));
    for (int m = 1; m < nest->body.member_count; m++)
        TRY(add_accesses(tree, nest, tree->tensors[nest->body.members[m]].body, false, false, err));
    if (softmax->total) {
        TRY(add_access(tree, nest, softmax->maximum, false, false, err));
        TRY(add_access(tree, nest, softmax->total, false, false, err));
    }
    return TN_OK;
}

static bool has_wide_value(const TeExpr *expr) {
    if (!expr->has_load)
        return false;
    bool is_wide = dtype_info(expr->type)->bytes >= DOT_WORD_BYTES;
    for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++)
        is_wide |= has_wide_value(expr->args[i]);
    return is_wide;
}

static void find_types(const LoopTree *tree, Nest *nest) {
    nest->body.lane_bytes = dtype_info(nest->tensor->type)->bytes;
    for (int m = 0; m < nest->body.member_count && nest->body.lane_bytes < DOT_WORD_BYTES; m++)
        if (has_wide_value(tree->tensors[nest->body.members[m]].body))
            nest->body.lane_bytes = DOT_WORD_BYTES;
    dot_find_factors(nest->tensor, tree->tensors[nest->host].body, nest->body.factors);
    if (te_find_scaled_sum(nest->tensor, tree->tensors[nest->host].body, &nest->body.scaled) &&
        nest->body.scaled.block >= DOT_WORD_BYTES)
        dot_find_bytes(nest->body.scaled.product, nest->body.scaled_factors);
}

static void mark_constants(LoopTree *tree, const Nest *nest) {
    bool is_constant = true;
    for (int a = 0; a < nest->body.access_count; a++)
        is_constant &= tree->tensors[nest->body.accesses[a].load->index].is_constant &&
                       !nest->body.accesses[a].is_in_place;
    for (int m = 0; m < nest->body.member_count; m++)
        is_constant &= !tree->program->tensors[nest->body.members[m]].is_output &&
                       !te_open_axes(&tree->program->tensors[nest->body.members[m]]) &&
                       !tree->tensors[nest->body.members[m]].body->has_size;
    for (int m = 0; m < nest->body.member_count; m++)
        tree->tensors[nest->body.members[m]].is_constant = is_constant;
}

tn_status loop_tree_form_nests(LoopTree *tree, const LoopTree *parent, Error *err) {
    const TeProgram *program = tree->program;
    tree->tensors = ARENA_NEW(tree->arena, PlacedTensor, program->count);
    tree->nests = ARENA_NEW(tree->arena, Nest *, program->count);
    const LoopTree *alike = parent;
    for (int t = 0; t < program->count; t++) {
        tree->tensors[t].is_constant =
            program->tensors[t].kind == TE_CONST || program->tensors[t].kind == TE_TABLE;
        tree->tensors[t].storage = -1;
        if (!tree->schedule->stages[t])
            continue;
        if (inline_into(tree, t, alike, err) || join_nest(tree, t, err))
            return error_context(err, "stage %s", program->tensors[t].name);
        if (alike && is_inlined(alike, t) != is_inlined(tree, t))
            alike = NULL;
    }
    loop_tree_find_horizons(tree);

    /* A nest runs at the position of its last member, when the operands of all its epilogues exist. */
    for (int t = 0; t < program->count; t++) {
        Nest *nest = tree->tensors[t].nest;
        if (!nest || last_member(nest) != t)
            continue;
        tree->nests[tree->nest_count++] = nest;
        if (list_accesses(tree, nest, err) != TN_OK)
            return error_context(err, "stage %s", nest->tensor->name);
        mark_constants(tree, nest);
        find_types(tree, nest);
    }
    return TN_OK;
}

bool nest_reads(const LoopTree *tree, const Nest *reader, const Nest *nest) {
    for (int a = 0; a < reader->body.access_count; a++)
        if (tree->tensors[reader->body.accesses[a].load->index].nest == nest)
            return true;
    return false;
}

NestAccess *nest_access_to(const Nest *nest, int tensor) {
    for (int a = 0; a < nest->body.access_count; a++)
        if (nest->body.accesses[a].load->index == tensor)
            return &nest->body.accesses[a];
    return NULL;
}

bool nest_can_pack(const Nest *nest, const NestAccess *access) {
    for (const NestAccess *other = nest->body.accesses; other < nest->body.accesses + nest->body.access_count;
         other++)
        if (other != access && other->load->index == access->load->index)
            return false;
    return !access->in_epilogue && !access->is_guarded && !access->is_indirect && !access->is_in_place &&
           nest->stage->dot.block == 0;
}

const PackLayout *nest_pack_of(const Nest *nest, const TeExpr *expr) {
    for (int p = 0; expr->op == TE_LOAD && p < nest->stage->pack_count; p++)
        if (nest->stage->packs[p].tensor == expr->index)
            return &nest->buffers.packs[p];
    return NULL;
}
