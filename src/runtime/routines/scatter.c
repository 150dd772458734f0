/* A copy of `data`, in which row targets[u] is replaced by row u of `updates`, or combined with it, for each
 * u in turn. The call fails if a target is not a row.
 *
 *     args   data: [slots, width];  targets: i64[count];  updates: [count, width]  ->  result: [slots, width]
 *     sizes  slots, count, width, the bytes of an element, a tuned_reducer, a tuned_number, is_zero
 *
 * If `is_zero`, the data is all zeros, and is not read. With TUNED_REPLACE, elements may have any type. Each
 * thread owns a range of the result's rows. */
#include "common.h"

typedef struct {
    char *result;
    const char *updates;
    const tuned_i64 *targets;
    int64_t count, width, row_bytes;
    tuned_share own;
} ScatterJob;

typedef void ScatterRow(void *restrict to, const void *restrict from, int64_t width);

static inline __attribute__((always_inline)) void scatter_each(ScatterJob job, ScatterRow *apply,
                                                               int64_t width) {
    for (int64_t u = 0; u < job.count; u++)
        if (job.targets[u] >= job.own.begin && job.targets[u] < job.own.end)
            apply(job.result + job.targets[u] * job.row_bytes, job.updates + u * job.row_bytes, width);
}

static inline void scatter_bytes(void *restrict to, const void *restrict from, int64_t bytes) {
    memcpy(to, from, (size_t)bytes);
}

/* A copy of a known size is one instruction. */
static void scatter_replace(ScatterJob job) {
    if (job.row_bytes == sizeof(uint32_t))
        scatter_each(job, scatter_bytes, sizeof(uint32_t));
    else if (job.row_bytes == sizeof(uint64_t))
        scatter_each(job, scatter_bytes, sizeof(uint64_t));
    else
        scatter_each(job, scatter_bytes, job.row_bytes);
}

#define SCATTER_SUM(a, b) ((a) + (b))
#define SCATTER_PRODUCT(a, b) ((a) * (b))

#define DEFINE_SCATTER(name, type, combine)                                                                  \
    static inline void scatter_row_##name(void *restrict to, const void *restrict from, int64_t width) {     \
        TUNED_VECTOR_LOOP(width, ((type *)to)[i] = combine(((type *)to)[i], ((const type *)from)[i]));       \
    }                                                                                                        \
    static void scatter_##name(ScatterJob job) {                                                             \
        scatter_each(job, scatter_row_##name, job.width);                                                    \
    }

#define DEFINE_SCATTERS(type)                                                                                \
    DEFINE_SCATTER(add_##type, tuned_##type, SCATTER_SUM)                                                    \
    DEFINE_SCATTER(multiply_##type, tuned_##type, SCATTER_PRODUCT)                                           \
    DEFINE_SCATTER(max_##type, tuned_##type, TUNED_GREATER_OF)                                               \
    DEFINE_SCATTER(min_##type, tuned_##type, TUNED_LESSER_OF)

DEFINE_SCATTERS(f32)
DEFINE_SCATTERS(f64)
DEFINE_SCATTERS(u64)
DEFINE_SCATTER(max_i64, tuned_i64, TUNED_GREATER_OF)
DEFINE_SCATTER(min_i64, tuned_i64, TUNED_LESSER_OF)

/* By tuned_reducer and tuned_number. Signed sums and products wrap as unsigned ones do. */
static void (*const SCATTER_METHODS[][TUNED_NUMBER_COUNT])(ScatterJob) = {
    [TUNED_REPLACE] = {scatter_replace, scatter_replace, scatter_replace, scatter_replace},
    [TUNED_ADD] = {scatter_add_f32, scatter_add_f64, scatter_add_u64, scatter_add_u64},
    [TUNED_MULTIPLY] = {scatter_multiply_f32, scatter_multiply_f64, scatter_multiply_u64,
                        scatter_multiply_u64},
    [TUNED_MAX] = {scatter_max_f32, scatter_max_f64, scatter_max_i64, scatter_max_u64},
    [TUNED_MIN] = {scatter_min_f32, scatter_min_f64, scatter_min_i64, scatter_min_u64},
};

int tuned_routine_scatter(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
                          const int64_t sizes[]) {
    (void)scratch, (void)barrier;
    int64_t slots = sizes[0], count = sizes[1], width = sizes[2];

    /* Every worker reads all targets, which pays only if there are many elements for each. */
    enum { MIN_ELEMENTS_PER_TARGET = 16 };
    int64_t elements = (slots + count) * width;
    int workers = elements < MIN_ELEMENTS_PER_TARGET * count ? 1 : tuned_workers((double)elements, nthreads);
    ScatterJob job = {
        args[3], args[2], args[1], count, width, width * sizes[3], tuned_share_of(slots, thread, workers)};

    bool is_outside = false;
    for (int64_t u = 0; thread == 0 && u < count; u++)
        is_outside |= (uint64_t)job.targets[u] >= (uint64_t)slots;

    int64_t start = job.own.begin * job.row_bytes, bytes = job.own.end * job.row_bytes - start;
    if (bytes > 0) {
        if (sizes[6])
            memset(job.result + start, 0, (size_t)bytes);
        else
            memcpy(job.result + start, (const char *)args[0] + start, (size_t)bytes);
        SCATTER_METHODS[sizes[4]][sizes[5]](job);
    }
    return is_outside ? TUNED_KERNEL_INDEX_OUT_OF_RANGE : TUNED_KERNEL_OK;
}
