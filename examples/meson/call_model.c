/* Calls a generated library whose inputs and outputs are f32: fills the inputs with a ramp, runs the model,
 * and prints the first values of each output. Each open size is 32.
 *
 *     apply-best MODEL -o model.a
 *     cc -I. examples/meson/call_model.c model.a -lm -pthread -o call_model */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { RAMP_STEPS = 17, SHOWN_VALUES = 8, OPEN_SIZE = 32, MAX_RANK = 12 };

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

static int set_shapes(model_session *session) {
    int count = model_input_count();
    int64_t(*sizes)[MAX_RANK] = allocate(count * sizeof *sizes);
    const int64_t **shapes = allocate(count * sizeof *shapes);
    for (int i = 0; i < count; i++) {
        const tuned_tensor_info *input = model_input(session, i);
        for (int d = 0; d < input->rank; d++)
            sizes[i][d] = input->shape[d] < 0 ? OPEN_SIZE : input->shape[d];
        shapes[i] = sizes[i];
    }

    int code = model_set_shapes(session, shapes);
    free(sizes);
    free(shapes);
    return code;
}

static float *make_ramp(const tuned_tensor_info *input) {
    float *values = allocate(input->bytes);
    for (size_t i = 0; i < input->bytes / sizeof *values; i++)
        values[i] = (float)(i % RAMP_STEPS) / RAMP_STEPS;
    return values;
}

static void show(const tuned_tensor_info *output, const float *values) {
    printf("%s:", output->name);
    for (size_t i = 0; i < output->bytes / sizeof *values && i < SHOWN_VALUES; i++)
        printf(" %g", values[i]);
    printf("\n");
}

int main(void) {
    model_session *session = model_supported() ? model_create(0) : NULL;
    if (!session) {
        (void)fputs("this machine cannot run the model\n", stderr);
        return 1;
    }
    int code = set_shapes(session);
    if (code) {
        (void)fprintf(stderr, "%s\n", model_strerror(code));
        model_destroy(session);
        return 1;
    }

    int input_count = model_input_count(), output_count = model_output_count();
    void **inputs = allocate(input_count * sizeof *inputs);
    void **outputs = allocate(output_count * sizeof *outputs);
    for (int i = 0; i < input_count; i++)
        inputs[i] = make_ramp(model_input(session, i));
    for (int i = 0; i < output_count; i++)
        outputs[i] = allocate(model_output(session, i)->bytes);

    code = model_run(session, (const void *const *)inputs, outputs);
    if (code)
        (void)fprintf(stderr, "%s\n", model_strerror(code));
    for (int i = 0; i < output_count && !code; i++)
        show(model_output(session, i), outputs[i]);

    for (int i = 0; i < input_count; i++)
        free(inputs[i]);
    for (int i = 0; i < output_count; i++)
        free(outputs[i]);
    free(inputs);
    free(outputs);
    model_destroy(session);
    return code != 0;
}
