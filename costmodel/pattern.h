/* How an access moves through memory as each axis of its nest advances: an approximation, for costs only. */
#pragma once

#include "schedule/loops/loop_tree.h"

typedef struct {
    double extent, stride; /* in the tensor's storage, in elements */
    uint32_t axes;
    float steps[TE_MAX_AXES]; /* how far the index moves for one step of an axis */
} IndexPattern;

typedef struct {
    int tensor, rank, element_bytes;
    uint32_t axes;
    uint32_t leaping_axes; /* along which it leaps at the end of each period */
    bool is_in_place;
    IndexPattern *dims; /* in the loop tree's arena */
} AccessPattern;

/* Regions that are not known yet count as whole tensors. */
void pattern_of_load(LoopTree *tree, const Nest *nest, const TeExpr *load, AccessPattern *pattern);
void pattern_of_store(const LoopTree *tree, const Nest *nest, int member, AccessPattern *pattern);

/* In elements. Fractional where several steps share an element. */
double pattern_stride(const AccessPattern *pattern, int axis);

/* The same from lane to lane of the nest's vector. A constant that is read in place may be in panels, within
 * one of which the whole vector lies. */
double pattern_lane_stride(const AccessPattern *pattern, const Nest *nest);

typedef struct {
    double bytes;    /* in whole cache lines */
    double run;      /* the bytes that lie together */
    double occupied; /* of a first-level cache, where rows a large power of two apart share their sets */
} Footprint;

/* What is touched while each axis takes `counts[axis]` consecutive values. */
Footprint pattern_footprint(const AccessPattern *pattern, const double counts[]);
