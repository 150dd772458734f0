/* A task's priority is the time that its next trial is expected to save the model. The expected gain is a
 * weighted mean of two terms. The recent gain is what the task's last trials brought. The potential gain is
 * the distance to the latency that seems reachable, spread over as many trials again as the task has had. */
#include "scheduler/job/allocation.h"

#include "costmodel/roofline.h"
#include "tuner/search/search.h"

#include <math.h>

/* The roofline assumes a typical machine. If some task computes faster than that, the peak is taken to be a
 * little above that task's rate, up to a limit. */
static const double PEAK_OVER_BEST_RATE = 1.1, MAX_PEAK_OVER_TYPICAL = 2;
/* A task with no working schedule is assumed to take this multiple of its roofline's time... */
static const double UNMEASURED_OVER_FLOOR = 2;
/* ...and comes before all others until it has had this many trials. */
enum { RESCUE_TRIALS = 16 };

/* The recent gain decays by this factor with each trial, so it reflects the last batch or two. */
static const double GAIN_DECAY = 0.96;
/* The weight of the recent gain. The potential gain has the rest. */
static const double RECENT_SHARE = 0.3;
/* Every task is assumed to be able to lose this share of its latency, so a wrong roofline starves none. */
static const double MIN_HEADROOM = 0.08;
/* Added to a task's count of trials, so that the potential gain of a new task is finite. */
static const double PRIOR_TRIALS = 16;

/* A task has converged when it is within ROOFLINE_MARGIN of its roofline, and none of its last
 * PATIENCE_TRIALS trials took NOTABLE_GAIN off its latency. Its priority is then divided by 20. It is not set
 * to zero, or tasks that are too small to matter would get all the remaining trials. */
enum { PATIENCE_TRIALS = 32 };
static const double ROOFLINE_MARGIN = 1.1, NOTABLE_GAIN = 0.01, CONVERGED_PRIORITY_FACTOR = 0.05;
/* That roofline uses the best rates of any task so far, and at least this share of a typical core's. */
static const double MIN_RATE_OVER_TYPICAL = 0.5;

/* A task's gains come ever further apart, at about the same size for each doubling of its trials. One with
 * few trials is taken to have had this much of `late_gains` besides its own, and these trials. */
static const double ASSUMED_LATE_GAINS = 0.2, ASSUMED_TRIALS = 2;

static const double SIMILAR_INTENSITY = 2; /* the most that similar tasks' FLOPs per byte differ by */

TaskProgress task_progress_new(const Task *task, const Target *target, int threads) {
    Roofline roofline = roofline_of(task->program, target, threads);
    double memory_ms = 0;
    for (int t = 0; t < task->program->count; t++) {
        const TeTensor *tensor = &task->program->tensors[t];
        double rate =
            tensor->kind == TE_CONST ? roofline.weight_bytes_per_ms : roofline.activation_bytes_per_ms;
        if (te_is_argument(tensor))
            memory_ms += (double)size_typical(sym_shape_bytes(&tensor->shape, tensor->type)) / rate;
    }

    WorkEstimate work = search_estimate_work(task->program, target);
    return (TaskProgress){.task = task,
                          .worth = task->weight,
                          .compute_ms = fmin(task->flops, work.flops) / roofline.flops_per_ms,
                          .memory_ms = memory_ms,
                          .derived_bytes = work.derived_bytes};
}

static double peak_over_typical(const TaskProgress tasks[], int count) {
    double peak = 1;
    for (const TaskProgress *own = tasks; own < tasks + count; own++)
        if (own->latency_ms > 0)
            peak = fmax(peak, PEAK_OVER_BEST_RATE * own->compute_ms / own->latency_ms);
    return fmin(peak, MAX_PEAK_OVER_TYPICAL);
}

bool task_progress_is_untried(const TaskProgress *progress) {
    return progress->trials + progress->pending == 0 || progress->lacks_default;
}

void task_progress_add_trial(TaskProgress *progress, double comparable_ms) {
    double gain = 0;
    if (comparable_ms > 0 && (progress->least_ms == 0 || comparable_ms < progress->least_ms)) {
        gain = progress->least_ms > 0 ? 1 - comparable_ms / progress->least_ms : 0;
        progress->least_ms = comparable_ms;
    }

    progress->trials++;
    progress->late_gains += gain * progress->trials;
    progress->recent_gain = GAIN_DECAY * progress->recent_gain + (1 - GAIN_DECAY) * gain;
    progress->trials_since_gain = gain >= NOTABLE_GAIN ? 0 : progress->trials_since_gain + 1;
}

double allocation_gain_of_doubling(const TaskProgress tasks[], int count) {
    double total_ms = 0, saved_ms = 0;
    for (const TaskProgress *own = tasks; own < tasks + count; own++) {
        double ms =
            own->worth * (own->latency_ms > 0 ? own->latency_ms : fmax(own->compute_ms, own->memory_ms));
        total_ms += ms;
        if (!own->is_closed)
            saved_ms += ms * M_LN2 * (own->late_gains + ASSUMED_LATE_GAINS) / (own->trials + ASSUMED_TRIALS);
    }
    return total_ms > 0 ? saved_ms / total_ms : 0;
}

/* The best rates that any task has reached, as multiples of a typical core's. */
typedef struct {
    double compute, memory;
} BestRates;

static BestRates find_best_rates(const TaskProgress tasks[], int count) {
    BestRates rates = {MIN_RATE_OVER_TYPICAL, MIN_RATE_OVER_TYPICAL};
    for (const TaskProgress *own = tasks; own < tasks + count; own++) {
        if (own->latency_ms > 0) {
            rates.compute = fmax(rates.compute, own->compute_ms / own->latency_ms);
            rates.memory = fmax(rates.memory, own->memory_ms / own->latency_ms);
        }
    }
    /* A task with small operands runs from a cache, so its rate says nothing about larger tasks. */
    rates.memory = fmin(rates.memory, 1);
    return rates;
}

static bool is_at_roofline(const TaskProgress *own, BestRates rates) {
    double roofline_ms = fmax(own->memory_ms / rates.memory, own->compute_ms / rates.compute);
    return own->latency_ms > 0 && own->latency_ms <= ROOFLINE_MARGIN * roofline_ms;
}

static bool are_similar(const Task *a, const Task *b) {
    if (a->flops <= 0 || b->flops <= 0 || !g_str_equal(a->name, b->name))
        return false;
    double ratio = (a->flops / te_argument_bytes(a->program)) / (b->flops / te_argument_bytes(b->program));
    return ratio < SIMILAR_INTENSITY && 1 / ratio < SIMILAR_INTENSITY;
}

/* The task's latency if it reached the FLOP rate of the fastest similar task. */
static double latency_of_similar(const TaskProgress *own, const TaskProgress tasks[], int count) {
    double least_ms = INFINITY;
    for (const TaskProgress *other = tasks; other < tasks + count; other++)
        if (other->latency_ms > 0 && are_similar(own->task, other->task))
            least_ms = fmin(least_ms, other->latency_ms * own->task->flops / other->task->flops);
    return least_ms;
}

static double expected_saving_ms(const TaskProgress *own, double floor_ms, const TaskProgress tasks[],
                                 int count) {
    /* However small the task, the model needs a schedule for it that works. */
    if (own->latency_ms == 0 && own->pending == 0 && own->trials < RESCUE_TRIALS)
        return INFINITY;

    double latency_ms = own->latency_ms > 0 ? own->latency_ms : UNMEASURED_OVER_FLOOR * floor_ms;
    double to_floor = fmax(0, 1 - floor_ms / latency_ms);
    double to_similar = fmax(0, 1 - latency_of_similar(own, tasks, count) / latency_ms);
    double headroom = MIN_HEADROOM + (to_floor + to_similar) / 2;

    double potential = headroom / (PRIOR_TRIALS + own->trials + own->pending + own->trials_since_gain);
    double recent = own->recent_gain * pow(GAIN_DECAY, own->pending);
    return own->worth * latency_ms * (RECENT_SHARE * recent + (1 - RECENT_SHARE) * potential);
}

static bool takes_trials(const TaskProgress *own) {
    bool waits = own->is_deferred && !own->lacks_default && (own->latency_ms > 0 || own->pending > 0);
    return !own->is_closed && !waits;
}

int allocation_choose(const TaskProgress tasks[], int count) {
    BestRates rates = find_best_rates(tasks, count);
    bool has_untried = false, has_room = false;
    for (const TaskProgress *own = tasks; own < tasks + count; own++) {
        has_untried |= !own->is_closed && task_progress_is_untried(own);
        has_room |= takes_trials(own) && !is_at_roofline(own, rates);
    }

    int chosen = -1;
    double highest = -1, peak = peak_over_typical(tasks, count);
    for (int t = 0; t < count; t++) {
        const TaskProgress *own = &tasks[t];
        if (!takes_trials(own) || (has_untried && !task_progress_is_untried(own)))
            continue;

        double floor_ms = fmax(own->compute_ms / peak, own->memory_ms);
        double priority =
            has_untried ? own->worth * floor_ms : expected_saving_ms(own, floor_ms, tasks, count);
        if (has_room && is_at_roofline(own, rates) && own->trials_since_gain >= PATIENCE_TRIALS)
            priority *= CONVERGED_PRIORITY_FACTOR;
        if (priority > highest) {
            highest = priority;
            chosen = t;
        }
    }
    return chosen;
}

int allocation_take_turns(const TaskProgress tasks[], int count) {
    int chosen = -1;
    for (int t = 0; t < count; t++)
        if (takes_trials(&tasks[t]) &&
            (chosen < 0 || tasks[t].trials + tasks[t].pending < tasks[chosen].trials + tasks[chosen].pending))
            chosen = t;
    return chosen;
}
