/* The routines that sort, against a comparison sort. A test's number is its seed. */
#include "tests/runtime/routines.h"

typedef struct {
    const uint64_t *keys;
    int64_t width;
} KeyRows;

static int compare_rows(const void *left, const void *right, void *context) {
    const KeyRows *rows = context;
    const uint64_t *a = rows->keys + *(const int64_t *)left * rows->width,
                   *b = rows->keys + *(const int64_t *)right * rows->width;
    for (int64_t i = 0; i < rows->width; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static int64_t *stable_order(Arena *arena, KeyRows rows, int64_t length) {
    int64_t *order = ARENA_NEW(arena, int64_t, length + 1);
    for (int64_t i = 0; i < length; i++)
        order[i] = i;
    g_qsort_with_data(order, (int)length, sizeof *order, compare_rows, &rows);
    return order;
}

/* The seed chooses which bits vary, and whether each key beats all before it. */
static uint64_t *random_keys(Arena *arena, GRand *random, int64_t count, int seed, int64_t key_bytes) {
    static const uint64_t MASKS[] = {UINT64_MAX, 0, 3, 0x8000000080100401, 0xfff000};
    uint64_t *keys = ARENA_NEW(arena, uint64_t, count + 1);
    for (int64_t i = 0; i < count; i++) {
        uint64_t high = g_rand_int(random), bits = high << 32 | g_rand_int(random);
        keys[i] = seed % 7 == 6 ? ~(uint64_t)i : bits & MASKS[seed % G_N_ELEMENTS(MASKS)];
        keys[i] &= key_bytes == 4 ? UINT32_MAX : UINT64_MAX;
    }
    return keys;
}

static void *stored_keys(Arena *arena, uint64_t keys[], int64_t count, int64_t key_bytes) {
    uint32_t *narrow = ARENA_NEW(arena, uint32_t, count + 1);
    for (int64_t i = 0; i < count; i++)
        narrow[i] = (uint32_t)keys[i];
    return key_bytes == 4 ? (void *)narrow : keys;
}

START_TEST(top_k_is_the_start_of_a_stable_sort) {
    static const int64_t CASES[][2] = {{0, 0},      {5, 0},    {1, 1},     {40, 40},  {41, 41},
                                       {3234, 300}, {3000, 1}, {900, 899}, {2500, 41}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    int64_t rows = 4, length = CASES[_i / 4][0], k = CASES[_i / 4][1], key_bytes = _i & 2 ? 8 : 4,
            room = 2 * k + 50;
    uint64_t *keys = random_keys(arena, random, rows * length, _i, key_bytes);
    int64_t *best = ARENA_NEW(arena, int64_t, rows *k + 1);
    DirectCall call = {tuned_routine_top_k,
                       (void *[]){stored_keys(arena, keys, rows * length, key_bytes), best},
                       (int64_t[]){rows, length, k, key_bytes, room}, 0, room * TUNED_SORT_BYTES};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);

    for (int64_t row = 0; row < rows; row++)
        ck_assert_mem_eq(best + row * k, stable_order(arena, (KeyRows){keys + row * length, 1}, length),
                         k * sizeof *best);
}

START_TEST(unique_numbers_equal_rows_alike) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    int64_t length = _i * 9, width = _i % 4, key_bytes = _i & 4 ? 8 : 4, is_sorted = _i % 3 > 0, count = -1,
            seen = 0;
    uint64_t *keys = random_keys(arena, random, length * width, _i, key_bytes);
    int64_t *firsts = ARENA_NEW(arena, int64_t, 3 * length + 1), *inverse = firsts + length,
            *counts = inverse + length;
    DirectCall call = {
        tuned_routine_unique,
        (void *[]){stored_keys(arena, keys, length * width, key_bytes), firsts, inverse, counts, &count},
        (int64_t[]){length, width, key_bytes, is_sorted}, length * TUNED_SORT_BYTES, 0};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);

    KeyRows rows = {keys, width};
    const int64_t *order = stable_order(arena, rows, length);
    for (int64_t i = 0; i < length; i++) {
        int64_t row = is_sorted ? order[i] : i, first = row, equals = 0;
        for (int64_t other = length - 1; other >= 0; other--)
            if (compare_rows(&row, &other, &rows) == 0) {
                first = other;
                equals++;
            }
        ck_assert(first != row || inverse[row] == seen++);
        ck_assert(firsts[inverse[row]] == first && counts[inverse[row]] == equals);
    }
    ck_assert_int_eq(count, seen);
}

static float overlap_of(const float a[], const float b[], bool is_centred) {
    float shared = 1, areas[] = {1, 1};
    for (int d = 0; d < 2; d++) {
        float low = -INFINITY, high = INFINITY;
        for (int i = 0; i < 2; i++) {
            float p = (i ? b : a)[d], q = (i ? b : a)[d + 2];
            float from = is_centred ? p - q / 2 : fminf(p, q), to = is_centred ? p + q / 2 : fmaxf(p, q);
            areas[i] *= isnan(p) || isnan(q) ? NAN : to - from;
            low = fmaxf(low, from);
            high = fminf(high, to);
        }
        shared *= high > low ? high - low : 0;
    }
    return shared / (areas[0] + areas[1] - shared);
}

/* The best score that is still open, or -1. */
static int64_t best_open(const float scores[], const bool is_closed[], int64_t length) {
    int64_t best = -1;
    for (int64_t i = 0; i < length; i++)
        if (!is_closed[i] &&
            (best < 0 || scores[i] > scores[best] || (isnan(scores[i]) && !isnan(scores[best]))))
            best = i;
    return best;
}

START_TEST(suppression_keeps_what_the_greedy_method_does) {
    enum { BATCHES = 2, CLASSES = 3 };
    static const int64_t CASES[][2] = {{0, 5},     {20, 0},     {20, -1},        {17, 99},
                                       {1400, 30}, {1400, 150}, {300, INT64_MAX}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    int64_t length = CASES[_i / 4][0], limit = CASES[_i / 4][1], is_centred = _i >> 1 & 1,
            has_min = _i % 3 == 0;
    int64_t bytes =
        length * TUNED_SORT_BYTES + (length / TUNED_BOX_GROUP + 1) * TUNED_BOX_GROUP * TUNED_KEPT_BOX_BYTES;
    float *boxes = whole_floats(arena, random, BATCHES * length * 4, 8, true),
          max_overlap = (float)(_i % 5) / 8, min_score = -3;
    float *scores = whole_floats(arena, random, length * BATCHES * CLASSES, 20, true);
    int64_t *kept = ARENA_NEW(arena, int64_t, length *BATCHES *CLASSES * 3 + 1), count = -1, total = 0;
    DirectCall call = {tuned_routine_suppress,
                       (void *[]){boxes, scores, &limit, &max_overlap, &min_score, kept, &count},
                       (int64_t[]){BATCHES, CLASSES, length, length, is_centred, has_min, bytes}, 0, bytes};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);

    for (int64_t list = 0; list < BATCHES * CLASSES; list++) {
        const float *own = scores + list * length, *corners = boxes + list / CLASSES * length * 4;
        bool *is_closed = ARENA_NEW(arena, bool, length + 1);
        for (int64_t i = 0; i < length; i++)
            is_closed[i] = has_min && !(own[i] > min_score);
        for (int64_t n = 0, best; n < limit && (best = best_open(own, is_closed, length)) >= 0;
             n++, total++) {
            ck_assert(kept[3 * total] == list / CLASSES && kept[3 * total + 1] == list % CLASSES &&
                      kept[3 * total + 2] == best);
            for (int64_t i = 0; i < length; i++)
                is_closed[i] = is_closed[i] || i == best ||
                               overlap_of(corners + 4 * i, corners + 4 * best, is_centred) > max_overlap;
        }
    }
    ck_assert_int_eq(count, total);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, top_k_is_the_start_of_a_stable_sort, 0, 36);
    tcase_add_loop_test(tests, unique_numbers_equal_rows_alike, 0, 24);
    tcase_add_loop_test(tests, suppression_keeps_what_the_greedy_method_does, 0, 28);
}
