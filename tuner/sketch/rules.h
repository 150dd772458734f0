/* The sketch rules, which draw the parts of a schedule. They look only at expressions: at reuse, strides,
 * reductions and readers, and never at the name of an operator.
 *
 *     task --rewrites/--> programs --rule_fusion--> nests --rule_location, NEST_RULES--> schedule
 *
 * The same rules draw a new schedule and repair one that a mutator or a transfer has changed.
 *
 * To add a rule, write a NestRule in a new file of this folder, declare it here, and give it a row in
 * NEST_RULES (rules.c). tests/tuner/sketch_test.c has a row for what each rule must be seen to draw. */
#pragma once

#include "tuner/sketch/space.h"

/* The nest that a rule is asked about. Its consumers have their loops, and its producers do not yet. */
typedef struct {
    const Space *space; /* the target, and the only source of random choices */
    LoopTree *tree;
    const Nest *nest;     /* its parts after `indexing` are not known yet */
    Draft *draft;         /* the whole schedule */
    StageSchedule *stage; /* the nest's part of it, which the rule edits */
    /* True: draw the rule's part afresh. False: keep what the stage has, and only repair what is illegal or
     * does not suit the target. */
    bool redraw;
} RuleContext;

/* Edits the stage's loops, packs and the like, which schedule/data/schedule.h describes. Returns false to
 * discard the whole schedule. A rule that does not apply returns true.
 *
 * - Without `redraw`, it must leave alone a stage that it has drawn or repaired before.
 * - A nest with `region.in_prepare` runs once, at compile time, so nothing is gained by making it faster. */
typedef bool NestRule(const RuleContext *context);

/* dot.c: how many terms of a sum of narrow products each lane takes at once, and along which axis. */
NestRule rule_dot;
/* tiling.c: a register tile around a vector, the reduction's loops, and tiles for the caches. */
NestRule rule_tiling;
/* blocking.c: a chain of producers, computed for one block of their consumer at a time. */
NestRule rule_blocking;
/* parallel.c: how many of the outermost loops are parallel. */
NestRule rule_parallel;
/* packing.c: constants repacked at compile time, and reused operands copied at run time. */
NestRule rule_packing;

/* Two rules come before a nest has a region, and so have forms of their own. */

/* fusion.c: which stages are inlined, and which are epilogues. With a negative `changed`, it decides for
 * every stage. Otherwise it makes another choice for that tensor, if it is a stage, and keeps what else it
 * can. */
void rule_fusion(const Space *space, Arena *arena, Draft *draft, int changed);

/* location.c: whether a nest runs at the root or inside a consumer's loops, as with Halide's compute_at.
 * Picks a new place if `redraw` is set or the old one is no longer legal, and returns whether it did. */
bool rule_location(const Space *space, const LoopTree *tree, const Nest *nest, StageSchedule *stage,
                   bool redraw);

/* Parts of the rules that other rules and the mutators use too. */

bool nest_must_be_at_root(const LoopTree *tree, const Nest *nest);

/* Puts new outer loops around the nest's, and its producers inside them. False if it changed nothing. */
bool draw_blocks(const Space *space, const LoopTree *tree, const Nest *nest, Draft *draft);

/* running.c: gives a long sum that a softmax weights a loop over chunks. False if it changed nothing. */
bool draw_running_softmax(const Space *space, const LoopTree *tree, const Nest *nest, Draft *draft);

/* Makes the stage multiply matrices, or repairs the ones that it has. False if it is left as it was. */
bool draw_matrices(const Space *space, LoopTree *tree, const Nest *nest, StageSchedule *stage, bool redraw);
/* A matrix's rows and depth. */
void draw_matrix_shape(const Space *space, const Nest *nest, Dot *dot);

/* Whether one operand is packed, and at which level. */
void draw_pack(const Space *space, const LoopTree *tree, const Nest *nest, const NestAccess *access,
               StageSchedule *stage);
void draw_prefetch(const Space *space, Pack *pack);
