/* The workers of `tuned`, around a compiler with the fault that $FAULT names. The linker sends the builder's
 * calls of codegen_compile here. */
#include "codegen/compile.h"
#include "measure/compile/builder.h"
#include "measure/runner/runner.h"
#include "schedule/data/plain.h"
#include "te/text.h"

#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker chooses these names. */
__typeof__(codegen_compile) __real_codegen_compile, __wrap_codegen_compile;

/* Compiles the task with the sign of its last stage turned. */
static tn_status miscompile(Arena *arena, CompileRequest request, GBytes **code, KernelInfo *info,
                            Error *err) {
    TeProgram *task = NULL;
    KernelInfo real = *info; /* from the fingerprint; the real `prepare` function still needs its memory */
    TRY(te_parse(arena, te_print(arena, request.task), "task", &task, err));
    TeTensor *last = &task->tensors[task->count - 1];
    last->body = te_unary(arena, TE_NEG, last->body);
    request.task = task;
    const char *asked = request.schedule;
    request.schedule = schedule_plain_text(arena, task);
    TRY(__real_codegen_compile(&request, code, info, err));
    info->prepared_bytes = real.prepared_bytes;
    info->prepare_scratch_bytes = real.prepare_scratch_bytes;
    if (g_strcmp0(g_getenv("FAULT"), "duplicates") != 0) {
        /* The linker ignores trailing bytes, but they give each schedule a code digest of its own. */
        GByteArray *object = g_bytes_unref_to_array(*code);
        *code = g_byte_array_free_to_bytes(
            g_byte_array_append(object, (const guint8 *)asked, (guint)strlen(asked)));
    }
    return TN_OK;
}

tn_status __wrap_codegen_compile(const CompileRequest *request, GBytes **code, KernelInfo *info, Error *err) {
    if (!request->kernel_symbol)
        return __real_codegen_compile(request, code, info, err);
    g_autoptr(Arena) arena = arena_new();
    const char *fault = g_getenv("FAULT");
    bool is_reference = g_str_equal(request->schedule, schedule_plain_text(arena, request->task));
    bool is_hit = !is_reference && g_strcmp0(fault, "some") == 0;
    int64_t number = g_ascii_strtoll(request->kernel_symbol + strlen("n"), NULL, 10);
    if (is_hit && number % 4 == 1)
        abort();
    if ((is_hit && number % 4 == 2) || g_strcmp0(fault, is_reference ? "reference" : "all") == 0 ||
        (!is_reference && g_strcmp0(fault, "duplicates") == 0))
        return miscompile(arena, *request, code, info, err);
    return __real_codegen_compile(request, code, info, err);
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */

int main(int argc, char **argv) {
    Error err;
    return (int)(argc > 1 && g_str_equal(argv[1], BUILDER_ROLE) ? builder_serve(&err) : runner_serve(&err));
}
