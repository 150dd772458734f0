#include "te/weights.h"
#include "tests/support/suite.h"

#include <math.h>

enum { FILTERS = 4, TAPS = 3, CHANNELS = 16, LENGTH = TAPS * CHANNELS };

typedef enum { TRAINED, COUNT, EIGHTHS, BOX, BLUR, EDGE, CAUSAL, DECAYED, FAINT_COUNT, INFINITE } Change;

static const struct {
    Change change; /* to one filter among trained ones */
    bool are_exact, suit_winograd;
} LAYERS[] = {{TRAINED, false, true},  {COUNT, true, false},   {EIGHTHS, true, false},
              {BOX, true, false},      {BLUR, false, false},   {EDGE, false, false},
              {CAUSAL, false, false},  {DECAYED, false, true}, {FAINT_COUNT, true, false},
              {INFINITE, false, false}};

static float changed(Change change, const float filter[], int i) {
    switch (change) {
    case COUNT: return (float)(i % 3);
    case EIGHTHS: return roundf(filter[i] * 8) / 8;
    case BOX: return i % 2 ? 1.0F / LENGTH : -1.0F / LENGTH;
    case BLUR: return fabsf(filter[i]);
    case EDGE: return i % 2 ? -filter[i - 1] : filter[i];
    case CAUSAL: return i < 2 * CHANNELS ? filter[i] : 0;
    case DECAYED: return i == 5 ? 3e-9F : 0;
    case FAINT_COUNT: return i < 3 ? 0x1p-30F : 0;
    case INFINITE: return i == 5 ? INFINITY : filter[i];
    default: return filter[i];
    }
}

START_TEST(one_designed_filter_marks_its_layer) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    float values[FILTERS][LENGTH];
    for (int f = 0; f < FILTERS; f++)
        for (int i = 0; i < LENGTH; i++)
            values[f][i] = (float)g_rand_double_range(random, -1, 1);
    for (int i = 0; i < LENGTH; i++)
        values[2][i] = changed(LAYERS[_i].change, values[2], i);

    Weights weights = {
        DTYPE_F32, {3, {FILTERS, TAPS, CHANNELS}}, values, .summed_dimensions = 6, .tap_dimensions = 2};
    WeightTraits traits = weights_classify(&weights);
    ck_assert_int_eq(traits.are_exact, LAYERS[_i].are_exact);
    ck_assert_int_eq(weights_suit_winograd(traits), LAYERS[_i].suit_winograd);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, one_designed_filter_marks_its_layer, 0, G_N_ELEMENTS(LAYERS));
}
