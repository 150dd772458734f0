/* What the tests of the tensor language share. */
#pragma once

#include "te/text.h"
#include "tests/support/suite.h"

static inline TeProgram *parse(Arena *arena, const char *text) {
    Error err;
    TeProgram *program = NULL;
    ck_assert_msg(te_parse(arena, text, "test.te", &program, &err) == TN_OK, "%s in:\n%.2000s", err.message,
                  text);
    return program;
}

static inline const TeExpr *random_index(Arena *arena, GRand *random, int depth);

static inline const TeExpr *random_condition(Arena *arena, GRand *random, int depth) {
    int choice = depth > 0 ? g_rand_int_range(random, 0, 6) : 5;
    if (choice == 0)
        return te_unary(arena, TE_NOT, random_condition(arena, random, depth - 1));
    const TeExpr *sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] =
            choice < 3 ? random_condition(arena, random, depth - 1) : random_index(arena, random, depth);
    TeOp op = choice < 3 ? (choice == 1 ? TE_AND : TE_OR) : (TeOp)g_rand_int_range(random, TE_LT, TE_NE + 1);
    return te_binary(arena, op, sides[0], sides[1]);
}

/* An integer expression over axes 0 and 1, with now and then a literal that makes it wrap. */
static inline const TeExpr *random_index(Arena *arena, GRand *random, int depth) {
    static const TeOp BINARY[] = {TE_ADD, TE_ADD, TE_SUB, TE_SUB, TE_MUL, TE_DIV, TE_MOD, TE_MIN, TE_MAX};
    static const int64_t EXTREMES[] = {INT64_MAX, INT64_MIN, INT64_C(1) << 39, INT64_C(1) << 62};
    int choice = g_rand_int_range(random, 0, depth > 0 ? 16 : 4);
    if (choice < 2)
        return te_axis(arena, choice);
    if (choice < 4 && g_rand_int_range(random, 0, 16) == 0)
        return te_index(arena, EXTREMES[g_rand_int_range(random, 0, G_N_ELEMENTS(EXTREMES))]);
    if (choice < 4)
        return te_index(arena, g_rand_int_range(random, -3, 8));
    const TeExpr *left = random_index(arena, random, depth - 1);
    if (choice < 6)
        return te_unary(arena, choice == 4 ? TE_NEG : TE_ABS, left);
    const TeExpr *right = random_index(arena, random, depth - 1);
    if (choice == 6)
        return te_select(arena, random_condition(arena, random, depth - 1), left, right);
    return te_binary(arena, BINARY[choice - 7], left, right);
}

/* A program of one output over two axes. */
static inline TeProgram *program_of(Arena *arena, int64_t rows, int64_t columns, const TeExpr *body) {
    TeProgram *program = te_program_new(arena);
    te_program_add(program, &(TeTensor){.name = "y",
                                        .kind = TE_STAGE,
                                        .type = body->type,
                                        .shape = {2, {size_of(rows), size_of(columns)}},
                                        .is_output = true,
                                        .body = body});
    return program;
}
