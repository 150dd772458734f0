/* Open plans in a session, whose own copy of the plan is inspected. No kernel runs. */
#include "plan/packing.h"
#include "plan/planner.h"
#include "plan/verify.h"
#include "runtime/session_state.h"
#include "tests/support/suite.h"

#include <sys/resource.h>

enum { MAX_BUFFERS = 200, THREADS = 2, LAYERS = 8, WIDTH = 384, MAX_TOKENS = 1 << 20 };
enum { IDS, CACHE, RESULT }; /* buffers */
enum { PLAIN_TASK, SUM_TASK, ATTENTION_TASK, TASK_COUNT };

typedef struct {
    Arena *arena;
    Size batch, tokens, past;
    CallGraph graph;
    KernelInfo infos[TASK_COUNT];
    tuned_session *session;
} Decoder;

static Decoder decoder;

static int add_buffer(BufferKind kind, const char *name, Size rows, Size columns) {
    decoder.graph.buffers[decoder.graph.buffer_count] =
        (Buffer){kind, name, DTYPE_F32, .shape = {2, {rows, columns}}};
    return decoder.graph.buffer_count++;
}

/* Returns `result`. */
static int add_call(int task, int left, int right, int result) {
    Size sizes[] = {size_add(decoder.tokens, decoder.past)};
    decoder.graph.calls[decoder.graph.call_count++] =
        (Call){task, arena_copy(decoder.arena, (int[]){left, right, result}, 3 * sizeof(int)),
               3,    arena_copy(decoder.arena, sizes, sizeof sizes),
               1,    "node",
               "Op", {0}};
    return result;
}

static int add_rows(int task, int left, int right, Size columns) {
    return add_call(task, left, right,
                    add_buffer(BUFFER_TEMPORARY, "hidden", size_mul(decoder.batch, decoder.tokens), columns));
}

/* The keys are a concatenation in place, of the old and the new. */
static int add_layer(int hidden) {
    Size all = size_add(decoder.past, decoder.tokens), width = size_of(WIDTH);
    int keys = add_buffer(BUFFER_TEMPORARY, "keys", size_mul(decoder.batch, all), width);
    Size offset = size_of(0);
    for (int part = 0; part < 2; part++) {
        int b = add_buffer(BUFFER_TEMPORARY, "part",
                           size_mul(decoder.batch, part ? decoder.tokens : decoder.past), width);
        Buffer *buffer = &decoder.graph.buffers[b];
        *buffer = (Buffer){buffer->kind,    buffer->name,  buffer->type,    buffer->shape,
                           .is_part = true, .whole = keys, .offset = offset};
        offset = sym_shape_elements(&buffer->shape);
        add_call(PLAIN_TASK, part ? hidden : CACHE, IDS, b);
    }

    int scores = add_rows(ATTENTION_TASK, add_rows(PLAIN_TASK, hidden, IDS, width), keys, size_times(all, 6));
    hidden = add_rows(SUM_TASK, add_rows(PLAIN_TASK, scores, keys, width), hidden, width);
    int wide = add_rows(PLAIN_TASK, hidden, IDS, size_of(4 * WIDTH));
    return add_rows(SUM_TASK, add_rows(PLAIN_TASK, wide, IDS, width), hidden, width);
}

/* ids: [batch, tokens], cache: [batch, 2 * past + 1] */
static void make_decoder(void) {
    Arena *arena = arena_new();
    decoder = (Decoder){
        arena, size_named("batch", 4), size_of_symbol((SizeSymbol){"tokens", 1, MAX_TOKENS, 64, 0}),
        size_named("past", 64),
        .graph = {ARENA_NEW(arena, Buffer, MAX_BUFFERS), .calls = ARENA_NEW(arena, Call, MAX_BUFFERS)}};
    add_buffer(BUFFER_INPUT, "ids", decoder.batch, decoder.tokens);
    add_buffer(BUFFER_INPUT, "ca\001che", decoder.batch, size_plus(size_times(decoder.past, 2), 1));
    add_buffer(BUFFER_OUTPUT, "result", decoder.batch, size_plus(decoder.tokens, 3));
    int hidden = add_rows(PLAIN_TASK, IDS, IDS, size_of(WIDTH));
    for (int l = 0; l < LAYERS; l++)
        hidden = add_layer(hidden);
    add_call(PLAIN_TASK, hidden, IDS, RESULT);

    static int first_calls[2], inputs[] = {IDS, CACHE}, outputs[] = {RESULT};
    static const int64_t VALUES[] = {4, 64, 64};
    static const TypicalSizes TYPICAL = {VALUES, 1, NULL};
    SizeCondition condition = {decoder.batch, size_times(decoder.tokens, 1000), false, "node \"n\" needs it"};
    CallGraph *graph = &decoder.graph;
    first_calls[1] = graph->call_count;
    *graph = (CallGraph){
        graph->buffers,
        graph->calls,
        first_calls,
        inputs,
        outputs,
        graph->buffer_count,
        graph->call_count,
        2,
        1,
        1,
        {arena_copy(arena, (Size[]){decoder.batch, decoder.tokens, decoder.past}, 3 * sizeof(Size)),
         arena_copy(arena, &condition, sizeof condition), &TYPICAL, NULL, 3, 1, 1, 0, NULL, 0},
        .variant_shares = NULL};
    decoder.infos[SUM_TASK].overwritten_by[0] = 3;
    decoder.infos[ATTENTION_TASK].thread_scratch_bytes = size_times(size_named("n0", 1), 1024);
}

static const tuned_plan *make_plan(void) {
    TaskKernel kernels[TASK_COUNT] = {
        {&decoder.infos[0], NULL}, {&decoder.infos[1], NULL}, {&decoder.infos[2], NULL}};
    g_autoptr(PlanDraft) draft = plan_draft_new(THREADS, 2, 1);
    planner_add_model(decoder.arena, draft, &decoder.graph, kernels, TASK_COUNT, NULL);
    return plan_draft_finish(decoder.arena, draft);
}

static void start_session(void) {
    static const int64_t OPEN[] = {-1, -1};
    static const tuned_tensor_info TENSORS[] = {
        {"ids", 1, 2, OPEN, 0}, {"cache", 1, 2, OPEN, 0}, {"result", 1, 2, OPEN, 0}};
    make_decoder();
    decoder.session = tuned_session_create(&(tuned_program){make_plan(), .tensors = TENSORS}, 1);
}

static void end_session(void) {
    tuned_session_destroy(decoder.session);
    arena_free(decoder.arena);
}

static int set_sizes(int64_t batch, int64_t tokens, int64_t past) {
    return tuned_session_set_shapes(
        decoder.session, (const int64_t *[]){(int64_t[]){batch, tokens}, (int64_t[]){batch, 2 * past + 1}});
}

static tuned_buffer argument_of(const tuned_plan *plan, int call, int argument) {
    return tuned_plan_buffers(
        plan)[tuned_plan_arguments(plan)[tuned_plan_calls(plan)[call].first_argument + argument]];
}

/* A block for each whole temporary and each call's scratch, where the plan has it. A sum continues the block
 * of its first term. */
static int list_blocks(const tuned_plan *plan, MemoryBlock blocks[]) {
    const CallGraph *graph = &decoder.graph;
    int owners[MAX_BUFFERS];
    for (int b = 0; b < graph->buffer_count; b++)
        owners[b] = call_graph_whole(graph, b);
    for (int c = 0; c < graph->call_count; c++) {
        const int *buffers = graph->calls[c].buffers;
        if (graph->calls[c].task == SUM_TASK) {
            ck_assert_uint_eq(argument_of(plan, c, 2).offset, argument_of(plan, c, 0).offset);
            owners[buffers[2]] = owners[buffers[0]];
        }
        for (int a = 0; a < 3; a++) {
            tuned_buffer place = argument_of(plan, c, a);
            MemoryBlock *block = &blocks[owners[buffers[a]]];
            if (place.region != TUNED_IN_MEMORY)
                continue;
            if (block->last == 0 && block->bytes == 0)
                *block = (MemoryBlock){.first = c, .offset = place.offset};
            bool is_second_part = !size_is(graph->buffers[buffers[a]].offset, 0);
            if (place.offset != block->offset + (is_second_part ? block->bytes : 0))
                ck_abort_msg("argument %d of call %d has left its block", a, c);
            *block =
                (MemoryBlock){place.offset + place.bytes - block->offset, block->first, c, block->offset};
        }
        tuned_buffer scratch = argument_of(plan, c, 4);
        blocks[graph->buffer_count + c] = (MemoryBlock){scratch.bytes, c, c, scratch.offset};
    }
    return graph->buffer_count + graph->call_count;
}

static void check_layout(int64_t batch, int64_t tokens, int64_t past) {
    ck_assert_int_eq(set_sizes(batch, tokens, past), TUNED_OK);
    const tuned_plan *plan = decoder.session->program.plan;
    ck_assert_int_eq(tuned_plan_sizes(plan)[0], tokens + past);
    MemoryBlock blocks[2 * MAX_BUFFERS] = {0};
    int count = list_blocks(plan, blocks);
    for (const MemoryBlock *a = blocks; a < blocks + count; a++) {
        if (a->offset % TUNED_ALIGNMENT_BYTES || a->offset + a->bytes > plan->memory_bytes)
            ck_abort_msg("block %td is misplaced", a - blocks);
        for (const MemoryBlock *b = blocks; b < a; b++)
            if (a->bytes && b->bytes && a->first <= b->last && b->first <= a->last &&
                a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes)
                ck_abort_msg("blocks %td and %td overlap", a - blocks, b - blocks);
    }
    size_t peak = blocks_peak(blocks, count, plan->call_count);
    ck_assert_msg(plan->memory_bytes <= peak * 3 / 2, "at %d, %d, %d: %zu bytes for %zu", (int)batch,
                  (int)tokens, (int)past, (size_t)plan->memory_bytes, peak);
    ck_assert_uint_ge(decoder.session->memory.bytes, plan->memory_bytes);
}

START_TEST(live_blocks_stay_apart_and_tight_at_any_size) {
    static const int64_t LENGTHS[] = {0, 1, 2, 7, 64, 300, 2500};
    for (int64_t batch = 0; batch < 6; batch += 1 + batch)
        for (size_t t = 1; t < G_N_ELEMENTS(LENGTHS); t++)
            for (size_t p = 0; p < G_N_ELEMENTS(LENGTHS); p++)
                check_layout(batch, LENGTHS[t], LENGTHS[p]);
}
END_TEST

static void assert_sizes_are(int64_t batch, int64_t tokens) {
    const tuned_tensor_info *result = &tuned_session_tensors(decoder.session)[RESULT];
    ck_assert(result->shape[0] == batch && result->shape[1] == tokens + 3);
    ck_assert_uint_eq(result->bytes, (size_t)(batch * (tokens + 3)) * sizeof(float));
}

static const struct {
    int64_t ids[2], cache[2];
    const char *message;
} REFUSED[] = {
    {{-2, 5}, {-2, 1}, "dimension 0 of input \"ids\" is -2, and batch must be from 0 to"},
    {{INT64_MAX, 5}, {INT64_MAX, 1}, "is 9223372036854775807, and batch must be"},
    {{2, 0}, {2, 1}, "dimension 1 of input \"ids\" is 0, and tokens must be from 1 to 1048576"},
    {{2, 5}, {2, 0}, "dimension 1 of input \"ca?che\" is 0, which makes past -1"},
    {{2, 5}, {2, INT64_MIN}, "and past must be from 0"},
    {{2, 5}, {2, 4}, "is 4, and must be 2 * past + 1 for a whole number past"},
    {{2, 5}, {3, 1}, "is 3, and must be batch, where batch is 2 (dimension 0 of input \"ids\")"},
    {{1001, 1}, {1001, 1}, "needs batch <= 1000 * tokens, but that is 1001 <= 1000, where"},
    {{1 << 20, 1 << 20},
     {1 << 20, 1},
     "\"ids\" would have the shape [1048576, 1048576], which is over the limit"},
    {{1, 1 << 19}, {1, 1}, "\"hidden\" would have the shape [524288, 3145728]"},
    {{0, 1}, {0, INT64_C(1) << 34 | 1}, "[0, 17179869185], which is over the limit"},
};

START_TEST(bad_shapes_are_explained_and_change_nothing) {
    ck_assert_int_eq(tuned_session_run(decoder.session, NULL, NULL), TUNED_NO_SHAPES);
    ck_assert_int_eq(tuned_session_set_shapes(decoder.session, NULL), TUNED_NULL_ARGUMENT);
    ck_assert_int_eq(tuned_session_set_shapes(decoder.session, (const int64_t *[]){NULL, NULL}),
                     TUNED_NULL_ARGUMENT);
    ck_assert_int_ne(set_sizes(-1, -1, -1), TUNED_OK); /* though those are the shapes that it shows */
    ck_assert_int_eq(set_sizes(2, 9, 4), TUNED_OK);

    int codes[G_N_ELEMENTS(REFUSED)];
    for (size_t r = 0; r < G_N_ELEMENTS(REFUSED); r++) {
        codes[r] =
            tuned_session_set_shapes(decoder.session, (const int64_t *[]){REFUSED[r].ids, REFUSED[r].cache});
        assert_sizes_are(2, 9);
    }
    for (size_t r = 0; r < G_N_ELEMENTS(REFUSED); r++)
        ck_assert_msg(strstr(tuned_status_text(codes[r]), REFUSED[r].message), "%s",
                      tuned_status_text(codes[r]));

    for (int r = 0; r < TUNED_KEPT_REFUSALS; r++)
        set_sizes(-1, 1, 1);
    ck_assert_ptr_nonnull(strstr(tuned_status_text(codes[0]), "too long ago"));
}
END_TEST

START_TEST(scratch_that_is_too_large_or_overflows_is_refused) {
    Size length = size_named("n0", 1), square = size_mul(length, length);
    decoder.infos[ATTENTION_TASK].shared_scratch_bytes = size_mul(square, square);
    tuned_program program = {make_plan(), .tensors = tuned_session_tensors(decoder.session)};
    tuned_session *first = decoder.session;
    decoder.session = tuned_session_create(&program, 1);
    tuned_session_destroy(first);
    ck_assert_ptr_nonnull(
        strstr(tuned_status_text(set_sizes(1, 1, 1 << 11)), "bytes of working memory, where"));
    ck_assert_ptr_nonnull(strstr(tuned_status_text(set_sizes(1, 1, 1 << 16)), "overflows, where"));
}
END_TEST

START_TEST(memory_grows_only_when_it_must_and_may_fail_to) {
    ck_assert_int_eq(set_sizes(4, 100, 0), TUNED_OK);
    tuned_mapping memory = decoder.session->memory;
    ck_assert_int_eq(set_sizes(4, 101, 0), TUNED_OK);
    ck_assert_int_eq(set_sizes(1, 3, 0), TUNED_OK);
    size_t bytes = decoder.session->program.plan->memory_bytes;

    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
    int failed = setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max}), code = set_sizes(16, 1000, 0);
    ck_assert(setrlimit(RLIMIT_AS, &limit) == 0 && !failed);
    ck_assert_ptr_nonnull(strstr(tuned_status_text(code), "not enough memory"));
    assert_sizes_are(1, 3);
    ck_assert_uint_eq(decoder.session->program.plan->memory_bytes, bytes);
    ck_assert_ptr_eq(decoder.session->memory.start, memory.start);
    check_layout(16, 1000, 0);
}
END_TEST

START_TEST(only_a_plan_with_fixed_sizes_may_travel) {
    Error err;
    const tuned_plan *plan = make_plan();
    ASSERT_FAILS(plan_verify(plan, tuned_plan_bytes(plan), &err), "counts");

    CallGraph *graph = &decoder.graph;
    const Size values[] = {size_of(2), size_of(5), size_of(7)};
    for (Buffer *buffer = graph->buffers; buffer < graph->buffers + graph->buffer_count; buffer++) {
        buffer->shape = sym_shape_substitute(&buffer->shape, 3, graph->open.symbols, values);
        buffer->offset = size_substitute(buffer->offset, 3, graph->open.symbols, values);
    }
    for (int c = 0; c < graph->call_count; c++)
        *(Size *)graph->calls[c].sizes = size_of(c);
    graph->open = (OpenSizes){0};
    plan = make_plan();
    ASSERT_OK(plan_verify(plan, tuned_plan_bytes(plan), &err));
    for (int c = 0; c < graph->call_count; c++) {
        ck_assert_int_eq(tuned_plan_sizes(plan)[tuned_plan_calls(plan)[c].first_size], c);
        ck_assert_uint_eq(argument_of(plan, c, 4).bytes,
                          graph->calls[c].task == ATTENTION_TASK ? THREADS * 1024 * c : 0);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start_session, end_session);
    tcase_add_test(tests, live_blocks_stay_apart_and_tight_at_any_size);
    tcase_add_test(tests, bad_shapes_are_explained_and_change_nothing);
    tcase_add_test(tests, scratch_that_is_too_large_or_overflows_is_refused);
    tcase_add_test(tests, memory_grows_only_when_it_must_and_may_fail_to);
    tcase_add_test(tests, only_a_plan_with_fixed_sizes_may_travel);
}
