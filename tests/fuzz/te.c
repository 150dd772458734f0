/* Tensor expressions. What parses must print as text that parses to the same task. */
#include "te/canonical.h"
#include "te/text.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    (void)size;
    TeProgram *program = NULL, *again = NULL;
    if (te_parse(arena, data, "input", &program, err) != TN_OK)
        return false;
    const TeProgram *canonical = te_canonical(arena, program, NULL);
    if (te_parse(arena, te_print(arena, canonical), "printed", &again, err) != TN_OK)
        g_error("%s", err->message);
    if (!g_str_equal(te_key(arena, canonical), te_key(arena, te_canonical(arena, again, NULL))))
        g_error("printing changed the key");
    return true;
}

void fuzz_seeds(GPtrArray *seeds) {
    fuzz_add_files(seeds, "examples/*.te");
    fuzz_add_files(seeds, "bench/te/*.te");
    fuzz_add_text(seeds,
                  "input x: f32[9]\ninput n: i64[4]\n"
                  "output y[i:4] = select(i > 0 && i < 3, exp(x[n[i]]), f32(i % 2) - x[(i + 5) / 2])\n");
    fuzz_add_text(seeds, "input x: f32[n, 2 * n + 1]\noutput y[i:n] = sum(k:(n + 1) / 2) x[i, 2 * k]\n");
}
