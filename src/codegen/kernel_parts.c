/* Lowers and emits the functions behind one kernel: one for each of its schedules, and what chooses among
 * them. */
#include "codegen/emitter.h"
#include "schedule/lower/lower.h"

#include <string.h>

static void add_attribute(const Emitter *emitter, LLVMValueRef function, const char *key, const char *value) {
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(emitter->context, key, strlen(key), value, strlen(value)));
}

static void set_attributes(const Emitter *emitter, const CompileRequest *request, LLVMValueRef function) {
    g_autofree char *bits = g_strdup_printf("%d", 8 * request->target->vector_bytes);
    add_attribute(emitter, function, "tune-cpu", request->target->tune);
    add_attribute(emitter, function, "prefer-vector-width", bits);
    add_attribute(emitter, function, "min-legal-vector-width", bits);
    /* Without one, LLVM cannot align the stack for spills, whose cost would then depend on the caller. */
    add_attribute(emitter, function, "frame-pointer", "all");
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateEnumAttribute(emitter->context, LLVMGetEnumAttributeKindForName("nounwind", 8), 0));
    LLVMSetAlignment(function, 64); /* so that its loops lie alike when measured and when shipped */
    if (request->hidden)
        LLVMSetVisibility(function, LLVMHiddenVisibility);
}

/* The functions of one kernel while they are added to the module. */
typedef struct {
    const Emitter *emitter;
    const CompileRequest *request;
    const KernelTrees *trees;
    LLVMValueRef test, direct; /* that all its guarded schedules share; null until one needs them */
} KernelParts;

static void make_private(const KernelParts *parts, LLVMValueRef function) {
    set_attributes(parts->emitter, parts->request, function);
    LLVMSetLinkage(function, LLVMInternalLinkage);
}

static tn_status verify(const IrFunction *function, const char *role, Error *err) {
    if (ir_verify(function, err) != TN_OK)
        return error_context(err, "internal error: invalid loop IR in the %s function", role);
    return TN_OK;
}

/* The direct schedule's prepared memory follows the main one's. */
static tn_status add_function(const KernelParts *parts, LoopTree *tree, bool reads_direct_memory,
                              const char *symbol, LLVMValueRef *function, Error *err) {
    IrFunction lowered = *lower_kernel(tree, parts->request->target);
    lowered.signature.prepared_argument += reads_direct_memory;
    TRY(verify(&lowered, "kernel", err));
    *function = emit_function(parts->emitter, &lowered, symbol);
    return TN_OK;
}

static tn_status add_part(const KernelParts *parts, LoopTree *tree, bool reads_direct_memory,
                          const char *role, LLVMValueRef *function, Error *err) {
    g_autofree char *symbol = g_strdup_printf("%s.%s", parts->request->kernel_symbol, role);
    TRY(add_function(parts, tree, reads_direct_memory, symbol, function, err));
    make_private(parts, *function);
    return TN_OK;
}

/* One schedule, and around a guarded one the choice between it and the direct one. */
static tn_status add_schedule(KernelParts *parts, const AlternativeTree *own, const char *symbol,
                              LLVMValueRef *function, Error *err) {
    if (!method_is_guarded(parts->request->task, own->tree->program))
        return add_function(parts, own->tree, own->reads_direct_memory, symbol, function, err);

    Dispatch dispatch = {.precondition = own->precondition};
    if (own->precondition && !parts->test)
        TRY(add_part(parts, own->precondition->tree, false, "test", &parts->test, err));
    TRY(add_part(parts, own->tree, false, own->precondition ? "winograd" : "balanced", &dispatch.guarded,
                 err));
    if (!parts->direct && parts->trees->direct)
        TRY(add_part(parts, parts->trees->direct, true, "direct", &parts->direct, err));
    dispatch.test = parts->test;
    dispatch.direct = parts->direct;
    *function = emit_dispatch(parts->emitter, &dispatch, symbol);
    return TN_OK;
}

static tn_status add_kernel(KernelParts *parts, LLVMValueRef *kernel, Error *err) {
    const CompileRequest *request = parts->request;
    AlternativeTree main = {parts->trees->tree, parts->trees->precondition, false};
    int count = request->alternative_count;
    if (count == 0)
        return add_schedule(parts, &main, request->kernel_symbol, kernel, err);

    g_autofree LLVMValueRef *functions = g_new0(LLVMValueRef, count + 1);
    for (int f = 0; f <= count; f++) {
        g_autofree char *symbol = g_strdup_printf("%s.sizes%d", request->kernel_symbol, f);
        TRY(add_schedule(parts, f < count ? &parts->trees->alternatives[f] : &main, symbol, &functions[f],
                         err));
        make_private(parts, functions[f]);
    }
    *kernel =
        emit_choice_by_size(parts->emitter, request->alternatives, functions, count, request->kernel_symbol);
    return TN_OK;
}

tn_status emit_kernel_and_prepare(const Emitter *emitter, const CompileRequest *request,
                                  const KernelTrees *trees, Error *err) {
    if (request->kernel_symbol) {
        LLVMValueRef kernel = NULL;
        TRY(add_kernel(&(KernelParts){emitter, request, trees, NULL, NULL}, &kernel, err));
        set_attributes(emitter, request, kernel);
    }
    if (request->prepare_symbol) {
        const IrFunction *prepare = lower_prepare(trees->tree, request->target);
        TRY(verify(prepare, "prepare", err));
        set_attributes(emitter, request, emit_function(emitter, prepare, request->prepare_symbol));
    }
    return TN_OK;
}
