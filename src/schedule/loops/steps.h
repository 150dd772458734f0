/* The steps of loop_tree_build, private to this folder. Each fills the parts of a Nest that it names. */
#pragma once

#include "schedule/loops/loop_tree.h"

/* Inlines, groups the stages into nests, and gives each its `body`. */
MUST_USE tn_status loop_tree_form_nests(LoopTree *tree, const LoopTree *parent, Error *err);

/* pairs.c: the `paired_run` of a stage with this body. */
int pairs_find_run(const TeTensor *stage, const TeExpr *body);

/* The `region`. The nests that read this one must have their `counters`. */
MUST_USE tn_status loop_tree_infer_region(LoopTree *tree, Nest *nest, Error *err);

/* The `indexing`: the first its axes and guards, the second its periods and coefficient. */
void loop_tree_find_guards(LoopTree *tree, Nest *nest);
void loop_tree_find_periods(const LoopTree *tree, Nest *nest);

/* Checks a nest's loops against its region, and gives it its `counters` and its `tile`. */
MUST_USE tn_status loop_tree_check_loops(LoopTree *tree, Nest *nest, Error *err);

/* The `blocks`, if its sum is long. */
MUST_USE tn_status loop_tree_find_blocks(Nest *nest, Error *err);

/* tails.c: checks the loops over a variable axis. `growth` receives the size of the code for all of the
 * axis's tails and its full tile, over that of the full tile. */
MUST_USE tn_status loop_tree_check_tails(const Nest *nest, int axis, double *growth, Error *err);

/* The `variants`. Fails if they make too much code. */
MUST_USE tn_status loop_tree_classify_tiles(const LoopTree *tree, Nest *nest, Error *err);

/* Gives the tensors their storages, and every nest its `buffers`. */
MUST_USE tn_status loop_tree_assign_storage(LoopTree *tree, const LoopTree *parent, Error *err);

/* Sets the info's `overwritten_by`, once storage is assigned. */
void loop_tree_find_overwrites(LoopTree *tree);

/* matrix.c: for a nest that multiplies matrices, once all memory is assigned. */
MUST_USE tn_status loop_tree_check_matrices(LoopTree *tree, const Nest *nest, Error *err);

/* running.c. The first checks the loops of a sum with a running softmax. The second completes the `region` of
 * any nest, which changes only for such a softmax's maximum and total. */
MUST_USE tn_status loop_tree_check_running(const Nest *nest, Error *err);
MUST_USE tn_status loop_tree_cut_to_chunk(LoopTree *tree, Nest *nest, Error *err);

/* horizons.c; a part of forming the nests, once the stages have their bodies. */
void loop_tree_find_horizons(LoopTree *tree);
