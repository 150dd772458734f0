/* The one text form of a program: what users write, what is stored, and what is hashed. */
#pragma once

#include "te/program.h"

/* Parses and verifies. Errors start with "origin:line:column: ". A reducer inside a larger expression becomes
 * a stage of its own. */
MUST_USE tn_status te_parse(Arena *arena, const char *text, const char *origin, TeProgram **program,
                            Error *err);

/* Text that parses back to an equal program. */
const char *te_print(Arena *arena, const TeProgram *program);

/* The text of a stage before its body, such as "c[i:8] = sum(k:4) ". */
void te_append_head(GString *out, const TeTensor *stage);

/* A part of the body of `stage`, for messages. */
const char *te_print_expr(Arena *arena, const TeProgram *program, const TeTensor *stage, const TeExpr *expr);
