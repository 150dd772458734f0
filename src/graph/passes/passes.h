/* From an imported graph to tasks:
 *
 *     graph -> simplification -> quantisation -> folding and layout -> memory -> fusion -> tasks and calls
 *
 * The table in passes.c gives the order and its reasons. Each pass is one file in this folder, named in its
 * comment below, and expects a graph on which graph_remove_dead_nodes has just run. A contraction is a sum of
 * products, such as a convolution or a matrix product. */
#pragma once

#include "graph/graph.h"
#include "graph/model.h"

/* Runs all passes and extracts the tasks. Afterwards the graph can only be freed. */
MUST_USE tn_status graph_to_model(Graph *graph, Model **model, Error *err);
/* The same without any pass that reassociates arithmetic or changes the layout, and with one call for each
 * stage. The result is the reference that `tuned verify` evaluates. */
MUST_USE tn_status graph_to_plain_model(Graph *graph, Model **model, Error *err);
/* Runs the passes up to and including the one with this name, for graph_print. */
MUST_USE tn_status graph_run_through(Graph *graph, const char *pass, Error *err);

/* The passes. */

/* softmax_underflow.c: sets to zero the terms of an attention's softmax that would become subnormal weights.
 */
void graph_avoid_softmax_underflow(Graph *graph);
/* panel_weights.c: products and lookups read weights of 2 to 16 bits, and tied embeddings, from one narrow
 * copy. */
void graph_keep_weights_narrow(Graph *graph);
/* narrow.c: a stage of which only one row, a slice or every nth position is read computes only that. */
void graph_narrow(Graph *graph);
/* cse.c: computes equal nodes once. Two constants never count as equal, so the result does not depend on the
 * values of weights. */
void graph_eliminate_common_subexpressions(Graph *graph);
/* qdq_propagation.c: lets copies, reshapes, concatenations and max pools work on a quantised tensor's
 * integers. */
void graph_propagate_qdq(Graph *graph);
/* integer_contractions.c: turns a contraction of dequantised values into a contraction of their integers,
 * followed by the zero points and the scales. */
void graph_make_integer_contractions(Graph *graph);
/* requantise.c: inlines dequantisation into its readers, and folds a quantiser's scale into the constants
 * before it. */
void graph_requantise(Graph *graph);
/* fold_scales.c: folds batch norms and other constant factors and terms into the weights and the bias of a
 * neighbouring contraction. Turns some constant divisors into factors. */
void graph_fold_scales(Graph *graph);
/* dead_channels.c: drops the channels between two layers that weights of zero make useless. */
void graph_drop_dead_channels(Graph *graph);
/* join_layers.c: makes one layer of two that have no activation between them, where that is less work. */
void graph_join_layers(Graph *graph);
/* reorder_linear.c: moves a pointwise layer behind an average pool, or ahead of an enlargement. */
void graph_reorder_linear(Graph *graph);
/* enlarged_windows.c: a convolution of a nearest enlargement reads the source, with fewer taps. */
void graph_split_enlarged_windows(Graph *graph);
/* split_heads.c: the stages around open scores of attention keep the batch and the heads apart, so that no
 * reshape lies between them. */
void graph_split_heads(Graph *graph);
/* read_caches.c: a contraction reads a state that is written in place from its memory, and not from a
 * transposed, repeated, scaled or widened copy. */
void graph_read_caches(Graph *graph);
/* layout.c: chooses the order of each value's dimensions in memory, and rewrites every index to match.
 * Afterwards all nodes are row-major, and no stage has a dimension of length 1. */
void graph_apply_layout(Graph *graph);
/* fold_transposes.c: a reduction whose only reader is a transpose computes its result in the transposed
 * order. */
void graph_fold_transposes(Graph *graph);
/* combine_parallel.c: combines contractions that read the same data in the same way into a wider one. Each
 * old result becomes a slice of the new one. */
void graph_combine_parallel_contractions(Graph *graph);
/* inline_slices.c: the readers of a slice read its source instead. */
void graph_inline_slices(Graph *graph);
/* inline_generators.c: the readers of a range, a broadcast or a mask of open shape compute its elements. */
void graph_inline_generators(Graph *graph);
/* mixed_precision.c: rounds the operands of contractions to bf16, if the graph's `is_bf16` is set. */
void graph_apply_mixed_precision(Graph *graph);
/* nan_guards.c: the zero that replaces a NaN becomes a literal. */
void graph_inline_guard_zeros(Graph *graph);
/* masked_keys.c: the reductions of causal attention leave out the keys that the mask hides. */
void graph_skip_masked_keys(Graph *graph);
/* copy_insertion.c: gives each output memory of its own, and each sliding window a padding stage of its own.
 */
void graph_insert_copies(Graph *graph);
/* concat_in_place.c: makes the operands of a concatenation aliases of parts of it, where that saves a copy.
 */
void graph_concat_in_place(Graph *graph);
/* fuse.c: sets each stage's `group`, first by the graph's patterns and then by general rules. */
void graph_fuse(Graph *graph);
/* merge_groups.c, a step of graph_fuse: merges groups that pass a large tensor and do little work on each of
 * its elements. */
void graph_merge_groups(Graph *graph);

/* extract_tasks.c: makes a call of each group, and a task of each distinct program. */
MUST_USE tn_status graph_extract_tasks(Graph *graph, Model **model, Error *err);
