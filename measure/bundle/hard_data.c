#include "measure/bundle/hard_data.h"

#include <glib.h>
#include <math.h>

enum { LONG_RUNS = 7, SHORT_RUN = 5, MIXED_STRETCHES = 2 * HARD_NONFINITE };
static const double OFFSET = 1000, OUTLIER = 1e6, F16_OUTLIER = 3e4;
static const double BOUNDS[] = {0, 0, 1, 1, -1, 255, 255, 127.5, 0.5, 6, -3, 3, 100, -100};

const char *hard_data_name(HardKind kind) {
    static const char *const NAMES[HARD_KIND_COUNT] = {
        "runs of zeros",  "whole numbers", "equal operands",       "values at a bound", "masks",
        "a large offset", "outliers",      "a NaN or an infinity", "mixed hard values"};
    return NAMES[kind];
}

/* 31 random bits that depend on nothing but the two numbers. */
static int64_t noise(uint64_t seed, int64_t position) {
    uint64_t bits = (seed * 0x9e3779b97f4a7c15u + (uint64_t)position + 1) * 0xbf58476d1ce4e5b9u;
    return (int64_t)((bits ^ bits >> 31) * 0x94d049bb133111ebu >> 33);
}

/* Half of the tensor has long runs, and the other half short ones. */
static int64_t run_of(int64_t position, int64_t count) {
    int64_t long_run = position / (count / LONG_RUNS + 1);
    return long_run % 2 ? long_run : LONG_RUNS + position / SHORT_RUN;
}

static double bound_at(const HardData *hard, int64_t choice) {
    bool takes_landmark = hard->landmark_count > 0 && choice % 2;
    return takes_landmark ? hard->landmarks[choice / 2 % hard->landmark_count]
                          : BOUNDS[choice / 2 % (int64_t)G_N_ELEMENTS(BOUNDS)];
}

/* Each stretch of `rarity` elements has one. */
static bool is_rare(const HardData *hard, int64_t position, int64_t count) {
    int64_t stretch = position / hard->rarity, length = MIN(hard->rarity, count);
    return position % hard->rarity == noise(hard->seed, stretch) % length;
}

static double harden(const HardData *hard, HardKind kind, DType type, int64_t position, int64_t count,
                     double mild) {
    int64_t run = run_of(position, count);
    switch (kind) {
    case HARD_ZEROS:
        return run == 1 || run == 5 || (run > LONG_RUNS && noise(hard->seed, run) % 4) ? 0 : mild;
    case HARD_WHOLE: return (double)(noise(hard->seed, position) % 256);
    case HARD_EQUAL: return (double)noise(0, run) * 0x1p-29;
    case HARD_BOUNDS: return bound_at(hard, noise(hard->seed, run));
    case HARD_MASK: return (double)(run < LONG_RUNS ? run / 2 % 2 : noise(hard->seed, run) % 2);
    case HARD_OFFSET: return OFFSET + mild;
    case HARD_OUTLIERS:
        return is_rare(hard, position, count) ? copysign(type == DTYPE_F16 ? F16_OUTLIER : OUTLIER, mild)
                                              : mild;
    case HARD_NONFINITE:
        return is_rare(hard, position, count)
                   ? (double[]){NAN, INFINITY, -INFINITY}[position / hard->rarity % 3]
                   : mild;
    default:
        return harden(hard, position * MIXED_STRETCHES / count % HARD_NONFINITE, type, position, count, mild);
    }
}

void hard_data_apply(const HardData *hard, DType type, void *data, int64_t count) {
    const DTypeInfo *info = dtype_info(type);
    bool is_byte = info->bytes == 1 && type != DTYPE_BOOL;
    bool suits_bytes = hard->kind == HARD_WHOLE || hard->kind == HARD_BOUNDS || hard->kind == HARD_ZEROS;
    HardKind kind = info->is_float || (is_byte && suits_bytes) ? hard->kind
                    : is_byte && hard->kind != HARD_MASK       ? HARD_WHOLE
                                                               : HARD_MASK;
    if (kind != hard->kind && !is_byte && type != DTYPE_BOOL)
        return;

    for (int64_t i = 0; i < count; i++) {
        double value = harden(hard, kind, type, i, count, dtype_to_double(type, dtype_load(type, data, i)));
        dtype_store(type, data, i,
                    info->is_float ? (Scalar){.real = value}
                                   : (Scalar){.integer = (int64_t)fmax(fmin(value, 255), -128)});
    }
}
