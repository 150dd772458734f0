/* The estimate's last step: from what a nest demands of each part of a core, to its time. Cores differ
 * severalfold in how those parts compare, so a job fits the rates of its own. */
#pragma once

typedef enum {
    RATE_COMPUTE,
    RATE_NEAR,    /* the second-level cache */
    RATE_FAR,     /* the caches beyond it */
    RATE_MEMORY,  /* where the weights come from */
    RATE_STALL,   /* how much of an unprefetched read's time is waited for */
    RATE_EXPOSED, /* how much of the shorter of computing and moving data is not hidden behind the longer */
    RATE_BARRIER,
    RATE_CROSSING, /* from one core to another */
    RATE_COUNT
} RateKind;

/* Each is the logarithm of a time over a typical core's, so zeros are the typical core. */
typedef struct {
    double logs[RATE_COUNT];
} Rates;

/* In a typical core's cycles. */
typedef struct {
    float busy, near, far;
    float least_near;        /* what the second-level cache takes if nothing else is in the way */
    float streamed, stalled; /* weights that are prefetched, and that are not */
    float fixed, barriers, crossing;
    float surcharge; /* a share of the time that is added for what a timing does not show */
} Demand;

enum { MAX_DEMANDS = 8 };

/* Of a loop tree's nests. */
typedef struct {
    Demand nests[MAX_DEMANDS];
    int count;
} Demands;

/* Beyond MAX_DEMANDS, nests count as one. */
void demands_add(Demands *demands, const Demand *demand);

double demand_cycles(const Demand *demand);
double demands_ms(const Demands *demands, const Rates *rates);

typedef struct {
    const Demands *demands;
    double latency_ms, weight;
} Timed;

/* Moves the rates towards those that explain the timings best. With few timings they stay near each other. */
void rates_fit(Rates *rates, const Timed timings[], int count);
