/* The running softmax: on hard scores, in drawn schedules, and where it must be refused. */
#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "te/symbols.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/by_size.h"
#include "tuner/search/mutate.h"
#include "tuner/sketch/rules.h"

#include <float.h>
#include <math.h>

enum { ROWS = 11, FEATURES = 5, CHUNK = 32 };

/* `rest` follows the softmax's stages, and defines y. */
static const TeProgram *softmax_then(Arena *arena, int keys, const char *shift, const char *rest) {
    return parse_program(arena, arena_printf(arena,
                                             "input s: f32[11, %1$d]\n input v: f32[%1$d, 5]\n"
                                             "m[q:11] = max(k:%1$d) s[q, k]\n"
                                             "e[q:11, k:%1$d] = exp(s[q, k] - %3$s)\n"
                                             "l[q:11] = sum(k:%1$d) e[q, k]\n"
                                             "output y[q:11, d:5] = sum(k:%1$d) %2$s",
                                             keys, rest, shift));
}

static const char WEIGHTED[] = "v[k, d] * (e[q, k] * (1.0 / l[q]))";

#define GUARDED_MAXIMUM "select(m[q] == -inf, 0.0, m[q])"
#define GUARDED_TERM "e[q, k] * select(l[q] == 0.0, 0.0, 1.0 / l[q]) * v[k, d]"

/* Plain, as ONNX's Attention guards it, with only one of those two guards, and as PyTorch guards it. */
static const struct {
    const char *shift, *term;
} FORMS[] = {
    {"m[q]", WEIGHTED},
    {GUARDED_MAXIMUM, GUARDED_TERM},
    {GUARDED_MAXIMUM, WEIGHTED},
    {"m[q]", GUARDED_TERM},
    {"m[q]", "select(!(e[q, k] / l[q] == e[q, k] / l[q]), 0.0, e[q, k] / l[q]) * v[k, d]"},
};

static const char *running_schedule(Arena *arena, const char *loops, int level, const char *more) {
    return g_strdelimit(
        arena_printf(arena,
                     "{'version':1,'stages':[{'stage':'e','place':'inline'},"
                     "{'stage':'m','place':'inside','host':'y','level':%1$d,'loops':'q:11 k:4 k:8:vector'},"
                     "{'stage':'l','place':'inside','host':'y','level':%1$d,'loops':'k:3 q:11 k:12'},"
                     "{'stage':'y','place':'root','softmax':'running','loops':'%2$s'}%3$s]}",
                     level, loops, more),
        "'", '"');
}

static float hard_score(int row, int key, int keys, float noise) {
    int chunk = key / CHUNK;
    bool is_last = key == keys - 1;
    switch (row) {
    case 0: return -INFINITY;
    case 1: return is_last ? -300 : -INFINITY;
    case 2: return chunk % 2 ? noise : -INFINITY;
    case 3: return chunk % 2 ? -FLT_MAX : -INFINITY;
    case 4: return chunk == 0 ? -FLT_MAX : is_last ? FLT_MAX : noise;
    case 5: return key == CHUNK ? NAN : chunk == 1 ? -INFINITY : noise;
    case 6: return key == 2 * CHUNK ? INFINITY : noise;
    case 7: return 9 * (float)chunk + noise; /* the reference moves with every other chunk */
    case 8: return -9 * (float)chunk + noise;
    case 9: return 12 * (float)key / (float)keys; /* every chunk has a new maximum */
    default: return 30 * noise;
    }
}

/* With features or queries in the lanes, and over so many chunks that rounding in each would add up. */
START_TEST(hard_scores_give_the_definition) {
    static const struct {
        int keys, level;
        const char *loops;
    } CASES[] = {
        {150, 3, "q:2:parallel k:5 q:2 k:16 k:2:unrolled q:3:unrolled d:8:vector"},
        {150, 1, "k:5 d:3 q:2 k:32 d:2:unrolled q:8:vector"},
        {40000, 2, "k:1250 q:11 k:32 d:8:vector"},
    };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int keys = CASES[_i].keys;
    float *scores = ARENA_NEW(arena, float, ROWS *keys), *values = ARENA_NEW(arena, float, keys *FEATURES);
    for (int i = 0; i < ROWS * keys; i++)
        scores[i] = hard_score(i / keys, i % keys, keys, (float)g_rand_double_range(random, -2, 2));
    for (int i = 0; i < keys * FEATURES; i++)
        values[i] = (float)g_rand_double_range(random, 0.5, 1);
    values[3 * FEATURES + 1] = NAN; /* it reaches even the rows that give it no weight */
    values[4 * FEATURES + 2] = -1;

    void *inputs[] = {scores, values, NULL};
    KernelCase cases[G_N_ELEMENTS(FORMS)];
    for (size_t f = 0; f < G_N_ELEMENTS(FORMS); f++)
        cases[f] = (KernelCase){softmax_then(arena, keys, FORMS[f].shift, FORMS[f].term),
                                running_schedule(arena, CASES[_i].loops, CASES[_i].level, ""),
                                arena_printf(arena, "form %zu, %s", f, CASES[_i].loops),
                                inputs,
                                .tolerance = 1e-6,
                                .status = TUNED_KERNEL_OK};
    Target target = runnable_target("llvm-avx2");
    check_kernels(&target, cases, G_N_ELEMENTS(FORMS));
}

START_TEST(the_largest_values_in_a_masked_chunk_do_not_overflow) {
    enum { KEYS = 2 * CHUNK };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    float scores[ROWS * KEYS], values[KEYS * FEATURES];
    for (int i = 0; i < ROWS * KEYS; i++)
        scores[i] = (float)g_rand_double(random) - (i % KEYS < CHUNK ? 10000.0F : 0);
    for (int i = 0; i < KEYS * FEATURES; i++)
        values[i] = i < CHUNK * FEATURES ? -FLT_MAX : 1;

    KernelCase one = {softmax_then(arena, KEYS, "m[q]", WEIGHTED),
                      running_schedule(arena, "k:2 q:11 k:32 d:8:vector", 1, ""),
                      "masked",
                      (void *[]){scores, values, NULL},
                      .tolerance = 1e-6,
                      .status = TUNED_KERNEL_OK};
    Target target = runnable_target("llvm-avx2");
    check_kernels(&target, &one, 1);
}

static const struct {
    const char *rest, *loops;
    int level;
    const char *more, *reason;
} REFUSED[] = {
    {"e[q, k] * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, k] / l[q] * (v[k, d] + m[q])", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, k] / l[10 - q] * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, 63 - k] / l[q] * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, k] * (2.0 / l[q]) * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, k] / l[q] * v[k, d]\n output z[q:11, d:5] = y[q, d] + l[q]", "k:2 q:11 d:5 k:32", 1,
     ",{'stage':'z','place':'epilogue','host':'y'}", "needs a sum"},
    {"e[q, k] * select(l[q] == 0.0, 1.0, 1.0 / l[q]) * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"e[q, k] * select(m[q] == 0.0, 0.0, 1.0 / l[q]) * v[k, d]", "k:2 q:11 d:5 k:32", 1, "", "needs a sum"},
    {"select(!(s[q, k] == s[q, k]), 0.0, e[q, k] / l[q]) * v[k, d]", "k:2 q:11 d:5 k:32", 1, "",
     "needs a sum"},
    {WEIGHTED, "q:11 k:2 d:5 k:32", 1, "", "must be inside"},
    {WEIGHTED, "q:11 d:5 k:64", 1, "", "one reduction loop"},
    {WEIGHTED, "k:2 q:11 k:2 d:5 k:16", 1, "", "one reduction loop"},
    {WEIGHTED, "k:2 q:11 d:5 k:4 k:8:vector", 1, "", "no vector along"},
};

START_TEST(what_cannot_be_joined_from_chunks_is_refused) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = running_schedule(arena, REFUSED[_i].loops, REFUSED[_i].level, REFUSED[_i].more);
    Schedule *schedule;
    LoopTree *tree;
    Error err;
    ASSERT_OK(schedule_parse(arena, softmax_then(arena, 2 * CHUNK, "m[q]", REFUSED[_i].rest), text, &schedule,
                             &err));
    ck_assert(loop_tree_build(arena, schedule, &tree, &err) != TN_OK);
    ck_assert_msg(strstr(err.message, REFUSED[_i].reason), "%s", err.message);
}

static const TeProgram *attention_at(Arena *arena, bool is_causal, int64_t queries, int64_t past) {
    const char *test = is_causal ? "j <= i + past" : "true";
    const char *text = arena_printf(
        arena,
        "size n, past\n input q: f32[2, n, 12]\n input keys: f32[n + past, 2, 12] cold\n"
        "input values: f32[n + past, 2, 12] cold\n"
        "s[h:2, i:n, j:n + past] = sum(d:12) q[h, i, d] * keys[j, h, d]\n"
        "u[h:2, i:n, j:n + past] = select(%1$s, s[h, i, j] * 8.0, -inf)\n"
        "m[h:2, i:n] = max(j:n + past) select(%1$s, u[h, i, j], -inf)\n"
        "e[h:2, i:n, j:n + past] = exp(u[h, i, j] - m[h, i])\n"
        "z[h:2, i:n] = sum(j:n + past) select(%1$s, e[h, i, j], 0.0)\n"
        "p[h:2, i:n, j:n + past] = e[h, i, j] / z[h, i]\n"
        "output y[i:n, h:2, d:12] = sum(j:n + past) select(%1$s, p[h, i, j] * values[j, h, d], 0.0)",
        test);
    return te_program_typically_at(arena, parse_program(arena, text), (int64_t[]){queries, past});
}

static bool is_running(const LoopTree *tree) {
    return tree && tree->nests[tree->nest_count - 1]->body.softmax.total;
}

static const LoopTree *draw_running(const Space *space, Arena *arena, int program) {
    const LoopTree *tree = NULL;
    for (int tries = 0; !is_running(tree); tries++) {
        ck_assert_int_lt(tries, 5000);
        const LoopTree *sample = space_sample(space, arena, program);
        Draft draft = {.schedule = sample ? schedule_copy(arena, sample->schedule) : NULL};
        if (sample && draw_running_softmax(space, sample, sample->nests[sample->nest_count - 1], &draft))
            tree = space_complete(space, arena, &draft);
    }
    for (int n = 0; n < 12; n++) {
        const LoopTree *child = mutate(space, arena, tree, tree->schedule, &(const char *){NULL});
        tree = is_running(child) ? child : tree;
    }
    return tree;
}

/* Of the task and of its transposed form. They are checked at smaller sizes, where the horizon crosses
 * chunks. */
START_TEST(drawn_schedules_give_the_definition) {
    enum { DRAWS = 4 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(2 * property_seed() + (unsigned)_i);
    Target target = runnable_target("llvm-avx2");
    Space *space = space_new(arena, attention_at(arena, _i, 37, 2040), &target, 2, random);

    KernelCase cases[DRAWS];
    for (int n = 0; n < DRAWS; n++) {
        const LoopTree *tree = draw_running(space, arena, n % 2 ? space->program_count - 1 : 0);
        cases[n] =
            (KernelCase){attention_at(arena, _i, 150, 110), schedule_print(arena, tree->schedule),
                         arena_printf(arena, "draw %d", n), .tolerance = 2e-5, .status = TUNED_KERNEL_OK};
    }
    check_kernels(&target, cases, DRAWS);
}

START_TEST(a_long_context_gets_one_by_default) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx2");
    const TeProgram *task = attention_at(arena, true, 512, 60000);
    const WantedSizes wanted = {{2, {512, 60000}}, 1};
    BySizeRequest request = {.task = task,
                             .target = &target,
                             .threads = 1,
                             .wanted = &wanted,
                             .wanted_count = 1,
                             .least = {2, {0, 0}},
                             .most = {2, {1 << 20, 1 << 20}}};
    BySizeChoice choice = choose_by_size(arena, &request);
    ck_assert_ptr_nonnull(strstr(by_size_schedule_at(&choice, task, &wanted.sizes), "\"running\""));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, hard_scores_give_the_definition, 0, 3);
    tcase_add_test(tests, the_largest_values_in_a_masked_chunk_do_not_overflow);
    tcase_add_loop_test(tests, what_cannot_be_joined_from_chunks_is_refused, 0, G_N_ELEMENTS(REFUSED));
    tcase_add_loop_test(tests, drawn_schedules_give_the_definition, 0, 2);
    tcase_add_test(tests, a_long_context_gets_one_by_default);
}
