/* The steps of plan_build, private to this folder. */
#pragma once

#include "schedule/plan.h"

/* Inlines, groups the stages into nests, and lists each nest's accesses. */
MUST_USE tn_status plan_form_nests(Plan *plan, Error *err);

/* Finds a nest's place and region. The nests that read it have their loops. */
MUST_USE tn_status plan_infer_region(Plan *plan, Nest *nest, Error *err);

/* Checks a nest's loops against its region, and gives them symbols. */
MUST_USE tn_status plan_check_loops(Plan *plan, Nest *nest, Error *err);

/* Divides a nest's sum, if it is long, once its loops are checked. */
MUST_USE tn_status plan_find_blocks(Nest *nest, Error *err);

/* Lists a nest's guards. */
void plan_find_guards(Plan *plan, Nest *nest);

/* Finds a nest's periods and its coefficient. */
void plan_find_periods(const Plan *plan, Nest *nest);

/* Sorts a nest's tiles into classes, and bounds the size of its code. */
MUST_USE tn_status plan_classify_tiles(const Plan *plan, Nest *nest, Error *err);

/* Lays out buffers, packs and partial results. */
MUST_USE tn_status plan_assign_storage(Plan *plan, Error *err);

/* Sets the info's `overwritten_by`, once storage is assigned. */
void plan_find_overwrites(Plan *plan);

/* matrix.c: for a nest that multiplies matrices, once all memory is assigned. */
MUST_USE tn_status plan_check_matrices(Plan *plan, const Nest *nest, Error *err);
