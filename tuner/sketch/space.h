/* A task's search space: the programs that compute the task, and random schedules of them. rules.h has the
 * rules that draw those schedules. Private to tuner/. */
#pragma once

#include "costmodel/feature_vector.h"
#include "schedule/loops/loop_tree.h"
#include "schedule/target/target.h"
#include "te/symbols.h"
#include "tuner/rewrites/rewrite.h"

enum { SPACE_MAX_DIRECT_PROGRAMS = 8 }; /* those without Winograd's method */
enum { SPACE_MAX_FAST_PRODUCTS = 3 };
/* The last place is for the variant that a sibling task uses. */
enum { SPACE_MAX_PROGRAMS = SPACE_MAX_DIRECT_PROGRAMS + MAX_WINOGRAD_VARIANTS + SPACE_MAX_FAST_PRODUCTS + 1 };

typedef struct {
    Target target;
    int threads;
    GRand *random;
    const TeProgram *task;
    TeSymbols symbols;                             /* the task's */
    const TeProgram *programs[SPACE_MAX_PROGRAMS]; /* the task, and its rewrites */
    const char *texts[SPACE_MAX_PROGRAMS];         /* by program: its text, if it is a rewrite */
    WinogradVariant variants[SPACE_MAX_PROGRAMS];  /* by program: zeros for a direct one */
    const TeProgram *winograd_source;              /* the program that Winograd's method is applied to */
    int program_count;
    int fast_product_count; /* the last programs, which only a measurement may choose */
    bool ignores_pretraining;
    bool serves_own_sizes; /* its schedules go to the choice by size, and need not suit all others */
    /* The most scratch memory that a schedule may need; see memory_limit.c. 0 if there is no limit. */
    double max_scratch_bytes;
} Space;

/* The space lives in `arena`, and borrows `task` and `random`. */
Space *space_new(Arena *arena, const TeProgram *task, const Target *target, int threads, GRand *random);

/* The same without Winograd's method. */
Space *space_new_direct(Arena *arena, const TeProgram *task, const Target *target, int threads,
                        GRand *random);

/* The number of the program of that variant, which is added if need be; -1 if it cannot be. */
int space_add_winograd(Space *space, Arena *arena, WinogradVariant variant);

/* Completes a space whose schedules will be measured. Whether a fast product pays differs between processors
 * that share a target, so no default uses one. */
void space_add_fast_products(Space *space, Arena *arena);

/* memory_limit.c: whether the loop tree's buffers are in proportion to the task's arguments, and setting the
 * space's limit on them, once it has its direct programs. */
bool space_allows_memory(const Space *space, const LoopTree *tree);
void space_limit_memory(Space *space);
/* Whether its buffers grow faster than the arguments, with sizes whose typical values are very small. */
bool loop_tree_needs_few_rows(const TeProgram *task, const LoopTree *tree);
/* Whether it is not worth measuring, whatever else the space holds. */
bool loop_tree_wastes_memory(const LoopTree *tree);

/* A schedule in the making: marked stages get a new place or new loops, and the rest are repaired to fit. */
typedef struct {
    Schedule *schedule;
    bool needs_place[TE_MAX_TENSORS], needs_loops[TE_MAX_TENSORS];
    bool is_fresh;          /* it is a new sample, so a rule may move any producer */
    const LoopTree *parent; /* that it is a mutation of, or null; it must outlive the draft's loop tree */
} Draft;

/* Completes the draft's schedule in place. Null if it turns out illegal. */
LoopTree *space_complete(const Space *space, Arena *arena, Draft *draft);

/* A sketch of one of the programs, with random annotations. Null if it turns out illegal. */
LoopTree *space_sample(const Space *space, Arena *arena, int number);

/* Which of the programs it is. One that the rules no longer offer counts as the first. */
int space_program_number(const Space *space, const TeProgram *program);

/* Reads a record. Null if it does not parse. */
Schedule *space_parse(const Space *space, Arena *arena, const char *text);

/* Extracts the cost model's features from a loop tree. */
void space_describe(const Space *space, LoopTree *tree, Features *features);

/* Random choices. The first gives a number from 0 to before `count`. */
int space_pick(const Space *space, int count);
bool space_chance(const Space *space, double probability);
int space_pick_weighted(const Space *space, const double weights[], int count);
/* A tile size from 1 to `most` for an axis of `extent`, mostly one that leaves a small tail or none. */
int64_t space_pick_size(const Space *space, int64_t extent, int64_t most);
