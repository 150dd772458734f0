/* Captures the inner tensors of a library's run, under the names that they have in its model. */
#pragma once

#include "graph/model.h"
#include "loader/loaded_library.h"

typedef struct {
    Tensor tensor;     /* in the model's own order */
    const char *nodes; /* of the kernel that wrote it */
    bool is_rounded;   /* to bf16, though the model has it in f32 */
} Capture;

typedef struct CapturedTensors CapturedTensors;

/* Runs the library on its inputs. Its outputs are then those of a run as users make it. */
MUST_USE tn_status captures_take(LoadedLibrary *library, CapturedTensors **captures, Error *err);
void captures_free(CapturedTensors *captures);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CapturedTensors, captures_free)

/* What the library made of a buffer that `plain` computes, in the buffer's type and shape. The tensor has no
 * data if the library does not store it. */
Capture captures_find(CapturedTensors *captures, const Model *plain, const Buffer *buffer);

/* "[0, 3]", for a row-major position. */
const char *captures_position_text(Arena *arena, const Shape *shape, int64_t position);
