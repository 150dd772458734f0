/* The symbols in a program's open sizes, and the program with others in their place. */
#pragma once

#include "te/program.h"

typedef struct {
    int count;
    Size items[TE_MAX_SYMBOLS]; /* each is one symbol */
} TeSymbols;

/* Appends those of an expression that the array of Size lacks. */
void te_collect_symbols(const TeExpr *expr, GArray *symbols);

/* In the order of their names, which is the order in which a kernel gets their values. */
TeSymbols te_symbols(const TeProgram *program);
TeSymbols te_symbols_in_order_of_use(const TeProgram *program);
/* Whether there are at most TE_MAX_SYMBOLS, as in every verified program. */
bool te_symbols_fit(const TeProgram *program);
/* The position of the one with this name, or -1. */
int te_find_symbol(const TeSymbols *symbols, const char *name);

/* A copy with values[N] in the place of symbol N. It shares names, tables and expressions with `program`. */
TeProgram *te_program_substitute(Arena *arena, const TeProgram *program, const TeSymbols *symbols,
                                 const Size values[]);

/* Both take a value for each of te_symbols. The first gives a program with fixed sizes, as the evaluator
 * needs. Its extents may be 0, and nothing is checked: te_conditions says which values are allowed. The
 * second leaves the sizes open, and makes the values their typical ones, for which the search then works. */
TeProgram *te_program_at(Arena *arena, const TeProgram *program, const int64_t values[]);
TeProgram *te_program_typically_at(Arena *arena, const TeProgram *program, const int64_t values[]);

/* A size in these symbols, when they have these values. Invalid if it overflows. */
Size te_size_at(Size size, const TeSymbols *symbols, const int64_t values[]);
