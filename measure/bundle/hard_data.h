/* Data on which a careless optimisation goes wrong, for the checks. It is the same on every machine. */
#pragma once

#include "base/dtype.h"

typedef enum {
    HARD_ZEROS,     /* long runs of them */
    HARD_WHOLE,     /* numbers from 0 to 255 */
    HARD_EQUAL,     /* runs of one value, which every tensor has in the same places */
    HARD_BOUNDS,    /* the ends of usual ranges, and the landmarks */
    HARD_MASK,      /* runs of 0 and 1 */
    HARD_OFFSET,    /* far from zero, and close together */
    HARD_OUTLIERS,  /* rare values that are a million times larger */
    HARD_NONFINITE, /* rare NaNs and infinities */
    HARD_MIXED,     /* stretches of all the finite kinds */
    HARD_KIND_COUNT
} HardKind;

typedef struct {
    HardKind kind;
    uint64_t seed;
    int64_t rarity;          /* one element in so many is an outlier, or is not finite */
    const double *landmarks; /* constants that the data may meet, such as a threshold */
    int landmark_count;
} HardData;

/* Such as "whole numbers". */
const char *hard_data_name(HardKind kind);

/* Makes mild values hard. Integers of more than 8 bits, which may be indices, only become masks. */
void hard_data_apply(const HardData *hard, DType type, void *data, int64_t count);
