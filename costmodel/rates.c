#include "costmodel/rates.h"

#include <math.h>
#include <stdbool.h>

#define CYCLES_PER_MS 3e6
#define EXPOSED_SHARE 0.4
/* An error of this share is usual. Much larger ones come from what the estimate ignores, so the loss
 * (Cauchy's) gives them little influence. */
#define USUAL_ERROR 0.15
/* The penalty, counted in such errors, for a rate that is e times larger or smaller than the others. */
#define PRIOR_WEIGHT 1.0
#define LARGEST_STEP 0.64
#define SMALLEST_STEP 0.02

void demands_add(Demands *demands, const Demand *demand) {
    if (demands->count < MAX_DEMANDS) {
        demands->nests[demands->count++] = *demand;
        return;
    }
    Demand *last = &demands->nests[MAX_DEMANDS - 1];
    last->busy += (float)demand_cycles(demand) / (1 + last->surcharge);
}

static double cycles_at(const Demand *demand, const double factors[RATE_COUNT]) {
    double busy = demand->busy * factors[RATE_COMPUTE], waited = fmin(factors[RATE_STALL], 1);
    double streamed = (demand->streamed + demand->stalled * (1 - waited)) * factors[RATE_MEMORY];
    double moving = fmax(demand->near * factors[RATE_NEAR] + demand->far * factors[RATE_FAR] + streamed,
                         demand->least_near * factors[RATE_NEAR]);
    double cycles = fmax(busy, moving) + fmin(EXPOSED_SHARE * factors[RATE_EXPOSED], 1) * fmin(busy, moving) +
                    demand->stalled * waited * factors[RATE_MEMORY] +
                    demand->crossing * factors[RATE_CROSSING];
    return cycles * (1 + demand->surcharge) + demand->fixed * factors[RATE_COMPUTE] +
           demand->barriers * factors[RATE_BARRIER];
}

static void find_factors(const Rates *rates, double factors[RATE_COUNT]) {
    for (int kind = 0; kind < RATE_COUNT; kind++)
        factors[kind] = rates->logs[kind] == 0 ? 1 : exp(rates->logs[kind]);
}

double demand_cycles(const Demand *demand) {
    double factors[RATE_COUNT];
    find_factors(&(Rates){0}, factors);
    return cycles_at(demand, factors);
}

static double ms_at(const Demands *demands, const double factors[RATE_COUNT]) {
    double cycles = 0;
    for (int n = 0; n < demands->count; n++)
        cycles += cycles_at(&demands->nests[n], factors);
    return cycles / CYCLES_PER_MS;
}

double demands_ms(const Demands *demands, const Rates *rates) {
    double factors[RATE_COUNT];
    find_factors(rates, factors);
    return ms_at(demands, factors);
}

static bool is_share(int kind) {
    return kind == RATE_STALL || kind == RATE_EXPOSED;
}

/* A machine may be slow throughout, as under an emulator, so the penalty is only on the ratios between the
 * rates. */
static double misfit(const Rates *rates, const Timed timings[], int count) {
    double factors[RATE_COUNT], sum = 0;
    find_factors(rates, factors);
    for (int kind = 0; kind < RATE_COUNT; kind++)
        sum += PRIOR_WEIGHT * pow(rates->logs[kind] - (is_share(kind) ? 0 : rates->logs[RATE_COMPUTE]), 2);
    for (const Timed *timed = timings; timed < timings + count; timed++) {
        double error = log(timed->latency_ms / ms_at(timed->demands, factors)) / USUAL_ERROR;
        sum += timed->weight * log1p(error * error);
    }
    return sum;
}

/* Direction RATE_COUNT moves all the times together. */
static Rates moved(Rates rates, int direction, double step) {
    for (int kind = 0; kind < RATE_COUNT; kind++)
        rates.logs[kind] += kind == direction || (direction == RATE_COUNT && !is_share(kind)) ? step : 0;
    return rates;
}

void rates_fit(Rates *rates, const Timed timings[], int count) {
    double least = misfit(rates, timings, count);
    for (int halvings = 0; ldexp(LARGEST_STEP, -halvings) >= SMALLEST_STEP; halvings++) {
        for (int direction = RATE_COUNT; direction >= 0; direction--) {
            double step = ldexp(LARGEST_STEP, -halvings);
            for (int misses = 0; misses < 2;) {
                Rates tried = moved(*rates, direction, step);
                double sum = misfit(&tried, timings, count);
                if (sum < least) {
                    least = sum;
                    *rates = tried;
                    misses = 1;
                } else {
                    step = -step;
                    misses++;
                }
            }
        }
    }
}
