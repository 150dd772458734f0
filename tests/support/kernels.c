#include "tests/support/kernels.h"

#include "base/cpu.h"
#include "base/file.h"
#include "base/integer.h"
#include "link/linker.h"
#include "runtime/pool.h"
#include "schedule/data/text.h"
#include "te/eval.h"
#include "te/symbols.h"
#include "te/text.h"
#include "te/verify.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

#include <assert.h>
#include <dlfcn.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_THREADS = 3, POISON = 0xff, SETS_OF_SIZES = 6, MAX_SMALL_FLOPS = 200000 };

const TeProgram *parse_program(Arena *arena, const char *text) {
    TeProgram *program = NULL;
    Error err;
    ck_assert_msg(te_parse(arena, text, "test", &program, &err) == TN_OK, "%s\n%s", err.message, text);
    return program;
}

Target runnable_target(const char *name) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve(name, &target, &err));
    return target_on_host(&target);
}

Target baseline_target(void) {
    Target target;
    Error err;
    ASSERT_OK(target_baseline(CPU_ARCHITECTURE, &target, &err));
    return target;
}

typedef struct {
    tuned_kernel *kernel, *prepare;
    KernelInfo info;
} CompiledKernel;

static void *load_library(GBytes *const objects[], int count) {
    g_autoptr(GBytes) library = NULL;
    g_auto(Scratch) file = scratch_file("kernels.so");
    Error err;
    ASSERT_OK(linker_link(objects, count, &library, &err));
    ASSERT_OK(file_write(file.path, g_bytes_get_data(library, NULL), g_bytes_get_size(library), &err));
    void *handle = dlopen(file.path, RTLD_NOW);
    ck_assert_msg(handle, "%s", dlerror());
    return handle;
}

static CompiledKernel *compile_cases(Arena *arena, const Target *target, const KernelCase cases[],
                                     int count) {
    CompiledKernel *compiled = ARENA_NEW(arena, CompiledKernel, count);
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (int i = 0; i < count; i++) {
        CompileRequest request = {.task = cases[i].program,
                                  .schedule = cases[i].schedule,
                                  .alternatives = cases[i].alternative,
                                  .alternative_count = cases[i].alternative != NULL,
                                  .target = target,
                                  .kernel_symbol = arena_printf(arena, "kernel%d", i),
                                  .prepare_symbol = arena_printf(arena, "prepare%d", i),
                                  .format = COMPILE_OBJECT};
        GBytes *object;
        Error err;
        ck_assert_msg(codegen_compile(&request, &object, &compiled[i].info, &err) == TN_OK, "%s: %s\n%s",
                      cases[i].label, err.message, cases[i].schedule);
        g_ptr_array_add(objects, object);
    }
    void *library = load_library((GBytes **)objects->pdata, count);
    for (int i = 0; i < count; i++) {
        compiled[i].kernel = (tuned_kernel *)dlsym(library, arena_printf(arena, "kernel%d", i));
        compiled[i].prepare = (tuned_kernel *)dlsym(library, arena_printf(arena, "prepare%d", i));
    }
    return compiled;
}

typedef struct {
    char *start;
    size_t bytes;
} GuardedMapping;

static void unmap(void *mapping) {
    munmap(((GuardedMapping *)mapping)->start, ((GuardedMapping *)mapping)->bytes);
}

/* One call of a kernel, and its memory. */
typedef struct {
    tuned_kernel *kernel;
    void *args[TE_MAX_TENSORS + 1], *scratch;
    const int64_t *sizes;
    GArray *mappings;
    bool ends_at_page;
} KernelCall;

static void *fenced_memory(const KernelCall *run, size_t bytes, int fill) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inner = (size_t)round_up((int64_t)bytes, (int64_t)page);
    GuardedMapping mapping = {mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                              inner + 2 * page};
    ck_assert(mapping.start != MAP_FAILED &&
              (inner == 0 || mprotect(mapping.start + page, inner, PROT_READ | PROT_WRITE) == 0));
    g_array_append_val(run->mappings, mapping);
    return memset(mapping.start + page + (run->ends_at_page ? inner - bytes : 0), fill, bytes);
}

static int work(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    const KernelCall *run = context;
    return run->kernel(run->args, run->scratch, thread, nthreads, barrier, run->sizes);
}

/* A case at one set of sizes. */
typedef struct {
    const KernelCase *one;
    const CompiledKernel *compiled;
    TeSymbols symbols;
    int64_t sizes[TE_MAX_SYMBOLS];
    const TeProgram *fixed;
    const char *label;
} SizedCase;

static int64_t value_in(const SizedCase *sized, Size size) {
    return size_value(te_size_at(size, &sized->symbols, sized->sizes));
}

/* Each function gets null for the arguments that it must not need. */
static int execute(const SizedCase *sized, void *const arguments[], int threads) {
    const TeProgram *program = sized->fixed;
    const CompiledKernel *compiled = sized->compiled;
    g_autoptr(GArray) mappings = g_array_new(false, false, sizeof(GuardedMapping));
    g_array_set_clear_func(mappings, unmap);
    KernelCall run = {.kernel = compiled->kernel,
                      .sizes = sized->symbols.count ? sized->sizes : NULL,
                      .mappings = mappings,
                      .ends_at_page = threads != 2};
    const KernelInfo *info = &compiled->info;
    int tensors[TE_MAX_TENSORS], count = te_arguments(program, tensors);
    void *constants[TE_MAX_TENSORS + 1] = {NULL};
    for (int a = 0; a < count; a++) {
        const TeTensor *tensor = &program->tensors[tensors[a]];
        assert(arguments[a]);
        void *copy = fenced_memory(&run, te_fixed_bytes(tensor), POISON);
        if (!tensor->is_output)
            memcpy(copy, arguments[a], te_fixed_bytes(tensor));
        constants[a] = tensor->kind == TE_CONST ? copy : NULL;
        run.args[a] = info->uses_argument[a] ? copy : NULL;
    }
    for (int a = 0; threads > 1 && a < count; a++) /* outputs take the place of inputs wherever they may */
        if (info->overwritten_by[a])
            run.args[info->overwritten_by[a] - 1] = run.args[a];
    constants[count] = run.args[count] = fenced_memory(&run, info->prepared_bytes, 0);
    int status = compiled->prepare(constants, fenced_memory(&run, info->prepare_scratch_bytes, POISON), 0, 1,
                                   NULL, NULL);
    run.scratch = fenced_memory(&run,
                                value_in(sized, info->shared_scratch_bytes) +
                                    threads * value_in(sized, info->thread_scratch_bytes),
                                POISON);
    tuned_pool *pool = tuned_pool_create(threads);
    status |= tuned_pool_run(pool, work, &run);
    tuned_pool_destroy(pool);
    for (int a = 0; a < count; a++)
        if (program->tensors[tensors[a]].is_output)
            memcpy(arguments[a], run.args[a], te_fixed_bytes(&program->tensors[tensors[a]]));
    return status;
}

void run_kernel(const Target *target, const KernelCase *one, void *const arguments[]) {
    g_autoptr(Arena) arena = arena_new();
    SizedCase sized = {one, compile_cases(arena, target, one, 1), .fixed = one->program};
    ck_assert_int_eq(execute(&sized, arguments, 1), one->status);
}

static void fill_randomly(GRand *random, const TeTensor *tensor, void *data) {
    const DTypeInfo *type = dtype_info(tensor->type);
    for (int64_t i = 0; i < te_fixed_elements(tensor); i++) {
        Scalar value = {.integer = g_rand_int_range(random, type->is_signed ? -9 : 0,
                                                    tensor->type == DTYPE_BOOL ? 2 : 10)};
        if (type->is_float)
            value.real = g_rand_double_range(random, -1, 1);
        dtype_store(tensor->type, data, i, value);
    }
}

static void compare(const SizedCase *sized, const TeTensor *tensor, const void *expected, const void *actual,
                    int threads) {
    const KernelCase *one = sized->one;
    int64_t count = te_fixed_elements(tensor);
    bool is_float = dtype_info(tensor->type)->is_float;
    double largest = 1;
    for (int64_t i = 0; is_float && i < count; i++)
        if (isfinite(dtype_load(tensor->type, expected, i).real))
            largest = MAX(largest, fabs(dtype_load(tensor->type, expected, i).real));
    for (int64_t i = 0; i < count; i++) {
        Scalar want = dtype_load(tensor->type, expected, i), got = dtype_load(tensor->type, actual, i);
        if (want.integer == got.integer ||
            (is_float && ((isnan(want.real) && isnan(got.real)) ||
                          fabs(want.real - got.real) <= one->tolerance * largest)))
            continue;
        ck_abort_msg("%s, %d threads: %s[%d] is %.9g, not %.9g\n%s\n%s", sized->label, threads, tensor->name,
                     (int)i, dtype_to_double(tensor->type, got), dtype_to_double(tensor->type, want),
                     te_print(one->program->arena, one->program), one->schedule);
    }
}

static void check_case(const SizedCase *sized) {
    const KernelCase *one = sized->one;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int tensors[TE_MAX_TENSORS], count = te_arguments(sized->fixed, tensors);
    void *expected[TE_MAX_TENSORS] = {NULL}, *actual[TE_MAX_TENSORS] = {NULL};
    for (int a = 0; a < count; a++) {
        const TeTensor *tensor = &sized->fixed->tensors[tensors[a]];
        expected[a] = actual[a] = arena_alloc(arena, te_fixed_bytes(tensor), 1);
        if (tensor->is_output)
            actual[a] = arena_alloc(arena, te_fixed_bytes(tensor), 1);
        else if (one->inputs && one->inputs[a])
            expected[a] = actual[a] = one->inputs[a];
        else
            fill_randomly(random, tensor, expected[a]);
    }
    Error err;
    bool is_evaluated = te_evaluate(sized->fixed, expected, &err) == TN_OK;
    /* No loaded index fits an empty tensor. The kernel may fail too, or not need the value; it must not
     * crash. */
    if (!is_evaluated && sized->symbols.count > 0 && g_str_has_suffix(err.message, "whose extent is 0")) {
        execute(sized, actual, 1);
        return;
    }

    ck_assert_msg(is_evaluated == (one->status == TUNED_KERNEL_OK),
                  "%s: the evaluator disagrees on whether it fails", sized->label);
    for (int threads = 1; threads <= MAX_THREADS; threads++) {
        ck_assert_msg(execute(sized, actual, threads) == one->status, "%s: wrong status", sized->label);
        for (int a = 0; one->status == TUNED_KERNEL_OK && a < count; a++)
            if (sized->fixed->tensors[tensors[a]].is_output)
                compare(sized, &sized->fixed->tensors[tensors[a]], expected[a], actual[a], threads);
    }
}

static bool meets_conditions(const SizedCase *sized) {
    g_autoptr(GArray) conditions = te_conditions(sized->one->program);
    for (guint c = 0; c < conditions->len; c++)
        if (value_in(sized, g_array_index(conditions, TeCondition, c).slack) < 0)
            return false;
    return true;
}

/* Below, at or above the span of one of the schedule's loops, less what the sizes' expressions may add. */
static int64_t draw_size(GRand *random, const KernelCase *one, int64_t typical) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(int64_t));
    Schedule *schedule;
    Error err;
    ASSERT_OK(schedule_parse(arena, one->program, one->schedule, &schedule, &err));
    for (int t = 0; t < schedule->program->count; t++) {
        const StageSchedule *stage = schedule->stages[t];
        for (int axis = 0; stage_has_loops(stage) && axis < te_axis_count(&schedule->program->tensors[t]);
             axis++) {
            int64_t span = stage_step(stage, axis);
            for (int p = stage->loop_count - 1;
                 p >= 0 && (te_open_axes(&schedule->program->tensors[t]) >> axis & 1); p--)
                if (stage->loops[p].axis == axis && !stage->loops[p].is_open)
                    g_array_append_vals(spans, (int64_t[]){span *= stage->loops[p].extent}, 1);
        }
    }

    int kind = g_rand_int_range(random, 0, 8);
    if (kind == 0)
        return g_rand_int_range(random, 0, 2);
    if (kind < 4 || spans->len == 0)
        return g_rand_int_range(random, 1, 2 * (int)typical + 4);
    int64_t span = g_array_index(spans, int64_t, g_rand_int_range(random, 0, (int)spans->len));
    return span * (kind == 4 ? 2 : 1) + g_rand_int_range(random, -1, 2);
}

/* Sizes that break a condition must make the kernel fail before it touches anything. */
static void check_at_sizes(SizedCase *sized, GRand *random) {
    g_autoptr(Arena) arena = arena_new();
    const KernelCase *one = sized->one;
    double most = MAX(4 * te_flops(one->program), MAX_SMALL_FLOPS);
    for (int set = 0; set < SETS_OF_SIZES; set++) {
        sized->label = one->label;
        for (int s = 0; s < sized->symbols.count; s++) {
            int64_t typical = size_typical(sized->symbols.items[s]);
            sized->sizes[s] = set == 0 ? typical : draw_size(random, one, typical);
            sized->label = arena_printf(arena, "%s, %s = %d", sized->label,
                                        size_text(arena, sized->symbols.items[s]), (int)sized->sizes[s]);
        }

        sized->fixed = te_program_at(arena, one->program, sized->sizes);
        if (!meets_conditions(sized))
            ck_assert_int_eq(
                sized->compiled->kernel((void *[TE_MAX_TENSORS + 1]){NULL}, NULL, 0, 1, NULL, sized->sizes),
                TUNED_KERNEL_INDEX_OUT_OF_RANGE);
        else if (te_flops(te_program_typically_at(arena, one->program, sized->sizes)) <= most)
            check_case(sized);
    }
}

void check_kernels(const Target *target, const KernelCase cases[], int count) {
    g_autoptr(Arena) arena = arena_new();
    const CompiledKernel *compiled = compile_cases(arena, target, cases, count);
    for (int i = 0; i < count; i++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(cases[i].schedule));
        SizedCase sized = {&cases[i], &compiled[i], te_symbols(cases[i].program), .fixed = cases[i].program,
                           .label = cases[i].label};
        if (sized.symbols.count > 0)
            check_at_sizes(&sized, random);
        else
            check_case(&sized);
    }
}

char *kernel_text(const Target *target, const KernelCase *one, CompileFormat format, KernelInfo *info) {
    Error err;
    g_autoptr(GBytes) code = NULL;
    CompileRequest request = {.task = one->program,
                              .schedule = one->schedule,
                              .target = target,
                              .kernel_symbol = "kernel",
                              .format = format};
    ASSERT_OK(codegen_compile(&request, &code, info, &err));
    return g_strndup(g_bytes_get_data(code, NULL), g_bytes_get_size(code));
}

int count_matches(const char *pattern, const char *text) {
    g_auto(GStrv) parts = g_regex_split_simple(pattern, text, G_REGEX_MULTILINE, 0);
    return MAX((int)g_strv_length(parts) - 1, 0);
}
