/* A trial's expected gain mixes what the task's last trials brought with a hope: the distance to what seems
 * reachable, spread over as many trials again as the task has had. */
#include "scheduler/job/allocation.h"

#include "costmodel/roofline.h"
#include "tuner/search/search.h"

#include <math.h>

/* A machine that proves to compute faster than a typical one raises the roofline, up to a point. */
static const double PEAK_OVER_BEST_RATE = 1.1, MAX_PEAK_OVER_TYPICAL = 2;
static const double UNMEASURED_OVER_FLOOR = 2;

enum { RESCUE_TRIALS = 16 };
static const double GAIN_DECAY = 0.96;   /* per trial: a memory of a batch or two */
static const double RECENT_SHARE = 0.3;  /* the rest is hope */
static const double MIN_HEADROOM = 0.08; /* no estimate is sure enough to starve a task */
static const double NOTABLE_GAIN = 0.01;
static const double PRIOR_TRIALS = 16; /* keeps the hope of a new task finite */
/* A task stops when it has gained nothing for so many trials, and is this near its roofline. */
enum { PATIENCE_TRIALS = 32 };
static const double ROOFLINE_MARGIN = 1.1;
static const double STOPPED_SHARE = 0.05; /* of its claim, so that tasks that cannot matter do not get all */
static const double MIN_RATE_OVER_TYPICAL = 0.5;
static const double SIMILAR_INTENSITY = 2; /* the most that similar tasks' FLOPs per byte differ by */

Prospect prospect_new(const Task *task, const Target *target, int threads) {
    Roofline roofline = roofline_of(task->program, target, threads);
    double memory_ms = 0;
    for (int t = 0; t < task->program->count; t++) {
        const TeTensor *tensor = &task->program->tensors[t];
        double rate =
            tensor->kind == TE_CONST ? roofline.weight_bytes_per_ms : roofline.activation_bytes_per_ms;
        if (te_is_argument(tensor))
            memory_ms += (double)shape_bytes(&tensor->shape, tensor->type) / rate;
    }
    WorkEstimate outlook = search_estimate_work(task->program, target);
    return (Prospect){.task = task,
                      .compute_ms = fmin(task->flops, outlook.flops) / roofline.flops_per_ms,
                      .memory_ms = memory_ms,
                      .derived_bytes = outlook.derived_bytes};
}

static double peak_over_typical(const Prospect prospects[], int count) {
    double peak = 1;
    for (const Prospect *own = prospects; own < prospects + count; own++)
        if (own->latency_ms > 0)
            peak = fmax(peak, PEAK_OVER_BEST_RATE * own->compute_ms / own->latency_ms);
    return fmin(peak, MAX_PEAK_OVER_TYPICAL);
}

void prospect_add_trial(Prospect *prospect, double comparable_ms) {
    double gain = 0;
    if (comparable_ms > 0 && (prospect->least_ms == 0 || comparable_ms < prospect->least_ms)) {
        gain = prospect->least_ms > 0 ? 1 - comparable_ms / prospect->least_ms : 0;
        prospect->least_ms = comparable_ms;
    }
    prospect->trials++;
    prospect->recent_gain = GAIN_DECAY * prospect->recent_gain + (1 - GAIN_DECAY) * gain;
    prospect->trials_since_gain = gain >= NOTABLE_GAIN ? 0 : prospect->trials_since_gain + 1;
}

/* The best rates that any task has reached, as multiples of a typical core's. */
typedef struct {
    double compute, memory;
} Reach;

static Reach find_reach(const Prospect prospects[], int count) {
    Reach reach = {MIN_RATE_OVER_TYPICAL, MIN_RATE_OVER_TYPICAL};
    for (const Prospect *own = prospects; own < prospects + count; own++) {
        if (own->latency_ms > 0) {
            reach.compute = fmax(reach.compute, own->compute_ms / own->latency_ms);
            reach.memory = fmax(reach.memory, own->memory_ms / own->latency_ms);
        }
    }
    /* Small operands stay in a cache, and say nothing of the way to large ones. */
    reach.memory = fmin(reach.memory, 1);
    return reach;
}

static bool is_at_roofline(const Prospect *own, Reach reach) {
    double roofline_ms = fmax(own->memory_ms / reach.memory, own->compute_ms / reach.compute);
    return own->latency_ms > 0 && own->latency_ms <= ROOFLINE_MARGIN * roofline_ms;
}

static bool are_similar(const Task *a, const Task *b) {
    if (a->flops <= 0 || b->flops <= 0 || !g_str_equal(a->name, b->name))
        return false;
    double ratio = (a->flops / te_argument_bytes(a->program)) / (b->flops / te_argument_bytes(b->program));
    return ratio < SIMILAR_INTENSITY && 1 / ratio < SIMILAR_INTENSITY;
}

/* The task's latency at the FLOP rate of its fastest relative. */
static double latency_of_similar(const Prospect *own, const Prospect prospects[], int count) {
    double least_ms = INFINITY;
    for (const Prospect *other = prospects; other < prospects + count; other++)
        if (other->latency_ms > 0 && are_similar(own->task, other->task))
            least_ms = fmin(least_ms, other->latency_ms * own->task->flops / other->task->flops);
    return least_ms;
}

static double expected_saving_ms(const Prospect *own, double floor_ms, const Prospect prospects[],
                                 int count) {
    /* However small the task, the model needs a schedule for it that works. */
    if (own->latency_ms == 0 && own->pending == 0 && own->trials < RESCUE_TRIALS)
        return INFINITY;
    double latency_ms = own->latency_ms > 0 ? own->latency_ms : UNMEASURED_OVER_FLOOR * floor_ms;
    double to_floor = fmax(0, 1 - floor_ms / latency_ms);
    double to_similar = fmax(0, 1 - latency_of_similar(own, prospects, count) / latency_ms);
    double headroom = MIN_HEADROOM + (to_floor + to_similar) / 2;
    double hope = headroom / (PRIOR_TRIALS + own->trials + own->pending + own->trials_since_gain);
    double recent = own->recent_gain * pow(GAIN_DECAY, own->pending);
    return own->task->weight * latency_ms * (RECENT_SHARE * recent + (1 - RECENT_SHARE) * hope);
}

int allocation_choose(const Prospect prospects[], int count) {
    Reach reach = find_reach(prospects, count);
    bool has_untried = false, has_room = false;
    for (const Prospect *own = prospects; own < prospects + count; own++) {
        has_untried |= !own->is_closed && own->trials + own->pending == 0;
        has_room |= !own->is_closed && !is_at_roofline(own, reach);
    }
    int chosen = -1;
    double most = -1, peak = peak_over_typical(prospects, count);
    for (int t = 0; t < count; t++) {
        const Prospect *own = &prospects[t];
        if (own->is_closed || (has_untried && own->trials + own->pending > 0))
            continue;
        double floor_ms = fmax(own->compute_ms / peak, own->memory_ms);
        double score =
            has_untried ? own->task->weight * floor_ms : expected_saving_ms(own, floor_ms, prospects, count);
        if (has_room && is_at_roofline(own, reach) && own->trials_since_gain >= PATIENCE_TRIALS)
            score *= STOPPED_SHARE;
        if (score > most) {
            most = score;
            chosen = t;
        }
    }
    return chosen;
}

int allocation_take_turns(const Prospect prospects[], int count) {
    int chosen = -1;
    for (int t = 0; t < count; t++)
        if (!prospects[t].is_closed &&
            (chosen < 0 || prospects[t].trials + prospects[t].pending <
                               prospects[chosen].trials + prospects[chosen].pending))
            chosen = t;
    return chosen;
}
