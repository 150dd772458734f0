/* ONNX Runtime, the host of this plugin.
 *
 *     plugin.c          what the host calls
 *     host_graph.c      the host's graph, as ONNX messages
 *     partition.c       which nodes we take, in which parts; obstacles.c asks `tuned info`
 *     dense_layers.c    undoes a rewrite of the host's
 *     part_file.c       a part as an ONNX file
 *     compiled_part.c   its library, from `tuned-cache`, and the runs of that
 *     host_session.c    the host's own kernels, for a run that the library refuses */
#pragma once

#include "base/arena.h"

#include <onnxruntime_c_api.h>

/* Set once, when the host loads the plugin. */
extern const OrtApi *ort;

/* Takes over the status of a call of the host's. */
MUST_USE tn_status host_check(OrtStatus *status, Error *err);
#define TRY_HOST(call) TRY(host_check(call, err))

/* The opposite, for a result that goes to the host. */
OrtStatus *host_status(tn_status status, const Error *err);

void host_log(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) PRINTF_LIKE(3);

/* A tensor's element type and shape. The shape lives in `arena`. */
typedef struct {
    ONNXTensorElementDataType type;
    size_t rank;
    int64_t *dims;
} HostShape;

MUST_USE tn_status host_read_shape(Arena *arena, const OrtTensorTypeAndShapeInfo *info, HostShape *shape,
                                   Error *err);

typedef struct {
    HostShape shape;
    const void *data; /* borrowed */
    size_t bytes;
} HostTensor;

/* Fails for strings. */
MUST_USE tn_status host_read_tensor(Arena *arena, const OrtValue *value, HostTensor *tensor, Error *err);

/* Makes an output of a run. `*data` is its memory. */
MUST_USE tn_status host_make_output(OrtKernelContext *context, size_t index, const int64_t dims[],
                                    size_t rank, void **data, Error *err);
