/* A model compiled by tuned. Link with -lm -pthread.
 *
 *   target: llvm-avx2
 *   threads: 2
 *
 *   variant 0
 *   input 0: "x", f32[2, 24]
 *   input 1: "ids", i64[2]
 *   output 0: "y", f32[2, 40]
 *
 *   variant 1
 *   input 0: "x", f32[5, 24]
 *   input 1: "ids", i64[5]
 *   output 0: "y", f32[5, 40] */
#ifndef TUNED_LIBRARY_model_H
#define TUNED_LIBRARY_model_H

/* Every generated header holds this definition. */
#ifndef TUNED_TENSOR_INFO_DEFINED
#define TUNED_TENSOR_INFO_DEFINED

#include <stddef.h>
#include <stdint.h>

typedef struct tuned_tensor_info {
    const char *name;
    int type; /* ONNX's TensorProto.DataType: 1 is f32, 7 is i64 */
    int rank;
    const int64_t *shape;
    size_t bytes;
} tuned_tensor_info;

#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Working memory and threads. A session serves one caller at a time; several sessions may run at once. */
typedef struct model_session model_session;

/* Whether this processor can run the model. */
int model_supported(void);

/* Any thread count works. 0 is the one that the model was tuned for, and 1 starts no thread. NULL if the
 * processor is not supported, or if memory or threads run out. */
model_session *model_create(int threads);
void model_destroy(model_session *);

/* Tensors are dense and row-major, in the order above, at any alignment. An output overlaps no other tensor.
 * Returns 0, or a code for model_strerror. */
int model_run(model_session *, const void *const inputs[], void *const outputs[]);
const char *model_strerror(int code);

/* A variant is one set of shapes. A session starts at 0, and may select another between runs. */
int model_variant_count(void);
int model_select_variant(model_session *, int variant);

/* A tensor has the shape of the session's variant. NULL for an index that is out of range. */
int model_input_count(void);
int model_output_count(void);
const tuned_tensor_info *model_input(const model_session *, int index);
const tuned_tensor_info *model_output(const model_session *, int index);

#ifdef __cplusplus
}
#endif

#endif
