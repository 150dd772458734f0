/* A stage without a reduction is computed from its producer's registers if it can be. Otherwise it is inlined
 * where that repeats little work, and is left to the search where it repeats some, as padding does. */
#include "te/accuracy.h"
#include "tuner/sketch/rules.h"

typedef enum { READS_NOT, READS_SAME_ELEMENT, READS_OTHER_ELEMENTS } ReadKind;

typedef struct {
    const Space *space;
    const TeProgram *program;
    StageSchedule **stages;
    bool may_inline;
    struct {
        unsigned char *reads; /* a ReadKind for each tensor, looking through inlined stages */
        double loads;         /* how often its elements are loaded in all */
        int size;             /* of its body, with inlined stages */
        bool has_loaded_index, is_constant;
    } *facts;
} Fusion;

static void count_uses(Fusion *fusion, const TeExpr *expr, double points) {
    for (int i = 0; i < expr->count; i++) {
        count_uses(fusion, expr->args[i], points);
        if (expr->op == TE_LOAD)
            fusion->facts[expr->index].has_loaded_index |= expr->args[i]->has_load;
    }
    if (expr->op == TE_LOAD)
        fusion->facts[expr->index].loads += points;
}

static void note_reads(Fusion *fusion, int stage, const TeExpr *expr) {
    for (int i = 0; i < expr->count; i++)
        note_reads(fusion, stage, expr->args[i]);
    if (expr->op != TE_LOAD)
        return;
    const TeTensor *tensors = fusion->program->tensors;
    unsigned char *reads = fusion->facts[stage].reads;
    int source = expr->index;
    bool is_same = load_is_identity(expr) && sym_shape_equal(&tensors[source].shape, &tensors[stage].shape);
    unsigned char reading = is_same ? READS_SAME_ELEMENT : READS_OTHER_ELEMENTS;
    fusion->facts[stage].is_constant &= fusion->facts[source].is_constant;
    if (!fusion->stages[source] || fusion->stages[source]->place != PLACE_INLINE) {
        reads[source] = MAX(reads[source], reading);
        return;
    }
    fusion->facts[stage].size += fusion->facts[source].size * (is_same ? 1 : 2);
    for (int t = 0; t < source; t++)
        if (fusion->facts[source].reads[t] != READS_NOT)
            reads[t] = MAX(reads[t], MAX(fusion->facts[source].reads[t], reading));
}

static int host_of(const Fusion *fusion, int t) {
    const StageSchedule *stage = fusion->stages[t];
    return !stage || stage->place == PLACE_INLINE ? -1 : stage->place == PLACE_EPILOGUE ? stage->host : t;
}

/* Joining delays the host's nest until `stage`, so no other nest may read it before then. */
static bool can_join(const Fusion *fusion, int stage, int host) {
    if (fusion->facts[host].is_constant != fusion->facts[stage].is_constant)
        return false;
    for (int member = host; member < stage; member++) {
        if (host_of(fusion, member) != host)
            continue;
        if (fusion->facts[stage].reads[member] == READS_OTHER_ELEMENTS)
            return false;
        for (int other = member + 1; other < stage; other++)
            if (host_of(fusion, other) >= 0 && host_of(fusion, other) != host &&
                fusion->facts[other].reads[member])
                return false;
    }
    return true;
}

static int find_host(const Fusion *fusion, int stage) {
    for (int t = stage - 1; t >= 0; t--)
        if (fusion->facts[stage].reads[t] && host_of(fusion, t) >= 0 &&
            can_join(fusion, stage, host_of(fusion, t)))
            return host_of(fusion, t);
    return -1;
}

static double inlining_chance(const Fusion *fusion, int t) {
    const TeTensor *tensor = &fusion->program->tensors[t];
    bool is_known = fusion->facts[t].is_constant || te_loads_only_in_place(fusion->program, tensor->body);
    if (is_known && tensor->body->op != TE_LOAD)
        return 0.1;
    if (fusion->facts[t].loads <= te_stage_points(tensor))
        return 0.97;
    if (tensor->body->op == TE_MUL && fusion->facts[t].loads >= MIN_BALANCED_SIDE * te_stage_points(tensor))
        return 0.05; /* it would double the multiplications of a product */
    return tensor->body->op == TE_LOAD ? 0.8 : 0.5;
}

/* `wish` is a place to keep or to avoid, or null. */
static void decide(Fusion *fusion, int t, const StagePlace *wish, bool avoids) {
    const TeTensor *tensor = &fusion->program->tensors[t];
    StageSchedule *stage = fusion->stages[t];
    int host = tensor->reduce_count == 0 ? find_host(fusion, t) : -1;
    /* Inlining what could be an epilogue mostly gives the same code under another name. */
    bool can_inline = fusion->may_inline && host < 0 && tensor->reduce_count == 0 && !tensor->is_output &&
                      !fusion->facts[t].has_loaded_index && fusion->facts[t].size <= TE_MAX_EXPR_SIZE / 16;
    double inlines = inlining_chance(fusion, t);
    double weights[] = {[PLACE_ROOT] = (1 - inlines) / 100,
                        [PLACE_INLINE] = can_inline ? inlines / 100 : 0,
                        [PLACE_EPILOGUE] = host >= 0 ? 1 : 0};
    if (wish)
        weights[*wish] *= avoids ? 1e-9 : 1e9;
    StagePlace place = (StagePlace)space_pick_weighted(fusion->space, weights, G_N_ELEMENTS(weights));
    if (place != PLACE_ROOT || !stage_has_loops(stage))
        *stage = (StageSchedule){.place = place, .host = place == PLACE_EPILOGUE ? host : 0};
}

/* False if inlining seems to have made a body too large. */
static bool place_stages(const Space *space, Arena *arena, Draft *draft, int changed, bool may_inline) {
    bool fits = true;
    const TeProgram *program = draft->schedule->program;
    Fusion fusion = {space, program, draft->schedule->stages, may_inline,
                     arena_alloc(arena, program->count, sizeof *fusion.facts)};
    for (int t = 0; t < program->count; t++) {
        fusion.facts[t].is_constant = program->tensors[t].kind != TE_INPUT &&
                                      !program->tensors[t].is_output && !program->tensors[t].is_in_place;
        if (fusion.stages[t])
            count_uses(&fusion, program->tensors[t].body, te_stage_points(&program->tensors[t]));
    }
    for (int t = 0; t < program->count; t++) {
        if (!fusion.stages[t])
            continue;
        fusion.facts[t].reads = ARENA_NEW(arena, unsigned char, t + 1);
        fusion.facts[t].size = program->tensors[t].body->size;
        note_reads(&fusion, t, program->tensors[t].body);
        fits &= fusion.facts[t].size <= TE_MAX_EXPR_SIZE;
        bool had_loops = changed >= 0 && stage_has_loops(fusion.stages[t]);
        StagePlace old = had_loops ? PLACE_ROOT : fusion.stages[t]->place;
        decide(&fusion, t, changed >= 0 ? &old : NULL, t == changed);
        draft->needs_place[t] = draft->needs_loops[t] = !had_loops;
    }
    return fits;
}

void rule_fusion(const Space *space, Arena *arena, Draft *draft, int changed) {
    /* Inlining is so likely that a task with no room for it would otherwise get no legal sample. */
    if (!place_stages(space, arena, draft, changed, true) && changed < 0)
        place_stages(space, arena, draft, changed, false);
}
