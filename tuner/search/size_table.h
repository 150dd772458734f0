/* What choose_by_size decides from: the time of each schedule that it considers, at each of a few sets of
 * sizes. Private to this folder. */
#pragma once

#include "tuner/search/by_size.h"
#include "tuner/search/refit.h"

enum {
    MAX_CORNERS = 4,
    MAX_SIZE_POINTS = MAX_RECORDED_SIZES + MAX_WANTED_SIZES + 3 + MAX_CORNERS,
};

/* What any call takes. It keeps sizes with next to no work from getting a schedule of their own. */
#define CALL_MS 0.0005

typedef enum {
    POINT_WANTED, /* or recorded */
    POINT_SMALL,  /* half the cheapest wanted sizes */
    POINT_SMALLEST,
    POINT_LARGEST,
    POINT_CORNER, /* one symbol is large, and the others are small */
} SizePointKind;

typedef struct {
    SizePointKind kind;
    SizeValues sizes;
    const TeProgram *task; /* typically at them */
    double weight, cost;   /* the second is te_rough_cost */
    bool is_tiny;
    /* Of the best usable record here: its time, and that over its estimate. 0 if there is none. */
    double best_ms, scale;
} SizePoint;

typedef struct {
    const char *schedule;
    WeightLayout layout;
    uint32_t homes;      /* the points, as bits, at which it was found or measured */
    bool can_be_large;   /* one of them is large enough for its tiles to suit any larger size */
    bool needs_few_rows; /* at one of them, as loop_tree_needs_few_rows says */
    double estimates_ms[MAX_SIZE_POINTS];
    double ms[MAX_SIZE_POINTS]; /* those, corrected by what was measured */
} SizeOption;

typedef struct {
    Arena *arena;
    const BySizeRequest *request;
    SizePoint points[MAX_SIZE_POINTS];
    int point_count;
    int largest; /* the point that stands for all larger sizes */
    GPtrArray *options;
} SizeTable;

static inline SizeOption *option_at(const SizeTable *table, guint index) {
    return table->options->pdata[index];
}

/* The packings that a kernel holds. The first may be null. */
typedef struct {
    const char *guarded, *direct;
} KernelPackings;

static inline bool packings_allow(KernelPackings packings, const SizeOption *option) {
    return g_strcmp0(option->layout.packing,
                     option->layout.is_guarded ? packings.guarded : packings.direct) == 0;
}

/* size_points.c: fills in the table's points. The sizes of the records come first. */
void size_table_add_points(SizeTable *table);
/* size_points.c: the space of the request's task at some sizes. Its variants of Winograd's method, up to
 * `most`, are the same at all sizes, so that schedules can share their transformed weights. */
Space *space_for_all_sizes(Arena *arena, const BySizeRequest *request, const TeProgram *task, int most,
                           GRand *random);
/* The point with these sizes, or -1. */
int size_table_find_point(const SizeTable *table, const SizeValues *sizes);

/* size_options.c: adds the options from the records, and from static searches where records are missing. */
void size_table_add_first_options(SizeTable *table);
/* Notes that a schedule was found at a point. Returns its option, which is added if it is new; or null if it
 * is of no use. */
SizeOption *size_table_add_option(SizeTable *table, const char *schedule, int home);

/* size_ranges.c: shares the sizes out among the options of these packings, of which some can be large. It
 * leaves `direct` null. */
BySizeChoice size_table_divide(const SizeTable *table, KernelPackings packings);
