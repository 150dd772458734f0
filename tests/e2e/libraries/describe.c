/* Prints what two libraries in one program say about themselves. */
#include "model.h"
#include "other.h"

#include <stdio.h>

static void print_tensor(const char *role, const tuned_tensor_info *tensor) {
    printf("%s %s: type %d, %zu bytes,", role, tensor->name, tensor->type, tensor->bytes);
    for (int d = 0; d < tensor->rank; d++)
        printf(" %lld", (long long)tensor->shape[d]);
    printf("\n");
}

int main(void) {
    model_session *model = model_create(0);
    other_session *other = other_create(0);
    if (!model_supported() || !other_supported() || !model || !other)
        return 1;
    for (int i = 0; i < model_input_count(); i++)
        print_tensor("model input", model_input(model, i));
    for (int i = 0; i < model_output_count(); i++)
        print_tensor("model output", model_output(model, i));
    for (int i = 0; i < other_input_count(); i++)
        print_tensor("other input", other_input(other, i));
    printf("variants: %d\n", model_variant_count());
    printf("selects 0: %d\n", model_select_variant(model, 0) == 0);
    printf("selects 1: %d\n", model_select_variant(model, 1) == 0);
    printf("has an input past the last: %d\n", model_input(model, model_input_count()) != NULL);
    model_destroy(model);
    other_destroy(other);
    return 0;
}
