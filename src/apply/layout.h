/* Decides where every argument of every call is: in the caller's tensors, the weights, or working memory. */
#pragma once

#include "apply/kernels.h"
#include "runtime/session.h"

/* A stretch of the weights. */
typedef struct {
    size_t offset, bytes;
    int buffer; /* the constant that it copies; or -1, and it is the prepared memory of `call` */
    int call;
    bool is_direct_part; /* of that call's kernel */
} WeightPiece;

typedef struct {
    tuned_call *calls; /* as in the model, with null kernels */
    tuned_place *places;
    size_t place_count;
    WeightPiece *pieces; /* in the order in which a run first reads them, then those that few runs read */
    int piece_count;
    size_t hot_weight_bytes; /* all but those last pieces; weights_write sets it */
    size_t weight_bytes, memory_bytes, peak_live_bytes;
} Layout;

/* `kernels` is by task; their code is not read. The layout lives in `arena`. */
Layout layout_plan(Arena *arena, const Model *model, const Kernel kernels[], int threads);

/* The length of a call's `buffers`. */
int layout_argument_count(const Model *model, const Call *call);
