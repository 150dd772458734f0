/* What a function of the user's gets. The header of a library that calls one holds these definitions. */
#ifndef TUNED_USER_CALL_DEFINED
#define TUNED_USER_CALL_DEFINED

#include <stdint.h>

/* Dense and row-major, in ONNX's order of dimensions, at any alignment. */
typedef struct tuned_tensor {
    const char *name; /* "" if the node omits it */
    int type;         /* ONNX's TensorProto.DataType: 1 is f32, 7 is i64 */
    int rank;
    const int64_t *shape;
    void *data;      /* null if it is omitted, or only passes from one node of the call to another */
    int is_constant; /* its address and its values are then the same in every call */
} tuned_tensor;

/* One of `ints`, `floats` and `text` is not null. */
typedef struct tuned_attribute {
    const char *name;
    int count; /* of ints or floats; 1 for a single number */
    const int64_t *ints;
    const float *floats;
    const char *text;
} tuned_attribute;

typedef struct tuned_node {
    const char *name, *domain, *op_type;
    int input_count, output_count, attribute_count;
    const tuned_tensor *inputs, *outputs;
    const tuned_attribute *attributes; /* only those that the model states */
} tuned_node;

/* Computes the outputs of the last node, and returns 0; any other result fails the run. It is called on the
 * thread that called the library, while the session's others wait. Several sessions may call it at once. */
typedef int tuned_user_function(const tuned_node nodes[], int count);

#endif
