#include "measure/bundle/probes.h"

#include "measure/bundle/hard_data.h"

static const HardKind DRAWS[MAX_HARD_DRAWS] = {HARD_MIXED, HARD_NONFINITE, HARD_OFFSET};

int probes_count_draws(const Bundle *bundle) {
    int draws = 0;
    for (const BundleBuffer *buffer = bundle->buffers; buffer < bundle->buffers + bundle->buffer_count;
         buffer++)
        for (int p = 0; p < buffer->probe_count; p++)
            draws = MAX(draws, buffer->probes[p].draw + 1);
    return draws;
}

/* Integers are drawn from all of their range already. */
void probes_fill_input(const Bundle *bundle, const BundleBuffer *input, int draw, void *data) {
    values_fill(&input->fill, input->type, data, input->elements);
    HardData hard = {.kind = DRAWS[draw], .seed = input->fill.seed, .rarity = bundle->rarity};
    if (dtype_info(input->type)->is_float)
        hard_data_apply(&hard, input->type, data, input->elements);
}

tn_status probes_check(const BundleBuffer *output, int argument, int draw, const void *data, Error *err) {
    for (const ElementProbe *probe = output->probes; probe < output->probes + output->probe_count; probe++) {
        Scalar value = dtype_load(output->type, data, probe->place);
        if (probe->draw != draw || interval_holds(output->type, probe->allowed, value))
            continue;
        g_autoptr(Arena) arena = arena_new();
        return error_set(err, "on %s, element %" G_GINT64_FORMAT " of argument %d is %.9g, and should be %s",
                         hard_data_name(DRAWS[draw]), probe->place, argument,
                         dtype_to_double(output->type, value),
                         interval_text(arena, output->type, probe->allowed));
    }
    return TN_OK;
}
