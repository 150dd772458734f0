/* RoiAlign with as many samples as a bin is long, and MaxRoiPool. The call fails on a batch out of range.
 *
 *     args     image: f32 or f64 [batches, height, width, channels];  batch: i64[regions];
 *              rows: f64[regions, row_bins, 2];  columns: f64[regions, column_bins, 2]
 *              ->  pooled: [regions, row_bins, column_bins, channels]
 *     sizes    the members of RegionJob, in order
 *     scratch  for each thread, samples * TUNED_SAMPLE_BYTES
 *
 * `rows` and `columns` have each bin's start and size. Along either dimension, a bin becomes a list of taps,
 * which all channels share. A pixel without weight is not read, since it may be infinite. */
#include "common.h"

#include <math.h>

typedef struct {
    int64_t batches, height, width, channels, regions, row_bins, column_bins;
    int64_t pooling; /* a tuned_pooling */
    int64_t is_f64;
    /* Twice the image's longer side, and TUNED_SPARE_SAMPLES. Samples are over half a pixel apart, so that
     * many reach across the image. */
    int64_t samples;
} RegionJob;

typedef struct {
    int64_t pixel;
    double weight;
} RegionTap;

_Static_assert(4 * sizeof(RegionTap) == TUNED_SAMPLE_BYTES, "a sample has two taps along each dimension");

typedef struct {
    RegionTap *taps;
    int64_t count;
    bool has_zero; /* whether a sample or a tap was left out that counts as 0 in a maximum */
} RegionTaps;

/* In an average, neighbouring samples share their taps. */
static void region_add_tap(RegionTaps *list, RegionTap tap, bool merges) {
    list->has_zero |= tap.weight == 0;
    for (int64_t i = list->count - 1; merges && i >= 0 && list->taps[i].pixel >= tap.pixel; i--)
        if (list->taps[i].pixel == tap.pixel) {
            list->taps[i].weight += tap.weight;
            return;
        }
    if (tap.weight != 0)
        list->taps[list->count++] = tap;
}

/* A sample within a pixel of the image takes its border. Those further out are zero, and are not visited. */
static void region_sample(const RegionJob *job, double start, double size, int64_t length, RegionTaps *list) {
    bool averages = job->pooling == TUNED_ALIGN_AVERAGE;
    double count = ceil(size), spacing = size / count, share = averages ? 1 / count : 1, used = 0;
    double first = start < -1 ? floor((-1 - start) / spacing) - 1 : 0;
    first = first > 0 ? first : 0;
    for (int64_t i = 0; i < job->samples && first + (double)i < count; i++) {
        double position = start + (first + (double)i + 0.5) * spacing;
        if (!(position <= (double)length))
            break;
        if (position < -1)
            continue;

        position = position < 0 ? 0 : position < (double)(length - 1) ? position : (double)(length - 1);
        int64_t pixel = (int64_t)position;
        double fraction = position - (double)pixel;
        region_add_tap(list, (RegionTap){pixel, (1 - fraction) * share}, averages);
        region_add_tap(list, (RegionTap){pixel + 1, fraction * share}, averages);
        used++;
    }
    list->has_zero |= used < count;
}

static RegionTaps region_list_taps(const RegionJob *job, const tuned_f64 bin[2], int64_t length,
                                   RegionTap taps[]) {
    RegionTaps list = {.taps = taps};
    if (job->pooling != TUNED_POOL_MAX)
        region_sample(job, bin[0], bin[1], length, &list);
    else if (bin[0] >= 0 && bin[1] > 0 && bin[0] + bin[1] <= (double)length)
        for (; list.count < (int64_t)bin[1]; list.count++)
            taps[list.count] = (RegionTap){(int64_t)bin[0] + list.count, 1};
    return list;
}

#define DEFINE_REGION_TAP(name, Element, Number)                                                             \
    static void region_tap_##name(void *restrict to, const void *restrict from, int64_t channels,            \
                                  double given, bool adds) {                                                 \
        typedef Element Stored;                                                                              \
        Number weight = (Number)given;                                                                       \
        if (adds)                                                                                            \
            TUNED_VECTOR_LOOP(channels, ((Stored *)to)[i] += weight * ((const Stored *)from)[i]);            \
        else                                                                                                 \
            TUNED_VECTOR_LOOP(channels, Number term = weight * ((const Stored *)from)[i];                    \
                              Number old = ((Stored *)to)[i];                                                \
                              ((Stored *)to)[i] = TUNED_GREATER_OF(old, term));                              \
    }

DEFINE_REGION_TAP(f32, tuned_f32, float)
DEFINE_REGION_TAP(f64, tuned_f64, double)

static int64_t region_pixel_bytes(const RegionJob *job) {
    return job->channels * (int64_t)(job->is_f64 ? sizeof(double) : sizeof(float));
}

static void region_pool_bin(const RegionJob *job, const char *image, RegionTaps rows, RegionTaps columns,
                            void *pooled) {
    bool adds = job->pooling == TUNED_ALIGN_AVERAGE;
    int64_t bytes = region_pixel_bytes(job);
    if (adds || rows.has_zero || columns.has_zero || rows.count == 0 || columns.count == 0)
        memset(pooled, 0, (size_t)bytes);
    else if (job->is_f64)
        TUNED_VECTOR_LOOP(job->channels, ((tuned_f64 *)pooled)[i] = -INFINITY);
    else
        TUNED_VECTOR_LOOP(job->channels, ((tuned_f32 *)pooled)[i] = -INFINITY);

    for (const RegionTap *row = rows.taps; row < rows.taps + rows.count; row++)
        for (const RegionTap *column = columns.taps; column < columns.taps + columns.count; column++)
            (job->is_f64 ? region_tap_f64
                         : region_tap_f32)(pooled, image + (row->pixel * job->width + column->pixel) * bytes,
                                           job->channels, row->weight * column->weight, adds);
}

int tuned_routine_pool_regions(void *const args[], void *scratch, int thread, int nthreads,
                               tuned_barrier *barrier, const int64_t sizes[]) {
    (void)barrier;
    RegionJob job;
    memcpy(&job, sizes, sizeof job);
    int64_t bytes = region_pixel_bytes(&job), strips = bytes > 0 ? job.regions * job.row_bins : 0;
    int workers = tuned_workers((double)(strips * job.column_bins * job.channels), nthreads);
    RegionTap *taps = (RegionTap *)scratch + 4 * job.samples * thread;

    /* Rows of bins are dealt out in turn, since regions differ much in size. */
    for (int64_t strip = thread; thread < workers && strip < strips; strip += workers) {
        int64_t region = strip / job.row_bins, batch = ((const tuned_i64 *)args[1])[region];
        if (batch < 0 || batch >= job.batches || job.height * job.width == 0)
            return TUNED_KERNEL_INDEX_OUT_OF_RANGE;

        const char *image = (const char *)args[0] + batch * job.height * job.width * bytes;
        RegionTaps rows = region_list_taps(&job, (const tuned_f64 *)args[2] + 2 * strip, job.height, taps);
        for (int64_t bin = 0; bin < job.column_bins; bin++) {
            const tuned_f64 *extent = (const tuned_f64 *)args[3] + 2 * (region * job.column_bins + bin);
            region_pool_bin(&job, image, rows, region_list_taps(&job, extent, job.width, taps + rows.count),
                            (char *)args[4] + (strip * job.column_bins + bin) * bytes);
        }
    }
    return TUNED_KERNEL_OK;
}
