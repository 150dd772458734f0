/* Stands in for the driver of an accelerator that does a convolution, a ReLU and a 2x2 max pool in one go.
 *
 *     apply-best model.onnx -o model.so --call conv2d_bias_relu_maxpool2d=driver_run --link driver.c
 */
#include "model.h"

#include <math.h>
#include <string.h>

tuned_user_function driver_run;

enum { UNSUPPORTED = 1, FLOAT = 1 };

/* Item `index` of an attribute of integers. */
static int64_t item(const tuned_node *node, const char *name, int index, int64_t otherwise) {
    for (int a = 0; a < node->attribute_count; a++)
        if (strcmp(node->attributes[a].name, name) == 0)
            return node->attributes[a].ints && index < node->attributes[a].count
                       ? node->attributes[a].ints[index]
                       : -1;
    return otherwise;
}

/* A device does only some forms, and the others must fail. An `auto_pad` is a text, and so reads as -1. */
static int is_supported(const tuned_node *conv, const tuned_node *pool) {
    int fits = conv->inputs[0].type == FLOAT && item(conv, "group", 0, 1) == 1 &&
               item(conv, "auto_pad", 0, 0) == 0 && item(pool, "auto_pad", 0, 0) == 0 &&
               item(pool, "ceil_mode", 0, 0) == 0 && pool->output_count == 1;
    for (int d = 0; d < 2; d++)
        fits &= item(conv, "strides", d, 1) == 1 && item(conv, "dilations", d, 1) == 1 &&
                item(pool, "kernel_shape", d, 1) == 2 && item(pool, "strides", d, 1) == 2 &&
                item(pool, "dilations", d, 1) == 1 && item(pool, "pads", d, 0) == 0 &&
                item(pool, "pads", d + 2, 0) == 0;
    return fits;
}

static float convolve(const tuned_node *conv, int64_t image, int64_t filter, int64_t row, int64_t column) {
    const tuned_tensor *x = &conv->inputs[0], *w = &conv->inputs[1];
    const float *pixels = x->data, *weights = w->data,
                *bias = conv->input_count > 2 ? conv->inputs[2].data : NULL;
    int64_t top = row - item(conv, "pads", 0, 0), left = column - item(conv, "pads", 1, 0);

    float sum = bias ? bias[filter] : 0;
    weights += filter * w->shape[1] * w->shape[2] * w->shape[3];
    for (int64_t c = 0; c < w->shape[1]; c++)
        for (int64_t i = top; i < top + w->shape[2]; i++)
            for (int64_t j = left; j < left + w->shape[3]; j++, weights++)
                if (i >= 0 && i < x->shape[2] && j >= 0 && j < x->shape[3])
                    sum += *weights * pixels[((image * x->shape[1] + c) * x->shape[2] + i) * x->shape[3] + j];
    return sum;
}

int driver_run(const tuned_node nodes[], int count) {
    const tuned_node *conv = &nodes[0], *pool = &nodes[count - 1];
    if (count != 3 || !is_supported(conv, pool))
        return UNSUPPORTED;

    const int64_t *shape = pool->outputs[0].shape;
    float *result = pool->outputs[0].data;
    for (int64_t plane = 0; plane < shape[0] * shape[1]; plane++) {
        for (int64_t place = 0; place < shape[2] * shape[3]; place++, result++) {
            *result = 0;
            for (int corner = 0; corner < 4; corner++) {
                float value = convolve(conv, plane / shape[1], plane % shape[1],
                                       place / shape[3] * 2 + corner / 2, place % shape[3] * 2 + corner % 2);
                *result = value > *result || isnan(value) ? value : *result;
            }
        }
    }
    return 0;
}
