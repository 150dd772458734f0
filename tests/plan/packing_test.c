#include "plan/packing.h"
#include "runtime/kernel.h"
#include "tests/support/suite.h"

#include <glib.h>
#include <stdbool.h>

static bool collide(const MemoryBlock *a, const MemoryBlock *b) {
    return a->bytes && b->bytes && a->first <= b->last && b->first <= a->last &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

START_TEST(random_blocks_pack_tightly_and_apart) {
    enum { COUNT = 80, STEPS = 40 };
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    MemoryBlock blocks[COUNT];
    for (int b = 0; b < COUNT; b++) {
        int first = g_rand_int_range(random, 0, STEPS), life = g_rand_int_range(random, 0, b % 8 ? 3 : STEPS);
        blocks[b] = (MemoryBlock){.bytes = b % 11 ? g_rand_int_range(random, 1, 100000) : 0,
                                  .first = first,
                                  .last = MIN(first + life, STEPS - 1)};
    }
    size_t total = blocks_pack(blocks, COUNT, STEPS), peak = blocks_peak(blocks, COUNT, STEPS);
    for (int a = 0; a < COUNT; a++) {
        ck_assert(blocks[a].offset % TUNED_ALIGNMENT_BYTES == 0 &&
                  blocks[a].offset + blocks[a].bytes <= total);
        for (int b = 0; b < a; b++)
            if (collide(&blocks[a], &blocks[b]))
                ck_abort_msg("seed %d: blocks %d and %d overlap", _i, a, b);
    }
    ck_assert_uint_ge(total, peak);
    ck_assert_uint_le(total, peak * 3 / 2);
}
END_TEST

START_TEST(thousands_of_long_lived_blocks_stay_apart_and_are_reused) {
    enum { COUNT = 4000, LIFE = 1000 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree MemoryBlock *blocks = g_new(MemoryBlock, COUNT);
    for (int b = 0; b < COUNT; b++)
        blocks[b] = (MemoryBlock){.bytes = g_rand_int_range(random, 1, 10000),
                                  .first = b,
                                  .last = b + g_rand_int_range(random, LIFE / 2, LIFE)};
    size_t total = blocks_pack(blocks, COUNT, COUNT + LIFE);
    for (int a = 0; a < COUNT; a++) {
        ck_assert(blocks[a].offset % TUNED_ALIGNMENT_BYTES == 0 &&
                  blocks[a].offset + blocks[a].bytes <= total);
        for (int b = 0; b < a; b++)
            if (collide(&blocks[a], &blocks[b]))
                ck_abort_msg("blocks %d and %d overlap", a, b);
    }
    ck_assert_uint_le(total, blocks_peak(blocks, COUNT, COUNT + LIFE) * 3 / 2);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_blocks_pack_tightly_and_apart, 0, 40);
    tcase_add_test(tests, thousands_of_long_lived_blocks_stay_apart_and_are_reused);
}
