/* A record holds only its program's text, so the method is read from that. Only guarded rewrites add tables,
 * and only balancing adds one of a single entry. */
#include "schedule/lower/method.h"

static int count_tables(const TeProgram *program, int64_t most_entries) {
    int count = 0;
    for (const TeTensor *tensor = program->tensors; tensor < program->tensors + program->count; tensor++)
        count += tensor->kind == TE_TABLE && te_fixed_elements(tensor) <= most_entries;
    return count;
}

Method method_of(const TeProgram *task, const TeProgram *program) {
    if (count_tables(program, 1) > count_tables(task, 1))
        return METHOD_BALANCED;
    return count_tables(program, INT64_MAX) > count_tables(task, INT64_MAX) ? METHOD_WINOGRAD : METHOD_DIRECT;
}

bool method_has_transform(const TeProgram *task, const TeProgram *program, const TeTensor *stage) {
    if (stage->kind != TE_STAGE || stage->body->op != TE_MUL || stage->body->args[0]->op != TE_LOAD ||
        stage->body->args[1]->op != TE_LOAD)
        return false;
    const TeTensor *table = &program->tensors[stage->body->args[0]->index];
    return table->kind == TE_TABLE && te_program_find(task, table->name) < 0;
}

void method_mark_transforms(const TeProgram *task, LoopTree *tree) {
    for (int n = 0; n < tree->nest_count; n++)
        tree->nests[n]->indexing.is_transform =
            method_has_transform(task, tree->program, tree->nests[n]->tensor);
}
