#include "scheduler/selection/selection.h"

#include "db/picks.h"
#include "measure/harness/model_timing.h"
#include "scheduler/selection/model_bundle.h"
#include "scheduler/selection/shortlist.h"
#include "te/text.h"

#include <math.h>

/* The configurations of the second pass. The first pass has the baseline too. */
enum { CONFIGURATION_BASELINE, CONFIGURATION_WINNERS, CONFIGURATION_DEFAULTS, SECOND_PASS_CONFIGURATIONS };

/* A runner sees when its threads lose their cores, but not a neighbour that takes the memory's bandwidth or
 * the host's time. So a model that takes this many times its tasks' own sum, plus an allowance for each
 * call's cold code and barrier, counts as disturbed too. */
static const double MAX_CREDIBLE_RATIO = 3, CALL_ALLOWANCE_MS = 0.005;
enum { MAX_RETAKES = 2 };

/* What timing one bundle may take, unless MIN_MODEL_ROUNDS take longer. A short job gets a short selection.
 */
static const double BUDGET_MS_PER_TRIAL = 2.5, MAX_BUDGET_MS = 10000;
static const double MIN_SHARE = 0.002; /* of the model's time, for a task to get a shortlist */

/* One task's schedules. The first is the baseline's. */
typedef struct {
    BuildItem items[MAX_CONFIGURATIONS];
    int count;
    int best;    /* the item that is the task's best record */
    int untuned; /* the item that is its default, or -1 */
    int winner;  /* of the first pass */
} TaskOptions;

struct Selection {
    Arena *arena; /* owns this */
    Database *db;
    Job *job;
    const JobSpec *spec;
    double expected_ms;
    int trials;
    TaskOptions *options;
    int64_t *rivals;     /* by task: the trial that was its best record at the start */
    bool is_second_pass; /* the first pass is over */
    bool is_decided;     /* the results are those to store */
    int configuration_count, answers, retakes;
    Measurement *results; /* by configuration and task */
};

/* What the task's calls are expected to take in one run of the whole model. */
static double share_of_model_ms(const JobStatus *status, int t) {
    TaskInModel in_model = status->spec->sized.in_model[t];
    return in_model.sized < 0 ? 0
                              : status->spec->workload->tasks[t].weight * in_model.scale *
                                    status->tasks[in_model.sized].latency_ms;
}

static double expected_model_ms(const JobStatus *status) {
    double model_ms = 0;
    for (int t = 0; t < status->spec->workload->task_count; t++)
        model_ms += share_of_model_ms(status, t);
    return model_ms;
}

static int add_option(Selection *selection, int t, const char *schedule) {
    TaskOptions *options = &selection->options[t];
    for (int i = 0; i < options->count; i++)
        if (g_str_equal(options->items[i].schedule, schedule))
            return i;
    options->items[options->count] = build_item_new(arena_printf(selection->arena, "%s", schedule),
                                                    t * MAX_CONFIGURATIONS + options->count);
    return options->count++;
}

static tn_status list_options(Selection *selection, int t, const TaskStatus *task, const Pick *pick,
                              Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TaskOptions *options = &selection->options[t];
    TaskIn place = {task->sized->task.key, &selection->spec->setting, task->sized->sizes_text};
    BestRecord best;
    TRY(db_best(selection->db, arena, place, &best, err));
    selection->rivals[t] = best.trial;
    if (pick->schedule)
        add_option(selection, t, pick->schedule);
    options->best = add_option(selection, t, best.schedule);
    options->untuned = task->default_schedule ? add_option(selection, t, task->default_schedule) : -1;
    if (share_of_model_ms(job_status(selection->job), t) < MIN_SHARE * selection->expected_ms)
        return TN_OK;
    const char *schedules[MAX_CONFIGURATIONS];
    int count = MAX_CONFIGURATIONS - options->count;
    TRY(shortlist_find(selection->db, arena, place, &best, schedules, &count, err));
    for (int c = 0; c < count; c++)
        add_option(selection, t, schedules[c]);
    return TN_OK;
}

tn_status selection_open(Database *db, Job *job, Selection **result, Error *err) {
    const JobStatus *status = job_status(job);
    int tasks = status->spec->workload->task_count;
    Arena *arena = arena_new();
    g_autoptr(Selection) selection = ARENA_NEW(arena, Selection, 1);
    *selection = (Selection){.arena = arena,
                             .db = db,
                             .job = job,
                             .spec = status->spec,
                             .expected_ms = expected_model_ms(status),
                             .trials = status->trials_done,
                             .options = ARENA_NEW(arena, TaskOptions, tasks),
                             .rivals = ARENA_NEW(arena, int64_t, tasks),
                             .results = ARENA_NEW(arena, Measurement, tasks * MAX_CONFIGURATIONS)};
    StoredJob stored = job_describe(arena, status->spec);
    Pick *picks = NULL;
    TRY(db_picks(db, arena, &stored, &picks, err));
    for (int t = 0; t < tasks; t++) {
        int sized = status->spec->sized.in_model[t].sized;
        TRY(list_options(selection, t, &status->tasks[sized], &picks[sized], err));
    }
    *result = g_steal_pointer(&selection);
    return TN_OK;
}

void selection_free(Selection *selection) {
    for (int t = 0; t < selection->spec->workload->task_count; t++)
        for (int i = 0; i < selection->options[t].count; i++)
            g_bytes_unref(selection->options[t].items[i].object);
    arena_free(selection->arena);
}

Arena *selection_arena(Selection *selection) {
    return selection->arena;
}

/* An odd number, so that there is a middle one. */
static int count_rounds(double model_ms, int trials, int configurations) {
    double budget_ms = fmin(BUDGET_MS_PER_TRIAL * trials, MAX_BUDGET_MS);
    double affordable = budget_ms / (configurations * model_timing_turn_ms(model_ms));
    return (int)fmax(fmin(affordable, MAX_MODEL_ROUNDS), MIN_MODEL_ROUNDS) | 1;
}

double selection_duration_ms(const JobStatus *status, double build_ms) {
    double model_ms = expected_model_ms(status);
    int turns =
        MAX_CONFIGURATIONS * count_rounds(model_ms, status->trials_done, MAX_CONFIGURATIONS) +
        SECOND_PASS_CONFIGURATIONS * count_rounds(model_ms, status->trials_done, SECOND_PASS_CONFIGURATIONS);
    return MAX_CONFIGURATIONS * status->timed_tasks * build_ms + turns * model_timing_turn_ms(model_ms);
}

static bool has_default(const TaskOptions *options) {
    return options->untuned >= 0 && options->items[options->untuned].object;
}

/* The item that a configuration has for a task. */
static int item_of(const Selection *selection, int configuration, int t) {
    const TaskOptions *options = &selection->options[t];
    int item = configuration;
    if (selection->is_second_pass && configuration != CONFIGURATION_BASELINE)
        item = configuration == CONFIGURATION_DEFAULTS && has_default(options) ? options->untuned
                                                                               : options->winner;
    return item < options->count && options->items[item].object ? item : 0;
}

static tn_status compile_options(Selection *selection, Builder *builder, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    TaskOptions *options = &selection->options[t];
    const Workload *workload = selection->spec->workload;
    SizeValues *sizes = ARENA_NEW(arena, SizeValues, workload->tasks[t].weight);
    BuildTask task = {te_print(arena, workload->tasks[t].program), sizes, 0};
    for (const Call *call = workload->graph.calls; call < workload->graph.calls + workload->graph.call_count;
         call++)
        if (call->task == t && (call->size_count > 0 || task.size_count == 0))
            sizes[task.size_count++] = call_sizes_at(&workload->graph, call, NULL);

    TRY(builder_compile(builder, &task, selection->spec->target, options->items, options->count, err));
    if (!options->items[0].object)
        return error_set(err, "task %d: %s", t, options->items[0].error.message);
    return TN_OK;
}

tn_status selection_build(Selection *selection, Builder *builder, Bundle *bundle, Error *err) {
    Arena *arena = selection->arena;
    const Workload *workload = selection->spec->workload;
    int tasks = workload->task_count;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(BuildItem));
    selection->configuration_count = selection->is_second_pass ? SECOND_PASS_CONFIGURATIONS : 1;
    for (int t = 0; t < tasks; t++) {
        const TaskOptions *options = &selection->options[t];
        if (!selection->is_second_pass) {
            TRY(compile_options(selection, builder, t, err));
            selection->configuration_count = MAX(selection->configuration_count, options->count);
        }
        g_array_append_vals(items, options->items, (guint)options->count);
    }

    int count = selection->configuration_count * tasks;
    const BuildItem **chosen = ARENA_NEW(arena, const BuildItem *, count);
    for (int i = 0; i < count; i++)
        chosen[i] = &selection->options[i % tasks].items[item_of(selection, i / tasks, i % tasks)];
    *bundle = model_bundle_new(arena, workload, selection->spec->setting.threads, chosen,
                               selection->configuration_count);
    bundle->model.expected_ms = selection->expected_ms;
    bundle->model.rounds =
        count_rounds(selection->expected_ms, selection->trials, selection->configuration_count);
    return builder_link(builder, arena, &g_array_index(items, BuildItem, 0), (int)items->len, bundle, err);
}

void selection_accept(Selection *selection, int64_t id, const Measurement *result) {
    selection->results[id - 1] = *result;
    selection->answers++;
}

static const Measurement *result_of(const Selection *selection, int configuration, int t) {
    return &selection->results[configuration * selection->spec->workload->task_count + t];
}

/* The best record has won by itself before, so it need only be ahead. Returns whether any task's winner is
 * not the baseline's. */
static bool find_winners(Selection *selection) {
    bool has_change = false;
    for (int t = 0; t < selection->spec->workload->task_count; t++) {
        TaskOptions *options = &selection->options[t];
        double least = 1;
        for (int configuration = 1; configuration < selection->configuration_count; configuration++) {
            const Timing *timing = &result_of(selection, configuration, t)->timing;
            if (item_of(selection, configuration, t) && (timing->leads || configuration == options->best) &&
                timing->ratio < least) {
                least = timing->ratio;
                options->winner = configuration;
            }
        }
        has_change |= options->winner > 0;
    }
    return has_change;
}

/* A task's time in a configuration over that in the baseline, from the same rounds. */
static double ratio_of(const Selection *selection, int configuration, int t) {
    return configuration == CONFIGURATION_BASELINE ? 1 : result_of(selection, configuration, t)->timing.ratio;
}

/* Tasks that kept their schedules count too, since a winner may have gained at its neighbours' cost. */
static bool winners_prevail(const Selection *selection) {
    const Workload *workload = selection->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        gain_ms += workload->tasks[t].weight *
                   result_of(selection, CONFIGURATION_BASELINE, t)->comparable_ms *
                   (1 - ratio_of(selection, CONFIGURATION_WINNERS, t));
    return gain_ms > 0;
}

static bool is_all_defaults(const Selection *selection, int configuration) {
    for (int t = 0; t < selection->spec->workload->task_count; t++)
        if (has_default(&selection->options[t]) &&
            item_of(selection, configuration, t) != selection->options[t].untuned)
            return false;
    return true;
}

/* The task's time in the untuned model over that in the configuration, or 0 if it has no default schedule.
 * Only the second pass times that model as a whole. */
static double gain_over_default(const Selection *selection, int configuration, int t) {
    const TaskOptions *options = &selection->options[t];
    if (!has_default(options))
        return 0;
    if (!selection->is_second_pass)
        return ratio_of(selection, options->untuned, t);
    return is_all_defaults(selection, configuration)
               ? 1
               : ratio_of(selection, CONFIGURATION_DEFAULTS, t) / ratio_of(selection, configuration, t);
}

/* By the very figures that would be shown as the latencies before and after. */
static bool defaults_beat(const Selection *selection, int configuration) {
    const Workload *workload = selection->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        if (has_default(&selection->options[t]))
            gain_ms += workload->tasks[t].weight * result_of(selection, configuration, t)->comparable_ms *
                       (gain_over_default(selection, configuration, t) - 1);
    return gain_ms < 0;
}

static int fastest_configuration(const Selection *selection) {
    if (!selection->is_second_pass)
        return CONFIGURATION_BASELINE;
    int tuned = winners_prevail(selection) ? CONFIGURATION_WINNERS : CONFIGURATION_BASELINE;
    return defaults_beat(selection, tuned) ? CONFIGURATION_DEFAULTS : tuned;
}

static tn_status check_credible(const Selection *selection, Error *problem) {
    const Workload *workload = selection->spec->workload;
    double model_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        model_ms +=
            workload->tasks[t].weight * result_of(selection, CONFIGURATION_BASELINE, t)->comparable_ms;

    if (model_ms <=
        MAX_CREDIBLE_RATIO * selection->expected_ms + CALL_ALLOWANCE_MS * workload->graph.call_count)
        return TN_OK;
    return error_set(
        problem, "the machine seems too busy: the model took %.0f times as long as its tasks by themselves",
        model_ms / selection->expected_ms);
}

SelectionStep selection_advance(Selection *selection, Error *problem) {
    if (selection->is_decided)
        return SELECTION_STORE;

    bool is_complete =
        selection->answers == selection->configuration_count * selection->spec->workload->task_count;
    selection->answers = 0;
    if (!is_complete)
        return SELECTION_MEASURE;
    if (check_credible(selection, problem) != TN_OK)
        return selection->retakes++ < MAX_RETAKES ? SELECTION_MEASURE : SELECTION_GIVE_UP;

    if (!selection->is_second_pass &&
        (find_winners(selection) || defaults_beat(selection, CONFIGURATION_BASELINE))) {
        selection->is_second_pass = true;
        return SELECTION_BUILD;
    }
    selection->is_decided = true;
    return SELECTION_STORE;
}

tn_status selection_store(Selection *selection, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int tasks = selection->spec->workload->task_count, configuration = fastest_configuration(selection);
    Pick *picks = ARENA_NEW(arena, Pick, tasks);
    for (int t = 0; t < tasks; t++) {
        picks[t] =
            (Pick){.schedule = selection->options[t].items[item_of(selection, configuration, t)].schedule,
                   .latency_ms = result_of(selection, configuration, t)->comparable_ms /
                                 selection->spec->sized.in_model[t].scale};
        picks[t].untuned_ms = picks[t].latency_ms * gain_over_default(selection, configuration, t);
    }
    return job_store_picks(selection->job, picks, selection->rivals, err);
}
