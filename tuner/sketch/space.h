/* A task's search space, and the rules that draw schedules from it. The rules look at expressions only: at
 * reuse, strides, reductions and readers. Private to this folder. */
#pragma once

#include "costmodel/feature_vector.h"
#include "schedule/loops/loop_tree.h"
#include "schedule/target/target.h"
#include "tuner/rewrites/rewrite.h"

enum { SPACE_MAX_PROGRAMS = 5 + MAX_FAST_FILTERS };

typedef struct {
    Target target;
    int threads;
    GRand *random;
    const TeProgram *task;
    const TeProgram *programs[SPACE_MAX_PROGRAMS]; /* the task as the rewrite rules offer it */
    const char *texts[SPACE_MAX_PROGRAMS];         /* of those that are rewrites */
    FastFilter filters[SPACE_MAX_PROGRAMS];        /* that made them */
    const TeProgram *unfiltered;                   /* that the filters are made from */
    int program_count;
    bool ignores_pretraining;
} Space;

/* The space lives in `arena`, and borrows `task` and `random`. */
Space *space_new(Arena *arena, const TeProgram *task, const Target *target, int threads, GRand *random);

/* The same without Winograd's method. */
Space *space_new_direct(Arena *arena, const TeProgram *task, const Target *target, int threads,
                        GRand *random);

/* The number of the program with that filter, which is added if need be; -1 if it cannot be. */
int space_offer_filter(Space *space, Arena *arena, FastFilter filter);

/* A schedule in the making: marked stages get a new place or new loops, and the rest are repaired to fit. */
typedef struct {
    Schedule *schedule;
    bool needs_place[TE_MAX_TENSORS], needs_loops[TE_MAX_TENSORS];
    bool is_fresh; /* no stage has a place worth keeping */
} Draft;

/* Completes the draft's schedule in place. Null if it turns out illegal. */
LoopTree *space_complete(const Space *space, Arena *arena, Draft *draft);

/* A sketch of one of the programs, with random annotations. Null if it turns out illegal. */
LoopTree *space_sample(const Space *space, Arena *arena, int number);

/* Which of the programs it is. One that the rules no longer offer counts as the first. */
int space_program_number(const Space *space, const TeProgram *program);

/* Reads a record. Null if it does not parse. */
Schedule *space_parse(const Space *space, Arena *arena, const char *text);

/* What the cost model is to know of a loop tree. */
void space_describe(const Space *space, LoopTree *tree, Features *features);

/* From 0 to before `count`. */
int space_pick(const Space *space, int count);
bool space_chance(const Space *space, double probability);
int space_pick_weighted(const Space *space, const double weights[], int count);
/* A tile size from 1 to `most` for an axis of `extent`, mostly one that leaves a small tail or none. */
int64_t space_pick_size(const Space *space, int64_t extent, int64_t most);

/* rule_fusion.c: inlining, and consumers fused into a tile's store. */

/* Decides for every stage, or if `changed` is not negative, decides otherwise for that stage, if it is one,
 * and keeps what it can. */
void rule_fusion(const Space *space, Arena *arena, Draft *draft, int changed);

/* rule_location.c: a producer computed at its consumer's tile. */

/* Picks a new place if `anew` is set or the old one is no longer legal. Returns whether it did. */
bool rule_location(const Space *space, const LoopTree *tree, const Nest *nest, StageSchedule *stage,
                   bool anew);

bool nest_must_be_at_root(const LoopTree *tree, const Nest *nest);

/* rule_blocking.c: a chain of producers computed for one block of their consumer at a time. */

/* Puts new outer loops around the nest's, and its producers inside them. False if it changed nothing. */
bool rule_blocking(const Space *space, const LoopTree *tree, const Nest *nest, Draft *draft);

/* rule_dot.c and rule_matrix.c: several terms of a sum in each lane. */

/* Picks again if `anew` is set, or if what the stage has does not suit its factors or the target. */
void rule_dot(const Space *space, LoopTree *tree, const Nest *nest, StageSchedule *stage, bool anew);
/* The same for matrices. False, with nothing changed, leaves the choice to rule_dot. */
bool rule_matrix(const Space *space, LoopTree *tree, const Nest *nest, StageSchedule *stage, bool anew);
/* Draws the rows and the depth. */
void rule_matrix_shape(const Space *space, const Nest *nest, Dot *dot);

/* rule_tiling.c: a register tile around a vector, the reduction's loops, and tiles for the caches. */

void rule_tiling(const Space *space, LoopTree *tree, const Nest *nest, StageSchedule *stage);
/* Keeps the parallel loops legal; if `anew` is set, picks how many there are. */
void rule_parallel(const Space *space, const Nest *nest, StageSchedule *stage, bool anew);

/* rule_packing.c: constants repacked at compile time, and reused operands copied at run time. */

/* Drops packs that are no longer legal; if `anew` is set, picks them all again. */
void rule_packing(const Space *space, const LoopTree *tree, const Nest *nest, StageSchedule *stage,
                  bool anew);
/* Picks again for one operand. */
void rule_pack_operand(const Space *space, const LoopTree *tree, const Nest *nest, const Access *access,
                       StageSchedule *stage);
void rule_prefetch(const Space *space, Pack *pack);
