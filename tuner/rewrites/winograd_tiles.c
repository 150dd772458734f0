/* Which tiles are worth searching. A larger tile saves more products, and costs more in transforms, in bytes
 * of weights and in rounding. Processors differ severalfold in how long they take to read a weight, so the
 * best tile is chosen at each of a few such rates. */
#include "base/integer.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/toom_cook.h"

#include <math.h>

/* In a window of fewer values, all are often small by chance. The kernel's test of its data would then fail,
 * and the direct method would run instead. */
enum { MIN_WINDOW_VALUES = 24 };
enum { LARGEST_TILE = 7, TILE_PAIRS = LARGEST_TILE * LARGEST_TILE };
/* Costs are in vector multiply-adds: of reading one vector of weights from memory, on each processor... */
static const double WEIGHT_READING_COSTS[MAX_WINOGRAD_VARIANTS] = {10, 28, 6, 3};
/* ...and of one vector that a pass of a transform makes, with its share of loads and stores. */
#define PASS_COST 4.0
#define EXPOSED_SHARE 0.3 /* of the shorter of computing and reading */
#define MIN_SAVING 0.08
/* A few microseconds. Less is not worth the search's time, or the larger weights. */
#define MIN_SAVED_COST 2e4
#define NEAR_RATIO 1.2
/* A sum of N terms is off by about sqrt(N) roundings. A transform may bring that to 1e-5 of a typical output,
 * or double it. On pictures of open size it may only double it: the larger tiles gain nothing over a range of
 * sizes, and their errors add up through a deep network. */
#define TOLERATED_ROUNDINGS 170.0
#define TOLERATED_GROWTH 2.0

typedef struct {
    const TeProgram *program;
    int tiles[CONVOLUTION_MAX_WINDOWS];
    double work, weight_vectors;
} Option;

/* The extents that are left of `load`'s tensor without the windows, in vectors along its last dimension. */
static double channel_vectors(const TeProgram *program, const ConvolutionStage *convolution,
                              const TeExpr *load, int lanes) {
    Shape typical = sym_shape_typical(&program->tensors[load->index].shape), *shape = &typical;
    double count = 1;
    for (int d = 0; d < shape->rank; d++) {
        bool is_window = false;
        for (int s = 0; s < convolution->window_count; s++)
            is_window |= load->args[d]->axes >> convolution->windows[s].tap_axis & 1;
        if (!is_window)
            count *= (double)(d == shape->rank - 1 ? ceil_div(shape->dims[d], lanes) : shape->dims[d]);
    }
    return count;
}

/* False if there is no such transform, or it is too inexact. */
static bool price(const ConvolutionStage *convolution, int lanes, Option *option) {
    double terms = te_reduction_length(convolution->stage);
    double results = sym_shape_typical_elements(&convolution->stage->shape) / lanes, products = 1, taps = 1;
    double data = channel_vectors(option->program, convolution, convolution->data, lanes), growth = 1;
    double points = 1, outputs = 1, passes = 0;
    option->weight_vectors = channel_vectors(option->program, convolution, convolution->weights, lanes);
    bool is_open = false;
    for (int s = 0; s < convolution->window_count; s++) {
        const ConvolutionWindow *window = &convolution->windows[s];
        is_open |= !size_is_fixed(window->outputs);
        int64_t length = size_typical_extent(window->outputs);
        /* Over all the lengths of an open axis, the last tile is half empty on average. */
        double tiles = size_is_fixed(window->outputs)
                           ? (double)ceil_div(length, option->tiles[s])
                           : ((double)length + (option->tiles[s] - 1) / 2.0) / option->tiles[s];
        WinogradTransform transform = {.points = (int)window->taps, .error_growth = 1};
        bool is_transformed = option->tiles[s] > 1;
        if (is_transformed &&
            (option->tiles[s] > length || window->taps > TRANSFORM_MAX_POINTS ||
             !toom_cook(option->tiles[s], (int)window->taps, (int)window->stride, &transform)))
            return false;
        products *= tiles * transform.points;
        points *= is_transformed ? tiles * transform.points : (double)length;
        outputs *= (double)length;
        option->weight_vectors *= transform.points;
        taps *= (double)window->taps;
        growth *= transform.error_growth / (is_transformed ? sqrt((double)window->taps) : 1);
        passes += is_transformed;
    }
    results /= outputs;
    option->work = products * results * terms / taps + passes * points * (data + results) * PASS_COST;
    return growth <= TOLERATED_GROWTH || (!is_open && growth * sqrt(terms) <= TOLERATED_ROUNDINGS);
}

/* The first option is the program as it is. */
static int list_options(Arena *arena, const TeProgram *program, int lanes, Option options[]) {
    ConvolutionStage convolution;
    int count = 0;
    if (!program || !convolution_find(arena, program, &convolution) ||
        te_reduction_length(convolution.stage) < MIN_WINDOW_VALUES)
        return 0;
    for (int pair = 0; pair < (convolution.window_count > 1 ? TILE_PAIRS : LARGEST_TILE); pair++) {
        options[count] = (Option){program, {1 + pair % LARGEST_TILE, 1 + pair / LARGEST_TILE}, 0, 0};
        count += price(&convolution, lanes, &options[count]);
    }
    return count;
}

static double total_cost(const Option *option, double reading_cost) {
    double reading = option->weight_vectors * reading_cost;
    return fmax(option->work, reading) + EXPOSED_SHARE * fmin(option->work, reading);
}

/* The best that is not offered yet, if it beats the plain convolution and is near the best of all; otherwise
 * 0. */
static int best_option(const Option options[], int count, const bool is_offered[], double reading_cost) {
    double direct = total_cost(options, reading_cost);
    double bound = direct - fmax(MIN_SAVING * direct, MIN_SAVED_COST);
    for (int i = 1; i < count; i++)
        bound = fmin(bound, NEAR_RATIO * total_cost(&options[i], reading_cost));
    int best = 0;
    for (int i = 1; i < count; i++) {
        if (!is_offered[i] && total_cost(&options[i], reading_cost) < bound) {
            bound = total_cost(&options[i], reading_cost);
            best = i;
        }
    }
    return best;
}

const TeProgram *rewrite_winograd_variant(Arena *arena, const TeProgram *program, WinogradVariant variant) {
    program = variant.joins_phases ? rewrite_join_phases(arena, program) : program;
    return program && variant.tiles[0] > 0 ? rewrite_winograd(arena, program, variant.tiles) : NULL;
}

int winograd_choose_variants(Arena *arena, const TeProgram *program, int lanes,
                             WinogradVariant offers[MAX_WINOGRAD_VARIANTS]) {
    Option options[2 * TILE_PAIRS];
    bool is_offered[2 * TILE_PAIRS] = {false};
    int count = list_options(arena, program, lanes, options), offered = 0;
    count += list_options(arena, rewrite_join_phases(arena, program), lanes, options + count);
    for (int rate = 0; count > 0 && rate < MAX_WINOGRAD_VARIANTS; rate++) {
        int best = best_option(options, count, is_offered, WEIGHT_READING_COSTS[rate]);
        if (best == 0)
            continue;
        for (int i = 1; i < count; i++) /* skip the transposed tile, which costs the same */
            is_offered[i] |= fabs(options[i].work / options[best].work - 1) < 1e-9 &&
                             options[i].weight_vectors == options[best].weight_vectors;
        offers[offered++] = (WinogradVariant){options[best].program != program,
                                              {options[best].tiles[0], options[best].tiles[1]}};
    }
    return offered;
}
