#include "plan/draft.h"
#include "plan/verify.h"
#include "tests/support/suite.h"

/* The parts of a plan of two calls: y = f(x, w), twice, with scratch for two threads. */
typedef struct {
    tuned_plan *head;
    tuned_buffer *buffers;
    tuned_scratch_size *scratch_size;
    tuned_call *calls;
    tuned_variant *variant;
    int32_t *arguments;
} PlanParts;

enum { X, Y, WEIGHTS, SCRATCH };

static PlanParts sound_plan(Arena *arena) {
    g_autoptr(PlanDraft) draft = plan_draft_new(2, 1, 1);
    int kernel = plan_draft_add_kernel(draft, (tuned_scratch_size){64, 32});
    plan_draft_add_variant(draft, (size_t[]){16, 16});
    plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_WEIGHTS, .bytes = 64});
    plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_MEMORY, .bytes = 128});
    plan_draft_reserve_memory(draft, 128);
    for (int c = 0; c < 2; c++)
        plan_draft_add_call(draft, kernel, (int[]){X, WEIGHTS, Y}, 3, SCRATCH);

    const tuned_plan *plan = plan_draft_finish(arena, draft);
    return (PlanParts){(tuned_plan *)plan,
                       (tuned_buffer *)tuned_plan_buffers(plan),
                       (tuned_scratch_size *)tuned_plan_scratch_sizes(plan),
                       (tuned_call *)tuned_plan_calls(plan),
                       (tuned_variant *)tuned_plan_variants(plan),
                       (int32_t *)tuned_plan_arguments(plan)};
}

/* Returns what the error must say, or null if there is no such fault. */
static const char *damage(const PlanParts *plan, int fault) {
    switch (fault) {
    case 0: plan->head->threads = 0; return "counts";
    case 1: plan->head->call_count++; return "counts";
    case 2: plan->buffers[Y].tensor = 2; return "buffer 1 ";
    case 3: plan->buffers[WEIGHTS].offset = 1; return "buffer 2 ";
    case 4: plan->buffers[WEIGHTS].offset = UINT64_MAX; return "buffer 2 ";
    case 5: plan->buffers[SCRATCH].bytes++; return "buffer 3 ";
    case 6: plan->buffers[X].region = TUNED_REGION_COUNT; return "buffer 0 ";
    case 7: plan->calls[1].kernel = 1; return "call 1 ";
    case 8: plan->calls[1].first_argument = 0; return "call 1 ";
    case 9: plan->arguments[4] = -1; return "call 1 ";
    case 10: plan->head->threads = 3; return "call 0 ";
    case 11: plan->scratch_size->thread_bytes = UINT64_MAX / 2 + 1; return "call 0 ";
    case 12: plan->variant->call_count = 3; return "variant 0 ";
    case 13: plan->variant->first_buffer = SCRATCH; return "variant 0 ";
    case 14: plan->head->uses_teams = 1; return "counts";
    default: return NULL;
    }
}

START_TEST(each_kind_of_damage_is_named) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    for (int fault = 0;; fault++) {
        PlanParts plan = sound_plan(arena);
        size_t bytes = tuned_plan_bytes(plan.head);
        ASSERT_OK(plan_verify(plan.head, bytes, &err));
        const char *message = damage(&plan, fault);
        if (!message)
            break;
        ASSERT_FAILS(plan_verify(plan.head, bytes, &err), message);
    }
}

START_TEST(a_plan_that_is_cut_short_is_refused) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    const tuned_plan *plan = sound_plan(arena).head;
    for (size_t bytes = 0; bytes < tuned_plan_bytes(plan); bytes++) {
        g_autofree void *cut = g_memdup2(plan, bytes);
        ASSERT_FAILS(plan_verify(cut, bytes, &err), "counts");
    }
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_kind_of_damage_is_named);
    tcase_add_test(tests, a_plan_that_is_cut_short_is_refused);
}
