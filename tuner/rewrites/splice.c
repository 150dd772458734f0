#include "tuner/rewrites/splice.h"

#include <string.h>

Splice splice_begin(Arena *arena, const TeProgram *program, int replaced) {
    Splice splice = {arena, program, replaced, te_program_new(arena)};
    for (int t = 0; t < replaced; t++)
        te_program_add(splice.result, &program->tensors[t]);
    return splice;
}

int splice_add(Splice *splice, TeTensor tensor, const char *role) {
    tensor.name = splice->original->tensors[splice->replaced].name;
    while (te_program_find(splice->original, tensor.name) >= 0 ||
           te_program_find(splice->result, tensor.name) >= 0)
        tensor.name = arena_printf(splice->arena, "%s_%s", tensor.name, role);
    tensor.is_output = false;
    tensor.pitch = 0;
    memset(tensor.axis_names, 0, sizeof tensor.axis_names);
    return te_program_add(splice->result, &tensor);
}

const TeExpr *splice_load(const Splice *splice, int tensor, int first_axis) {
    const TeTensor *source = &splice->result->tensors[tensor];
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < source->shape.rank; d++)
        indices[d] = te_axis(splice->arena, first_axis + d);
    return te_load(splice->arena, tensor, source->type, source->shape.rank, indices);
}

typedef struct {
    const Splice *splice;
    int added;
} Renumbering;

static const TeExpr *renumber(const TeExpr *node, void *context) {
    const Renumbering *renumbering = context;
    if (node->op != TE_LOAD || node->index < renumbering->splice->replaced)
        return node;
    return te_load(renumbering->splice->arena, node->index + renumbering->added, node->type, node->count,
                   node->args);
}

const TeProgram *splice_finish(Splice *splice, const TeTensor *stage) {
    Renumbering renumbering = {splice, splice->result->count - splice->replaced};
    if (splice->original->count + renumbering.added > TE_MAX_TENSORS)
        return NULL;
    TeTensor replacement = *stage;
    memset(&replacement.axis_names[stage->shape.rank], 0,
           (size_t)(TE_MAX_AXES - stage->shape.rank) * sizeof stage->axis_names[0]);
    te_program_add(splice->result, &replacement);
    for (int t = splice->replaced + 1; t < splice->original->count; t++) {
        TeTensor tensor = splice->original->tensors[t];
        if (tensor.kind == TE_STAGE)
            tensor.body = te_rewrite(splice->arena, tensor.body, renumber, &renumbering);
        te_program_add(splice->result, &tensor);
    }
    return splice->result;
}
