/* Keeps one core's multiply-add units full, to measure its peak. Compiled with -march=native. */

#ifdef __AVX512F__
enum { LANES = 16 };
#elif defined __AVX__
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

/* Independent sums: more than two units of latency five can have in flight, and few enough for 16 registers.
 */
enum { CHAINS = 12 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

double peak_probe(long steps, float factor, float term);

/* Returns how many floating-point operations it did. */
double peak_probe(long steps, float factor, float term) {
    Vector sums[CHAINS];
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (Vector){0, 1, 2, 3} + (float)chain;
    for (long step = 0; step < steps; step++) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + term;
    }
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) {
        volatile Vector kept = sums[chain];
        (void)kept;
    }
    return 2.0 * LANES * CHAINS * (double)steps;
}
