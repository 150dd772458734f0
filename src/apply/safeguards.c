#include "apply/safeguards.h"

#include "schedule/loops/product.h"
#include "schedule/lower/precondition.h"

#include <math.h>

static bool has_select(const TeExpr *expr) {
    for (int i = 0; i < expr->count; i++)
        if (has_select(expr->args[i]))
            return true;
    return expr->op == TE_SELECT;
}

static bool may_pad(const TeProgram *program) {
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_STAGE && has_select(program->tensors[t].body))
            return true;
    return false;
}

static bool is_finite(const Buffer *constant) {
    if (!dtype_info(constant->type)->is_float)
        return true;
    for (int64_t i = size_value(sym_shape_elements(&constant->shape)) - 1; i >= 0; i--)
        if (!isfinite(dtype_load(constant->type, constant->data, i).real))
            return false;
    return true;
}

/* The distinct constants that the task's calls pass as one of its tensors, or as any if that is -1. */
static GPtrArray *constants_of(const Model *model, int task, int tensor) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *constants = g_ptr_array_new();
    int tensors[TE_MAX_TENSORS], count = te_arguments(model->tasks[task].program, tensors);
    for (const Call *call = model->graph.calls; call < model->graph.calls + model->graph.call_count; call++) {
        for (int a = 0; a < count && call->task == task; a++) {
            Buffer *buffer = &model->graph.buffers[call->buffers[a]];
            if (buffer->kind == BUFFER_CONSTANT && (tensor < 0 || tensors[a] == tensor) &&
                g_hash_table_add(seen, buffer))
                g_ptr_array_add(constants, buffer);
        }
    }
    return constants;
}

bool safeguards_need_padding_products(const Model *model, int task) {
    if (!may_pad(model->tasks[task].program))
        return false;
    g_autoptr(GPtrArray) constants = constants_of(model, task, -1);
    for (guint i = 0; i < constants->len; i++)
        if (!is_finite(constants->pdata[i]))
            return true;
    return false;
}

static bool allow_winograd(const Model *model, int task, const ConvolutionStage *filter) {
    g_autoptr(GPtrArray) constants = constants_of(model, task, filter->weights->index);
    for (guint i = 0; i < constants->len; i++) {
        const Buffer *buffer = constants->pdata[i];
        Weights weights = convolution_weights(model->tasks[task].program, filter, buffer->data);
        if (!weights_suit_winograd(weights_classify(&weights)))
            return false;
    }
    return true;
}

/* A product that was balanced has no reduction left under its name. */
static bool allow_balancing(const Model *model, int task, const TeProgram *program) {
    const TeProgram *own = model->tasks[task].program;
    for (int t = 0; t < own->count; t++) {
        int rewritten = te_program_find(program, own->tensors[t].name);
        if (own->tensors[t].reduce_count == 0 ||
            (rewritten >= 0 && program->tensors[rewritten].reduce_count > 0))
            continue;
        ProductStage product;
        if (!product_read(own, t, &product))
            return false;

        g_autoptr(GPtrArray) constants = constants_of(model, task, product.weights->index);
        for (guint i = 0; i < constants->len; i++) {
            Weights weights = product_weights(own, &product, ((const Buffer *)constants->pdata[i])->data);
            if (!weights_suit_balancing(&weights))
                return false;
        }
    }
    return true;
}

tn_status safeguards_test_weights(const Model *model, int task, const TeProgram *program, bool *are_suited,
                                  Error *err) {
    const TeProgram *own = model->tasks[task].program;
    if (method_of(own, program) == METHOD_BALANCED) {
        *are_suited = allow_balancing(model, task, program);
        return TN_OK;
    }

    g_autoptr(Arena) arena = arena_new();
    WinogradUse use;
    TRY(winograd_find_use(arena, own, program, &use, err));
    *are_suited = allow_winograd(model, task, &use.convolution);
    return TN_OK;
}
