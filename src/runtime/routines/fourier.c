/* Discrete Fourier transforms of `rows` by `columns` signals, which may overlap.
 *
 *     args     x, window: f32 or f64  ->  y: [rows, columns, output_count, output_parts]
 *     sizes    the members of FourierJob, in order
 *     scratch  shared, room * TUNED_FOURIER_SHARED_BYTES;  for each thread, room * TUNED_FOURIER_THREAD_BYTES
 *
 * They are computed in f64, so an f32 result is rounded once. */
#include "fft.h"

typedef struct {
    int64_t length;                    /* positive */
    int64_t input_count, output_count; /* of numbers, at most `length`; the rest of the input is zero */
    /* 1 for real numbers and 2 for complex ones. For a real output, the input is half of a spectrum. */
    int64_t input_parts, output_parts;
    int64_t is_inverse, has_window, is_f64;
    int64_t rows, columns;
    int64_t row_step, column_step, sample_step; /* in x, in numbers */
    int64_t interleaves;                        /* y is then [rows, output_count, columns, output_parts] */
    int64_t room;                               /* at least `length` */
} FourierJob;

static inline double fourier_load(const FourierJob *job, const void *values, int64_t index) {
    return job->is_f64 ? ((const tuned_f64 *)values)[index] : ((const tuned_f32 *)values)[index];
}

static inline void fourier_store(const FourierJob *job, void *values, int64_t index, double value) {
    if (job->is_f64)
        ((tuned_f64 *)values)[index] = value;
    else
        ((tuned_f32 *)values)[index] = (float)value;
}

/* A real signal of even length is transformed as a complex one of half the length. */
static bool fourier_packs_pairs(const FourierJob *job) {
    return job->input_parts == 1 && job->length % 2 == 0;
}

/* Sample n of the signal that starts at number `first`. The inverse transform is the forward one between two
 * conjugations. */
static inline FftNumber fourier_sample(const FourierJob *job, void *const args[], int64_t first, int64_t n) {
    if (n >= job->input_count)
        return (FftNumber){0, 0};
    int64_t at = (first + n * job->sample_step) * job->input_parts;
    FftNumber sample = {fourier_load(job, args[0], at),
                        job->input_parts == 2 ? fourier_load(job, args[0], at + 1) : 0};
    if (job->has_window)
        sample *= fourier_load(job, args[1], n);
    return job->is_inverse ? fft_conjugate(sample) : sample;
}

static void fourier_read(FourierJob job, void *const args[], int64_t first, FftNumber work[]) {
    if (fourier_packs_pairs(&job)) {
        for (int64_t n = 0; n < job.length; n += 2)
            work[n / 2] = (FftNumber){fourier_sample(&job, args, first, n)[0],
                                      fourier_sample(&job, args, first, n + 1)[0]};
        return;
    }

    for (int64_t n = 0; n < job.length; n++)
        work[n] = fourier_sample(&job, args, first, n);
    for (int64_t n = 0; job.output_parts == 1 && 2 * n <= job.length; n++)
        if (n == 0 || 2 * n == job.length)
            work[n][1] = 0;
        else
            work[job.length - n] = fft_conjugate(work[n]);
}

/* Frequency k of a real signal, from the transform of its `half` pairs and the roots of its whole length. */
static inline FftNumber fourier_unpack(const FftNumber packed[], const FftNumber roots[], int64_t half,
                                       int64_t k) {
    if (k == 0 || k == half)
        return (FftNumber){k == 0 ? packed[0][0] + packed[0][1] : packed[0][0] - packed[0][1], 0};
    int64_t low = k < half ? k : 2 * half - k;
    FftNumber own = packed[low], mirror = fft_conjugate(packed[half - low]);
    FftNumber value = (own + mirror - fft_times_i(fft_multiply(own - mirror, roots[low]))) * 0.5;
    return k < half ? value : fft_conjugate(value);
}

static void fourier_write(FourierJob job, const FftNumber result[], const FftNumber roots[], void *y,
                          int64_t signal) {
    int64_t column = signal % job.columns, step = job.interleaves ? job.columns : 1;
    int64_t first =
        job.interleaves ? (signal - column) * job.output_count + column : signal * job.output_count;
    for (int64_t k = 0; k < job.output_count; k++) {
        FftNumber value =
            fourier_packs_pairs(&job) ? fourier_unpack(result, roots, job.length / 2, k) : result[k];
        if (job.is_inverse)
            value = fft_conjugate(value) / (double)job.length;

        int64_t at = (first + k * step) * job.output_parts;
        fourier_store(&job, y, at, value[0]);
        if (job.output_parts ==
            2) /* the sum of a real signal is real, and a zero has no sign to turn a phase */
            fourier_store(&job, y, at + 1, k == 0 && job.input_parts == 1 ? 0 : value[1] + 0.0);
    }
}

int tuned_routine_fourier(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
                          const int64_t sizes[]) {
    FourierJob job;
    memcpy(&job, sizes, sizeof job);
    int64_t signals = job.rows * job.columns;
    int workers = signals > 1 ? tuned_workers((double)signals * (double)job.length, nthreads) : 1;
    if (signals == 0 || job.length == 0 || thread >= workers)
        return TUNED_KERNEL_OK;

    int64_t pairs = fourier_packs_pairs(&job) ? job.length / 2 : 0;
    FftNumber *pair_roots = scratch;
    FftNumber *work = (FftNumber *)((char *)scratch + job.room * (TUNED_FOURIER_SHARED_BYTES +
                                                                  thread * TUNED_FOURIER_THREAD_BYTES));
    FftPlan plan = fft_plan(job.length - pairs, pair_roots + pairs);
    if (thread == 0) {
        fft_fill_roots(pair_roots, pairs, job.length);
        fft_fill_tables(&plan, work);
    }
    if (workers > 1)
        barrier->wait(barrier);

    tuned_share share = tuned_share_of(signals, thread, workers);
    for (int64_t signal = share.begin; signal < share.end; signal++) {
        fourier_read(job, args, signal / job.columns * job.row_step + signal % job.columns * job.column_step,
                     work);
        fourier_write(job, fft_transform(&plan, work), pair_roots, args[2], signal);
    }
    return TUNED_KERNEL_OK;
}
