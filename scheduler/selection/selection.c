#include "scheduler/selection/selection.h"

#include "db/picks.h"
#include "measure/harness/contest.h"
#include "scheduler/selection/challengers.h"
#include "scheduler/selection/staging.h"
#include "te/text.h"

#include <math.h>

/* The line-ups of the final. */
enum { LINEUP_DEFENDERS, LINEUP_WINNERS, LINEUP_DEFAULTS, FINAL_LINEUPS };

/* A runner sees when its threads lose their cores, but not a neighbour that takes the memory's bandwidth or
 * the host's time. So a model that takes this many times its tasks' own sum, plus an allowance for each
 * call's cold code and barrier, counts as disturbed too. */
static const double MAX_CREDIBLE_RATIO = 3, CALL_ALLOWANCE_MS = 0.005;
enum { MAX_RETAKES = 2 };

/* What timing one bundle may take, unless CONTEST_MIN_ROUNDS take longer. A short job gets a short selection.
 */
static const double BUDGET_MS_PER_TRIAL = 2.5, MAX_BUDGET_MS = 10000;
static const double MIN_SHARE = 0.002; /* of the model's time, for a task to get challengers */

/* One task's schedules. The first is the defender. */
typedef struct {
    BuildItem items[CONTEST_MAX_LINEUPS];
    int count;
    int best;    /* the item that is the task's best record */
    int untuned; /* the item that is its default, or -1 */
    int winner;  /* of the heats */
} Field;

struct Selection {
    Arena *arena; /* owns this */
    Database *db;
    Job *job;
    const JobSpec *spec;
    double expected_ms;
    int trials;
    Field *fields;
    int64_t *rivals;
    bool is_final;   /* the heats are over */
    bool is_decided; /* the results are those to store */
    int lineup_count, answers, retakes;
    Measurement *results; /* by line-up and task */
};

static int enter(Selection *selection, int t, const char *schedule) {
    Field *field = &selection->fields[t];
    for (int i = 0; i < field->count; i++)
        if (g_str_equal(field->items[i].schedule, schedule))
            return i;
    field->items[field->count] = build_item_new(arena_printf(selection->arena, "%s", schedule),
                                                t * CONTEST_MAX_LINEUPS + field->count);
    return field->count++;
}

static tn_status fill_field(Selection *selection, int t, const TaskStatus *task, const Pick *pick,
                            Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Field *field = &selection->fields[t];
    TaskIn place = {task->task->key, &selection->spec->setting};
    BestRecord best;
    TRY(db_best(selection->db, arena, place.key, place.setting, &best, err));
    selection->rivals[t] = best.trial;
    if (pick->schedule)
        enter(selection, t, pick->schedule);
    field->best = enter(selection, t, best.schedule);
    field->untuned = task->default_schedule ? enter(selection, t, task->default_schedule) : -1;
    if (task->task->weight * task->latency_ms < MIN_SHARE * selection->expected_ms)
        return TN_OK;
    const char *challengers[CONTEST_MAX_LINEUPS];
    int count = CONTEST_MAX_LINEUPS - field->count;
    TRY(challengers_find(selection->db, arena, place, &best, challengers, &count, err));
    for (int c = 0; c < count; c++)
        enter(selection, t, challengers[c]);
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
                             .expected_ms = status->estimated_ms,
                             .trials = status->trials_done,
                             .fields = ARENA_NEW(arena, Field, tasks),
                             .rivals = ARENA_NEW(arena, int64_t, tasks),
                             .results = ARENA_NEW(arena, Measurement, tasks * CONTEST_MAX_LINEUPS)};
    StoredJob stored = job_describe(arena, status->spec);
    Pick *picks = NULL;
    TRY(db_picks(db, arena, &stored, &picks, err));
    for (int t = 0; t < tasks; t++)
        TRY(fill_field(selection, t, &status->tasks[t], &picks[t], err));
    *result = g_steal_pointer(&selection);
    return TN_OK;
}

void selection_free(Selection *selection) {
    for (int t = 0; t < selection->spec->workload->task_count; t++)
        for (int i = 0; i < selection->fields[t].count; i++)
            g_bytes_unref(selection->fields[t].items[i].object);
    arena_free(selection->arena);
}

Arena *selection_arena(Selection *selection) {
    return selection->arena;
}

/* An odd number, so that there is a middle one. */
static int count_rounds(double model_ms, int trials, int lineups) {
    double budget_ms = fmin(BUDGET_MS_PER_TRIAL * trials, MAX_BUDGET_MS);
    double affordable = budget_ms / (lineups * contest_turn_ms(model_ms));
    return (int)fmax(fmin(affordable, CONTEST_MAX_ROUNDS), CONTEST_MIN_ROUNDS) | 1;
}

double selection_duration_ms(const JobStatus *status, double build_ms) {
    double model_ms = status->estimated_ms;
    int turns = CONTEST_MAX_LINEUPS * count_rounds(model_ms, status->trials_done, CONTEST_MAX_LINEUPS) +
                FINAL_LINEUPS * count_rounds(model_ms, status->trials_done, FINAL_LINEUPS);
    return CONTEST_MAX_LINEUPS * status->timed_tasks * build_ms + turns * contest_turn_ms(model_ms);
}

static bool has_default(const Field *field) {
    return field->untuned >= 0 && field->items[field->untuned].object;
}

/* The item that a line-up has for a task. */
static int item_of(const Selection *selection, int lineup, int t) {
    const Field *field = &selection->fields[t];
    int item = lineup;
    if (selection->is_final && lineup != LINEUP_DEFENDERS)
        item = lineup == LINEUP_DEFAULTS && has_default(field) ? field->untuned : field->winner;
    return item < field->count && field->items[item].object ? item : 0;
}

static tn_status compile_field(Selection *selection, Builder *builder, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Field *field = &selection->fields[t];
    const char *text = te_print(arena, selection->spec->workload->tasks[t].program);
    TRY(builder_compile(builder, text, selection->spec->target, field->items, field->count, err));
    if (!field->items[0].object)
        return error_set(err, "task %d: %s", t, field->items[0].error.message);
    return TN_OK;
}

tn_status selection_build(Selection *selection, Builder *builder, Bundle *bundle, Error *err) {
    Arena *arena = selection->arena;
    const Workload *workload = selection->spec->workload;
    int tasks = workload->task_count;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(BuildItem));
    *bundle = (Bundle){.threads = selection->spec->setting.threads};
    selection->lineup_count = selection->is_final ? FINAL_LINEUPS : 1;
    for (int t = 0; t < tasks; t++) {
        const Field *field = &selection->fields[t];
        if (!selection->is_final) {
            TRY(compile_field(selection, builder, t, err));
            selection->lineup_count = MAX(selection->lineup_count, field->count);
        }
        g_array_append_vals(items, field->items, (guint)field->count);
        bundle->flops += workload->tasks[t].weight * workload->tasks[t].flops;
    }
    int count = selection->lineup_count * tasks;
    const BuildItem **lineups = ARENA_NEW(arena, const BuildItem *, count);
    for (int i = 0; i < count; i++)
        lineups[i] = &selection->fields[i % tasks].items[item_of(selection, i / tasks, i % tasks)];
    staging_plan(arena, workload, lineups, selection->lineup_count, bundle);
    bundle->contest.expected_ms = selection->expected_ms;
    bundle->contest.rounds = count_rounds(selection->expected_ms, selection->trials, selection->lineup_count);
    return builder_link(builder, arena, &g_array_index(items, BuildItem, 0), (int)items->len, bundle, err);
}

void selection_accept(Selection *selection, int64_t id, const Measurement *result) {
    selection->results[id - 1] = *result;
    selection->answers++;
}

static const Measurement *result_of(const Selection *selection, int lineup, int t) {
    return &selection->results[lineup * selection->spec->workload->task_count + t];
}

/* The best record has won by itself before, so it need only be ahead. Returns whether a defender lost. */
static bool find_winners(Selection *selection) {
    bool has_upset = false;
    for (int t = 0; t < selection->spec->workload->task_count; t++) {
        Field *field = &selection->fields[t];
        double least = 1;
        for (int lineup = 1; lineup < selection->lineup_count; lineup++) {
            const Timing *timing = &result_of(selection, lineup, t)->timing;
            if (item_of(selection, lineup, t) && (timing->leads || lineup == field->best) &&
                timing->ratio < least) {
                least = timing->ratio;
                field->winner = lineup;
            }
        }
        has_upset |= field->winner > 0;
    }
    return has_upset;
}

/* A task's time in a line-up over its defender's, from the same rounds. */
static double ratio_of(const Selection *selection, int lineup, int t) {
    return lineup == LINEUP_DEFENDERS ? 1 : result_of(selection, lineup, t)->timing.ratio;
}

/* Tasks that kept their schedules count too, since a winner may have gained at its neighbours' cost. */
static bool winners_prevail(const Selection *selection) {
    const Workload *workload = selection->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        gain_ms += workload->tasks[t].weight * result_of(selection, LINEUP_DEFENDERS, t)->comparable_ms *
                   (1 - ratio_of(selection, LINEUP_WINNERS, t));
    return gain_ms > 0;
}

static bool is_all_defaults(const Selection *selection, int lineup) {
    for (int t = 0; t < selection->spec->workload->task_count; t++)
        if (has_default(&selection->fields[t]) &&
            item_of(selection, lineup, t) != selection->fields[t].untuned)
            return false;
    return true;
}

/* The task's time in the untuned model over that in the line-up, or 0 if it has no default schedule. Only the
 * final times that model as a whole. */
static double gain_over_default(const Selection *selection, int lineup, int t) {
    const Field *field = &selection->fields[t];
    if (!has_default(field))
        return 0;
    if (!selection->is_final)
        return ratio_of(selection, field->untuned, t);
    return is_all_defaults(selection, lineup)
               ? 1
               : ratio_of(selection, LINEUP_DEFAULTS, t) / ratio_of(selection, lineup, t);
}

/* By the very figures that would be shown as the latencies before and after. */
static bool defaults_beat(const Selection *selection, int lineup) {
    const Workload *workload = selection->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        if (has_default(&selection->fields[t]))
            gain_ms += workload->tasks[t].weight * result_of(selection, lineup, t)->comparable_ms *
                       (gain_over_default(selection, lineup, t) - 1);
    return gain_ms < 0;
}

static int fastest_lineup(const Selection *selection) {
    if (!selection->is_final)
        return LINEUP_DEFENDERS;
    int tuned = winners_prevail(selection) ? LINEUP_WINNERS : LINEUP_DEFENDERS;
    return defaults_beat(selection, tuned) ? LINEUP_DEFAULTS : tuned;
}

static tn_status check_credible(const Selection *selection, Error *problem) {
    const Workload *workload = selection->spec->workload;
    double model_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        model_ms += workload->tasks[t].weight * result_of(selection, LINEUP_DEFENDERS, t)->comparable_ms;

    if (model_ms <=
        MAX_CREDIBLE_RATIO * selection->expected_ms + CALL_ALLOWANCE_MS * workload->wiring.call_count)
        return TN_OK;
    return error_set(
        problem, "the machine seems too busy: the model took %.0f times as long as its tasks by themselves",
        model_ms / selection->expected_ms);
}

SelectionStep selection_advance(Selection *selection, Error *problem) {
    if (selection->is_decided)
        return SELECTION_STORE;

    bool is_complete = selection->answers == selection->lineup_count * selection->spec->workload->task_count;
    selection->answers = 0;
    if (!is_complete)
        return SELECTION_MEASURE;
    if (check_credible(selection, problem) != TN_OK)
        return selection->retakes++ < MAX_RETAKES ? SELECTION_MEASURE : SELECTION_GIVE_UP;

    if (!selection->is_final && (find_winners(selection) || defaults_beat(selection, LINEUP_DEFENDERS))) {
        selection->is_final = true;
        return SELECTION_BUILD;
    }
    selection->is_decided = true;
    return SELECTION_STORE;
}

tn_status selection_store(Selection *selection, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int tasks = selection->spec->workload->task_count, lineup = fastest_lineup(selection);
    Pick *picks = ARENA_NEW(arena, Pick, tasks);
    double *gains = ARENA_NEW(arena, double, tasks);
    for (int t = 0; t < tasks; t++) {
        picks[t] = (Pick){.schedule = selection->fields[t].items[item_of(selection, lineup, t)].schedule,
                          .latency_ms = result_of(selection, lineup, t)->comparable_ms};
        gains[t] = gain_over_default(selection, lineup, t);
    }
    return job_store_picks(selection->job, picks, selection->rivals, gains, err);
}
