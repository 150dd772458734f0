/* From a graph to tasks. Each pass expects a swept graph. */
#pragma once

#include "graph/graph.h"
#include "graph/model.h"

/* Runs the passes below in order, which uses the graph up. */
MUST_USE tn_status graph_to_model(Graph *graph, Model **model, Error *err);

/* The same with no pass that regroups arithmetic or changes the layout: a call for each stage. */
MUST_USE tn_status graph_to_plain_model(Graph *graph, Model **model, Error *err);

/* Runs the passes up to the one with this name, for graph_print. */
MUST_USE tn_status graph_run_through(Graph *graph, const char *pass, Error *err);

/* A line for each node. The caller frees the text. */
char *graph_print(const Graph *graph);

/* Computes equal nodes once. Constants are equal only to themselves, so no weight's value matters. */
void graph_merge_common(Graph *graph);

/* Drops the terms of an attention's softmax that would give subnormal weights. */
void graph_avoid_underflow(Graph *graph);

/* Lets copies, reshapes, concatenations and maxima work on the integers of a quantised tensor. */
void graph_keep_bytes(Graph *graph);

/* Makes a contraction of dequantised values one of integers, with its scales and zero points after it. */
void graph_sum_integers(Graph *graph);

/* Moves dequantising into its readers, and a quantiser's scale into the constants before it. */
void graph_requantise(Graph *graph);

/* Turns a constant divisor into a factor, and moves constant factors and terms into the weights and the bias
 * of a neighbouring contraction. */
void graph_fold_scales(Graph *graph);

/* Chooses each value's order in memory and rewrites every index to match. Afterwards all nodes are row-major,
 * and stages have no dimensions of 1. */
void graph_apply_layout(Graph *graph);

/* Lets a reduction compute its result in the order of the transpose that is its only reader. */
void graph_absorb_transposes(Graph *graph);

/* Makes one contraction of those that read the same data in the same way, and slices of their results. */
void graph_join_siblings(Graph *graph);

/* Lets the readers of a slice read its source. */
void graph_inline_slices(Graph *graph);

/* Rounds the operands of contractions to bf16, if the graph asks for that. */
void graph_narrow_contractions(Graph *graph);

/* Gives each output memory of its own, and each window its own padding. */
void graph_unshare(Graph *graph);

/* Gives the pieces of concatenations their `home`, where that saves a copy. */
void graph_assemble(Graph *graph);

/* Sets each stage's `group`, by the graph's patterns and then by general rules. */
void graph_fuse(Graph *graph);

/* The last of those rules: joins groups that pass a large tensor, and do little with each element. */
void graph_merge_groups(Graph *graph);

/* Makes a call of each group, and a task of each distinct program. */
MUST_USE tn_status graph_extract_tasks(Graph *graph, Model **model, Error *err);
