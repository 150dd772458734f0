/* A builder's worker process: it compiles, links and spot-checks what builder.c sends. */
#include "base/digest.h"
#include "codegen/compile.h"
#include "link/linker.h"
#include "measure/compile/requests.h"
#include "measure/compile/spot_check.h"
#include "te/text.h"

#include <string.h>
#include <sys/resource.h>

#define COMPILE_TYPE "(ayayayayay)"
#define SPOT_CHECK_TYPE "(ayay)"

#define MAX_SCRATCH_BYTES (INT64_C(1) << 38)

/* An open size points into this process's memory, so only its largest value goes back. `sets` holds
 * SizeValues. */
static tn_status fix_scratch(const TeProgram *task, GVariant *sets, Size *bytes, Error *err) {
    if (size_is_fixed(*bytes))
        return TN_OK;

    TeSymbols symbols = te_symbols(task);
    int64_t most = 0;
    for (size_t offset = 0; offset < g_variant_get_size(sets); offset += sizeof(SizeValues)) {
        SizeValues sizes;
        memcpy(&sizes, (const char *)g_variant_get_data(sets) + offset, sizeof sizes);
        Size own = te_size_at(*bytes, &symbols, sizes.items);
        if (!size_is_fixed(own) || size_value(own) > MAX_SCRATCH_BYTES)
            return error_set(err, "its buffers are too large at these sizes");
        most = MAX(most, size_value(own));
    }
    *bytes = size_of(most);
    return TN_OK;
}

static tn_status serve_function(Arena *arena, int kind, GVariant *request, GBytes **reply, Error *err) {
    const char *text = NULL, *symbol = NULL;
    g_autoptr(GVariant) target_bytes = NULL, size_bytes = NULL;
    Target target;
    TeProgram *task = NULL;
    CompileRequest compile = {.target = &target, .prepare_symbol = "prepare", .format = COMPILE_FINGERPRINT};
    g_variant_get(request, "(^&ay^&ay^&ay@ay@ay)", &text, &compile.schedule, &symbol, &target_bytes,
                  &size_bytes);
    memcpy(&target, g_variant_get_data(target_bytes), sizeof target);
    TRY(te_parse(arena, text, "task", &task, err));
    compile.task = task;
    g_autoptr(GBytes) fingerprint = NULL, object = NULL;
    CompiledFunction compiled = {0};
    TRY(codegen_compile(&compile, &fingerprint, &compiled.info, err));
    compiled.prepare_digest = digest_of(g_bytes_get_data(fingerprint, NULL), g_bytes_get_size(fingerprint));
    compile.format = COMPILE_OBJECT;
    compile.kernel_symbol = kind == REQUEST_KERNEL ? symbol : NULL;
    compile.prepare_symbol = kind == REQUEST_PREPARE ? symbol : NULL;
    TRY(codegen_compile(&compile, &object, &compiled.info, err));
    TRY(fix_scratch(task, size_bytes, &compiled.info.shared_scratch_bytes, err));
    TRY(fix_scratch(task, size_bytes, &compiled.info.thread_scratch_bytes, err));

    GByteArray *answer = g_byte_array_append(g_byte_array_new(), (const guint8 *)&compiled, sizeof compiled);
    g_byte_array_append(answer, g_bytes_get_data(object, NULL), (guint)g_bytes_get_size(object));
    *reply = g_byte_array_free_to_bytes(answer);
    return TN_OK;
}

static tn_status serve_kernel(Arena *arena, GVariant *request, GBytes **reply, Error *err) {
    return serve_function(arena, REQUEST_KERNEL, request, reply, err);
}

static tn_status serve_prepare(Arena *arena, GVariant *request, GBytes **reply, Error *err) {
    return serve_function(arena, REQUEST_PREPARE, request, reply, err);
}

static tn_status serve_link(Arena *arena, GVariant *request, GBytes **reply, Error *err) {
    (void)arena;
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (size_t i = 0; i < g_variant_n_children(request); i++) {
        g_autoptr(GVariant) object = g_variant_get_child_value(request, i);
        g_ptr_array_add(objects, g_variant_get_data_as_bytes(object));
    }
    return linker_link((GBytes *const *)objects->pdata, (int)objects->len, reply, err);
}

static tn_status serve_spot_check(Arena *arena, GVariant *request, GBytes **reply, Error *err) {
    const char *text = NULL;
    g_autoptr(GVariant) encoded = NULL;
    g_variant_get(request, "(^&ay@ay)", &text, &encoded);
    /* A copy, because an encoded bundle must start on a word. */
    g_autoptr(GBytes) bytes = g_bytes_new(g_variant_get_data(encoded), g_variant_get_size(encoded));
    TeProgram *task = NULL;
    Bundle bundle;
    TRY(te_parse(arena, text, "task", &task, err));
    TRY(bundle_decode(arena, bytes, &bundle, err));
    TRY(spot_check(task, &bundle, err));

    spot_check_add_probes(arena, task, &bundle);
    for (int b = 0; b < bundle.buffer_count; b++)
        bundle.buffers[b].expected = NULL;
    *reply = bundle_encode(&bundle);
    return TN_OK;
}

static tn_status serve(void *context, int kind, GBytes *bytes, GBytes **reply, Error *err) {
    static const struct {
        const char *type;
        tn_status (*serve)(Arena *arena, GVariant *request, GBytes **reply, Error *err);
    } REQUESTS[] = {[REQUEST_KERNEL] = {COMPILE_TYPE, serve_kernel},
                    [REQUEST_PREPARE] = {COMPILE_TYPE, serve_prepare},
                    [REQUEST_LINK] = {"aay", serve_link},
                    [REQUEST_SPOT_CHECK] = {SPOT_CHECK_TYPE, serve_spot_check}};
    (void)context;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GVariant) request =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(REQUESTS[kind].type), bytes, TRUE));
    return REQUESTS[kind].serve(arena, request, reply, err);
}

tn_status builder_serve(Error *err) {
    /* Linking a whole model's configurations holds a file open for each object. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return worker_serve("tuned-build", serve, NULL, err);
}
