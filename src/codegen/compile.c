#include "codegen/compile.h"

#include "codegen/emitter.h"
#include "codegen/kernel_trees.h"
#include "schedule/lower/lower.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

/* The IR arrives vectorised and unrolled. What is left is to put accumulators in registers, to share
 * addresses, and to move what does not change out of the loops. */
static const char PASSES[] = "function(mem2reg,early-cse,loop-mssa(licm),simplifycfg<no-speculate-blocks>)";

static void start_llvm(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
}

static bool is_arm(const Target *target) {
    return g_str_has_prefix(target->triple, "aarch64-");
}

static Dialect dialect_of(const Target *target) {
    if (is_arm(target))
        return (Dialect){.has_half_conversion = true,
                         .has_fused_multiply_add = true,
                         .has_rounding = true,
                         .extremes_keep_nan = true,
                         .vector_constraint = "=w,0",
                         .dots = target->dots};
    /* Each feature with "avx" in its name implies AVX, and those of AVX-512 imply F16C. */
    int masked_bytes = strstr(target->features, "avx") ? 4 : 0;
    bool converts_bf16 = strstr(target->features, "avx512bf16") && strstr(target->features, "avx512vl");
    return (Dialect){
        .has_fused_multiply_add = strstr(target->features, "fma") || strstr(target->features, "avx512"),
        .least_masked_bytes = strstr(target->features, "avx512bw") ? 1 : masked_bytes,
        .masked_register_bytes = strstr(target->features, "avx512") ? 64 : 32,
        .bf16_conversion_lanes = converts_bf16 ? target->vector_bytes / (int)sizeof(float) : 0,
        .has_rounding = strstr(target->features, "sse4") || strstr(target->features, "avx"),
        .accumulated_bytes = strstr(target->features, "avx512") ? 64
                             : strstr(target->features, "fma")  ? 32
                                                                : 0,
        .vector_constraint = "=v,0",
        .dots = target->dots,
        .has_half_conversion = strstr(target->features, "f16c") || strstr(target->features, "avx512")};
}

/* Takes over LLVM's message. */
static tn_status llvm_failure(Error *err, const char *doing, char *message) {
    error_format(err, "LLVM failed %s: %s", doing, message);
    LLVMDisposeMessage(message);
    return TN_FAILED;
}

static tn_status create_machine(const Target *target, LLVMTargetMachineRef *machine, Error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_llvm);
    LLVMTargetRef backend;
    char *message;
    if (LLVMGetTargetFromTriple(target->triple, &backend, &message))
        return llvm_failure(err, "to find the target", message);
    g_autoptr(GString) features = g_string_new(target->features);
    g_string_replace(features, ",", ",+", 0);
    g_string_prepend(features, features->len ? "+" : "");
    if (strstr(target->features, "avx512f"))
        g_string_append(features, ",+evex512");
    *machine =
        LLVMCreateTargetMachine(backend, target->triple, is_arm(target) ? "generic" : "x86-64", features->str,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    return TN_OK;
}

/* For CET: functions start with endbr64, since they are called through pointers, and the object says so. */
static void protect_control_flow(const Emitter *emitter) {
    static const char *const FLAGS[] = {"cf-protection-branch", "cf-protection-return"};
    LLVMValueRef one = LLVMConstInt(LLVMInt32TypeInContext(emitter->context), 1, false);
    for (size_t f = 0; f < G_N_ELEMENTS(FLAGS); f++)
        LLVMAddModuleFlag(emitter->module, LLVMModuleFlagBehaviorOverride, FLAGS[f], strlen(FLAGS[f]),
                          LLVMValueAsMetadata(one));
}

static tn_status optimise(LLVMModuleRef module, LLVMTargetMachineRef machine, Error *err) {
    char *message;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        return llvm_failure(err, "to verify the code", message);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef failure = LLVMRunPasses(module, PASSES, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!failure)
        return TN_OK;
    message = LLVMGetErrorMessage(failure);
    error_format(err, "LLVM failed to optimise: %s", message);
    LLVMDisposeErrorMessage(message);
    return TN_FAILED;
}

static tn_status write_code(LLVMModuleRef module, LLVMTargetMachineRef machine, CompileFormat format,
                            GBytes **code, Error *err) {
    if (format == COMPILE_LLVM_IR) {
        char *text = LLVMPrintModuleToString(module);
        *code = g_bytes_new(text, strlen(text));
        LLVMDisposeMessage(text);
        return TN_OK;
    }
    char *message;
    LLVMMemoryBufferRef buffer;
    LLVMCodeGenFileType type = format == COMPILE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &buffer))
        return llvm_failure(err, "to generate code", message);
    *code = g_bytes_new(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return TN_OK;
}

static tn_status compile_trees(const CompileRequest *request, const KernelTrees *trees, GBytes **code,
                               Error *err) {
    LLVMTargetMachineRef machine = NULL;
    TRY(create_machine(request->target, &machine, err));
    LLVMContextRef context = LLVMContextCreate();
    Emitter emitter = {context, LLVMModuleCreateWithNameInContext("kernel", context),
                       LLVMCreateBuilderInContext(context), dialect_of(request->target),
                       te_symbols(request->task)};
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(emitter.module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(emitter.module, request->target->triple);
    if (!is_arm(request->target))
        protect_control_flow(&emitter);

    tn_status status = emit_kernel_and_prepare(&emitter, request, trees, err);
    if (status == TN_OK)
        status = optimise(emitter.module, machine, err);
    if (status == TN_OK) {
        interleave_chains(&emitter);
        status = write_code(emitter.module, machine, request->format, code, err);
    }

    LLVMDisposeBuilder(emitter.builder);
    LLVMDisposeModule(emitter.module);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
    return status;
}

/* It does not verify, so that a function which the verifier refuses can be looked at. */
static GBytes *print_loop_ir(const CompileRequest *request, LoopTree *tree) {
    GString *text = g_string_new("");
    if (request->prepare_symbol)
        g_string_append_printf(text, "%s:\n%s", request->prepare_symbol,
                               ir_print(tree->arena, lower_prepare(tree, request->target)));
    if (request->kernel_symbol)
        g_string_append_printf(text, "%s:\n%s", request->kernel_symbol,
                               ir_print(tree->arena, lower_kernel(tree, request->target)));
    return g_string_free_to_bytes(text);
}

static GBytes *take_fingerprint(const CompileRequest *request, LoopTree *tree) {
    GByteArray *bytes = g_byte_array_new();
    if (request->prepare_symbol)
        ir_fingerprint(lower_prepare(tree, request->target), bytes);
    if (request->kernel_symbol)
        ir_fingerprint(lower_kernel(tree, request->target), bytes);
    return g_byte_array_free_to_bytes(bytes);
}

tn_status codegen_compile(const CompileRequest *request, GBytes **code, KernelInfo *info, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    KernelTrees trees;
    if (kernel_trees_build(arena, request, &trees, err) != TN_OK)
        return error_context(err, "schedule");
    *info = trees.info;
    if (request->format == COMPILE_LOOP_IR)
        *code = print_loop_ir(request, trees.tree);
    else if (request->format == COMPILE_FINGERPRINT)
        *code = take_fingerprint(request, trees.tree);
    else
        return compile_trees(request, &trees, code, err);
    return TN_OK;
}

const char *codegen_version(Arena *arena) {
    unsigned major, minor, patch;
    LLVMGetVersion(&major, &minor, &patch);
    return arena_printf(arena, "LLVM %u.%u.%u", major, minor, patch);
}
