/* The steps of loop_tree_build, private to this folder. */
#pragma once

#include "schedule/loops/loop_tree.h"

/* Inlines, groups the stages into nests, and lists each nest's accesses. */
MUST_USE tn_status loop_tree_form_nests(LoopTree *tree, Error *err);

/* Finds a nest's place and region. The nests that read it have their loops. */
MUST_USE tn_status loop_tree_infer_region(LoopTree *tree, Nest *nest, Error *err);

/* Checks a nest's loops against its region, and gives them symbols. */
MUST_USE tn_status loop_tree_check_loops(LoopTree *tree, Nest *nest, Error *err);

/* Divides a nest's sum, if it is long, once its loops are checked. */
MUST_USE tn_status loop_tree_find_blocks(Nest *nest, Error *err);

/* Lists a nest's guards. */
void loop_tree_find_guards(LoopTree *tree, Nest *nest);

/* Finds a nest's periods and its coefficient. */
void loop_tree_find_periods(const LoopTree *tree, Nest *nest);

/* Sorts a nest's tiles into classes, and bounds the size of its code. */
MUST_USE tn_status loop_tree_classify_tiles(const LoopTree *tree, Nest *nest, Error *err);

/* Lays out buffers, packs and partial results. */
MUST_USE tn_status loop_tree_assign_storage(LoopTree *tree, Error *err);

/* Sets the info's `overwritten_by`, once storage is assigned. */
void loop_tree_find_overwrites(LoopTree *tree);

/* matrix.c: for a nest that multiplies matrices, once all memory is assigned. */
MUST_USE tn_status loop_tree_check_matrices(LoopTree *tree, const Nest *nest, Error *err);
