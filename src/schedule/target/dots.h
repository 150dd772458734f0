/* Dot products: a lane adds the products of several narrow terms to its sum in one instruction. */
#pragma once

#include "te/integer_range.h"

/* What a lane holds of each factor. */
enum { DOT_WORD_BYTES = 4, DOT_SQUARE_TERMS = 8 };
/* No instruction takes a shorter vector. */
enum { DOT_MIN_LANES = 4 };
/* A matrix register holds up to MATRIX_SIDE rows, of as many words. The sums leave one for each factor. */
enum { MATRIX_SIDE = 16, MATRIX_REGISTERS = 8, MATRIX_MAX_SUMS = MATRIX_REGISTERS - 2 };

typedef enum {
    DOT_VPDPBUSD,
    DOT_VPDPWSSD,
    DOT_VPMADDWD,
    DOT_VDPBF16PS,
    DOT_SDOT,
    DOT_UDOT,
    DOT_USDOT,
    DOT_BFDOT,
    DOT_SMMLA, /* in each four lanes, two rows by two columns of eight terms */
    DOT_FIRST_MATRIX,
    DOT_TDPBUSD = DOT_FIRST_MATRIX,
    DOT_TDPBSSD,
    DOT_TDPBSUD,
    DOT_TDPBUUD,
    DOT_TDPBF16PS,
    DOT_KIND_COUNT
} DotKind;

enum { DOT_MAX_FORMS = 2 };

/* None of them saturates. */
typedef struct {
    const char *name;
    DType factors[2];
    int usual_cost; /* in multiply-adds of f32 vectors; of a matrix instruction, for each row */
    struct DotForm {
        const char *features; /* comma-separated; null for no form */
        int bytes;            /* of the widest vector */
    } forms[DOT_MAX_FORMS];   /* the widest first */
    const char *slow_with;    /* a feature of the processors that do better without it, or null */
} DotInfo;

const DotInfo *dot_info(DotKind kind);

/* What a target has of one instruction. */
typedef struct {
    int cost;
    int bytes; /* 0 if it lacks it */
} DotRow;

typedef struct {
    DType types[2];
    IntegerRange ranges[2];
} DotFactors;

typedef struct {
    DotKind kind;
    int cost;
    bool swaps; /* the second factor is its first operand */
    /* Above 0 if vpmaddubsw makes the products, and vpmaddwd only adds them up: how many of its results an
     * i16 can hold. */
    int paired_steps;
} DotChoice;

/* Factors of which nothing more is known. */
DotFactors dot_of_types(DType first, DType second);

/* Whether vpmaddubsw takes these bytes without saturating, on a target that has it. */
bool dot_can_pair(DotFactors factors, DotChoice *choice);

/* The cheapest vector instruction that takes `size` terms of these types, widened if need be. */
bool dot_choose(const DotRow rows[DOT_KIND_COUNT], DotFactors factors, int size, DotChoice *choice);

/* The instruction that multiplies rows of the first type by columns of the second, or DOT_KIND_COUNT. */
DotKind dot_find_matrix(const DotRow rows[DOT_KIND_COUNT], const DType types[2]);

/* The most terms, of 4, 2 and 1, that some instruction takes; 0 if there is none. */
int dot_widest_size(const DotRow rows[DOT_KIND_COUNT], DotFactors factors);

/* Whether the stage, with this body, sums products of two widened values: integers of 8 or 16 bits in i32, or
 * bf16 in f32. If so, `factors` receives them as they are before they are widened. */
bool dot_find_factors(const TeTensor *stage, const TeExpr *body, const TeExpr *factors[2]);

/* The same for the product of a scaled sum, whose factors must be bytes. */
bool dot_find_bytes(const TeExpr *product, const TeExpr *factors[2]);

/* How the integers of a block of a scaled sum are added up. */
typedef struct {
    DotFactors whole, factors; /* as they are, and as an instruction gets them */
    int paired_steps;          /* as in a DotChoice */
    int digits; /* 2 if the factor on `split_side` is taken a nibble at a time, and otherwise 1 */
    int split_side;
    bool takes_squares; /* two points and two steps at once, with DOT_SMMLA */
} BlockMethod;

BlockMethod dot_block_method(const DotRow rows[DOT_KIND_COUNT], DotFactors factors);

/* What is known of the values of two such factors. */
DotFactors dot_describe(const TeProgram *program, const TeExpr *const factors[2]);

/* The type that holds `size` elements side by side. */
DType dot_word_type(DType element, int size);
