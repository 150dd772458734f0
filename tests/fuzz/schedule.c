/* A schedule of one of a few tasks, as far as its loop tree, which is the check of its meaning. The first
 * byte chooses the task. */
#include "schedule/data/text.h"
#include "schedule/loops/loop_tree.h"
#include "te/canonical.h"
#include "te/text.h"
#include "tests/fuzz/fuzz.h"
#include "tuner/search/default.h"

static const char *const TASKS[] = {
    "input a: f32[12, 20]\nconst b: f32[20, 24]\nc[i:12, j:24] = sum(k:20) a[i, k] * b[k, j]\n"
    "output d[i:12, j:24] = max(c[i, j], 0.0)",
    "input x: f32[9, 4]\nconst w: f32[3, 4, 16]\np[i:11, c:4] = select(i >= 1 && i < 10, x[i - 1, c], 0.0)\n"
    "output y[i:9, o:16] = sum(r:3, c:4) p[i + r, c] * w[r, c, o]",
    "input x: f32[6, 40]\nm[i:6] = max(k:40) x[i, k]\ne[i:6, j:40] = exp(x[i, j] - m[i])\n"
    "s[i:6] = sum(k:40) e[i, k]\noutput y[i:6, j:40] = e[i, j] / s[i]",
};

static const TeProgram *task_numbered(Arena *arena, size_t number) {
    TeProgram *task = NULL;
    Error err;
    if (te_parse(arena, TASKS[number % G_N_ELEMENTS(TASKS)], "task", &task, &err) != TN_OK)
        g_error("%s", err.message);
    return te_canonical(arena, task, NULL);
}

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    Schedule *schedule = NULL;
    LoopTree *tree = NULL;
    const TeProgram *task = task_numbered(arena, (unsigned char)*data);
    return schedule_parse(arena, task, data + (size > 0), &schedule, err) == TN_OK &&
           loop_tree_build(arena, schedule, &tree, err) == TN_OK;
}

void fuzz_seeds(GPtrArray *seeds) {
    g_autoptr(Arena) arena = arena_new();
    Target target;
    Error err;
    if (target_resolve("llvm-avx2", &target, &err) != TN_OK)
        g_error("%s", err.message);
    for (size_t number = 'a'; number < 'a' + G_N_ELEMENTS(TASKS); number++) {
        const char *schedule = default_schedule(arena, task_numbered(arena, number), &target, 2, NULL);
        fuzz_add_text(seeds, arena_printf(arena, "%c%s", (char)number, schedule));
    }
}
