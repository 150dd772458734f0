#include "te/canonical.h"
#include "tests/te/support.h"

static const char DENSE[] = "input a: f32[128, 768]\n"
                            "const b: f32[768, 3072]\n"
                            "c[i:128, j:3072] = sum(k:768) a[i, k] * b[k, j]\n"
                            "output d[i:128, j:3072] = max(c[i, j], 0.0)\n";

/* Users' databases are keyed by these. A change that moves one must carry their records over. */
static const struct {
    const char *text, *canonical, *key;
} GOLDEN[] = {
    {DENSE,
     "input t0: f32[128, 768]\n"
     "const t1: f32[768, 3072]\n"
     "t2[i0:128, i1:3072] = sum(r0:768) t0[i0, r0] * t1[r0, i1]\n"
     "output t3[i0:128, i1:3072] = max(t2[i0, i1], 0.0)\n",
     "0383939f9a50e00c9a0a2030de387d14"},
    {"input unused: f32[3]\nconst w: f32[1, 3] = [0.1, 1e-20, -2]\ninput x: f32[1, 8]\n"
     "output y[n:1, i:8] = sum(g:1, r:3) select(i + r >= 1 && i + r < 9, x[n, i + r - 1], 0) * w[g, r]",
     "input t0: f32[8]\n"
     "const t1: f32[3] = [0.1, 1e-20, -2.0]\n"
     "output t2[i0:8] = sum(r0:3) select(i0 + r0 >= 1 && i0 + r0 < 9, t0[i0 + r0 - 1], 0.0) * t1[r0]\n",
     "a9a44c4ea9ac26b4645be059cd218cd7"},
    {"input x: f32[1]\ninput z: f32[1]\noutput y[i:1] = max(k:1) select(i < 1, x[k], z[k])",
     "input t0: f32[]\noutput t1[] = t0[]\n", "7e67dc07c470127787855f9abd0342c8"},
    {"input x: f32[1]\ninput at: i64[2]\noutput y[i:2] = x[at[i]]",
     "input t0: f32[1]\ninput t1: i64[2]\noutput t2[i0:2] = t0[t1[i0]]\n",
     "2ea1736f4b0865e5983484446fbf4e67"},
    {"input x: f32[4]\noutput low[] = min(i:4) x[i]\noutput high[] = max(i:4) x[i]",
     "input t0: f32[4]\noutput t1[] = max(r0:4) t0[r0]\noutput t2[] = min(r0:4) t0[r0]\n",
     "3c194bde79141a9974adbef2364658bf"},
};

START_TEST(keys_are_pinned) {
    g_autoptr(Arena) arena = arena_new();
    Arena *source_arena = arena_new();
    const TeProgram *canonical = te_canonical(arena, parse(source_arena, GOLDEN[_i].text), NULL);
    arena_free(source_arena);
    ck_assert_str_eq(te_print(arena, canonical), GOLDEN[_i].canonical);
    ck_assert_str_eq(te_print(arena, te_canonical(arena, canonical, NULL)), GOLDEN[_i].canonical);
    ck_assert_str_eq(te_key(arena, parse(arena, GOLDEN[_i].text)), GOLDEN[_i].key);
}
END_TEST

START_TEST(names_and_order_do_not_matter) {
    g_autoptr(Arena) arena = arena_new();
    const char *swapped = "input v: f32[4]\noutput p[] = max(j:4) v[j]\noutput q[] = min(j:4) v[j]";
    ck_assert_str_eq(te_key(arena, parse(arena, swapped)), GOLDEN[4].key);
    TeOrigins sources;
    ck_assert_int_eq(te_canonical(arena, parse(arena, GOLDEN[1].text), &sources)->count, 3);
    ck_assert_mem_eq(sources.tensors, ((int[]){2, 1, 3}), 3 * sizeof(int));
}
END_TEST

START_TEST(structure_matters) {
    static const char *const CHANGES[][2] = {{"128", "127"},  {"const", "input"}, {"f32", "f64"},
                                             {"0.0", "-0.0"}, {"sum", "max"},     {"c[i:", "output c[i:"}};
    g_autoptr(Arena) arena = arena_new();
    for (size_t c = 0; c < G_N_ELEMENTS(CHANGES); c++) {
        g_autoptr(GString) text = g_string_new(DENSE);
        g_string_replace(text, CHANGES[c][0], CHANGES[c][1], 0);
        ck_assert_str_ne(te_key(arena, parse(arena, text->str)), GOLDEN[0].key);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, keys_are_pinned, 0, G_N_ELEMENTS(GOLDEN));
    tcase_add_test(tests, names_and_order_do_not_matter);
    tcase_add_test(tests, structure_matters);
}
