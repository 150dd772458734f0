#include "plan/planner.h"
#include "plan/teams.h"
#include "runtime/session.h"
#include "tests/apply/support.h"

enum { LENGTH = ROWS * WIDTH, MAX_THREADS = 12, MAX_CALLS = 40 };

/* Call C adds the values sources[C], where value 0 is the input and value C + 1 is call C's result. */
static Model *sums_model(Arena *arena, int sources[][2], int count) {
    const TeProgram *add = parse(arena, "input a: f32[19, 48]\ninput b: f32[19, 48]\n"
                                        "output y[i:19, j:48] = a[i, j] + b[i, j]");
    ModelBuilder *builder = model_builder_new();
    add_matrix(builder, BUFFER_INPUT, "x", ROWS, NULL);
    for (int c = 0; c < count; c++) {
        int sum = add_matrix(builder, c + 1 < count ? BUFFER_TEMPORARY : BUFFER_OUTPUT, "y", ROWS, NULL);
        model_add_call(builder, add, (int[]){sources[c][0], sources[c][1], sum}, "add", "add", "Add");
    }
    return model_builder_finish(builder);
}

static const double *same_times(void *ms, const Call *call) {
    (void)call;
    return ms;
}

/* Each call has work of 1, and a fixed cost on top. */
static const tuned_team *choose(Arena *arena, const Model *model, int threads, double fixed_ms) {
    double ms[MAX_THREADS + 1] = {0};
    for (int t = 1; t <= MAX_THREADS; t++)
        ms[t] = 1.0 / t + fixed_ms;
    return teams_choose(arena, model, threads, same_times, ms);
}

/* Each call's threads, or "-" for all. */
static const char *teams_text(Arena *arena, int sources[][2], int count, int threads, double fixed_ms) {
    g_autoptr(Model) model = sums_model(arena, sources, count);
    const tuned_team *teams = choose(arena, model, threads, fixed_ms);
    const char *text = "";
    for (const tuned_team *team = teams; team < teams + count; team++)
        text = team->calls_left ? arena_printf(arena, "%s%d+%d ", text, team->first_thread, team->threads)
                                : arena_printf(arena, "%s- ", text);
    return text;
}

START_TEST(branches_get_threads_by_their_work) {
    g_autoptr(Arena) arena = arena_new();
    int interleaved[][2] = {{0, 0}, {1, 1}, {1, 1}, {2, 2}, {4, 3}}, chain[][2] = {{0, 0}, {1, 0}, {2, 0}};
    ck_assert_str_eq(teams_text(arena, interleaved, 5, 12, 0.1), "- 0+9 9+3 0+9 - ");
    ck_assert_str_eq(teams_text(arena, interleaved, 5, 12, 0), "- - - - - ");
    ck_assert_str_eq(teams_text(arena, interleaved, 5, 1, 1), "- - - - - ");
    ck_assert_str_eq(teams_text(arena, chain, 3, 12, 1), "- - - ");
}
END_TEST

static _Atomic int calls_of_teams, all_threads;

/* An irreversible mix of two inputs, by way of scratch memory, and at an uneven pace. */
static int mix(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
               const int64_t sizes[]) {
    (void)sizes;
    const uint32_t *a = args[0], *b = args[1];
    uint32_t *shared = scratch, *y = args[2];
    int pieces = nthreads * TUNED_PIECES_PER_THREAD;
    calls_of_teams += nthreads < all_threads;
    if (g_random_int_range(0, 8) == 0)
        g_usleep(200);

    int64_t run = nthreads > 1 ? barrier->take(barrier) : tuned_pieces(0, pieces);
    for (; run; run = nthreads > 1 ? barrier->take(barrier) : 0)
        for (int64_t i = (run >> TUNED_PIECE_BITS) * LENGTH / pieces;
             i < (run & UINT32_MAX) * LENGTH / pieces; i++)
            shared[i] = 3 * a[i] + 7 * b[i] + 1;
    barrier->wait(barrier);
    for (int i = thread; i < LENGTH; i += nthreads)
        y[i] = shared[LENGTH - 1 - i];
    return TUNED_KERNEL_OK;
}

static void mix_in_order(int sources[][2], int count, uint32_t values[][LENGTH]) {
    for (int c = 0; c < count; c++)
        for (int i = 0; i < LENGTH; i++)
            values[c + 1][LENGTH - 1 - i] = 3 * values[sources[c][0]][i] + 7 * values[sources[c][1]][i] + 1;
}

/* The second half of the calls gathers results of the first, of which the others die early. */
static void draw_sources(int seed, int sources[][2]) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)seed);
    for (int c = 0; c < MAX_CALLS; c++) {
        bool gathers = c >= MAX_CALLS / 2;
        sources[c][0] = gathers ? c : g_rand_int_range(random, MAX(c - 5, 0), c + 1);
        sources[c][1] =
            gathers ? (c - MAX_CALLS / 2) / 4 * 4 + 1 : g_rand_int_range(random, MAX(c - 5, 0), c + 1);
    }
}

START_TEST(teams_compute_what_one_thread_does) {
    g_autoptr(Arena) arena = arena_new();
    int sources[MAX_CALLS][2], threads = 2 + _i % 6;
    draw_sources(_i, sources);
    g_autoptr(Model) model = sums_model(arena, sources, MAX_CALLS);
    g_autoptr(PlanDraft) draft = plan_draft_new(threads, 1, 1);
    KernelInfo info = {.shared_scratch_bytes = size_of(sizeof(uint32_t[LENGTH])), .overwritten_by = {3, 3}};
    planner_add_model(arena, draft, &model->graph, &(TaskKernel){.info = &info}, 1,
                      choose(arena, model, threads, 1));
    tuned_program program = {plan_draft_finish(arena, draft), .kernels = (tuned_kernel *[]){mix}};

    for (all_threads = threads - 1; all_threads <= threads + 1; all_threads++) {
        tuned_session *session = tuned_session_create(&program, all_threads);
        tuned_session_activate_all(session);
        calls_of_teams = 0;
        for (uint32_t run = 0; run < 3; run++) {
            static uint32_t values[MAX_CALLS + 1][LENGTH], y[LENGTH];
            for (uint32_t i = 0; i < LENGTH; i++)
                values[0][i] = i + run;
            mix_in_order(sources, MAX_CALLS, values);
            ck_assert_int_eq(tuned_session_run(session, (const void *[]){values[0]}, (void *[]){y}),
                             TUNED_OK);
            ck_assert_mem_eq(y, values[MAX_CALLS], sizeof y);
        }
        ck_assert_int_eq(calls_of_teams > 0, all_threads == threads);
        tuned_session_destroy(session);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, branches_get_threads_by_their_work);
    tcase_add_loop_test(tests, teams_compute_what_one_thread_does, 0, 18);
}
