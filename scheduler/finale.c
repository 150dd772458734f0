#include "scheduler/finale.h"

#include "db/picks.h"
#include "measure/contest.h"
#include "scheduler/challengers.h"
#include "scheduler/staging.h"
#include "te/text.h"

#include <math.h>

/* The line-ups of the final. */
enum { LINEUP_DEFENDERS, LINEUP_WINNERS, LINEUP_DEFAULTS, FINAL_LINEUPS };

/* A runner sees when its threads lose their cores, but not a neighbour that takes the memory's bandwidth or
 * the host's time. So a model that takes this many times its tasks' own sum, plus an allowance for each
 * call's cold code and barrier, counts as disturbed too. */
static const double MAX_CREDIBLE_RATIO = 3, CALL_ALLOWANCE_MS = 0.005;
enum { MAX_RETAKES = 2 };

/* What timing one bundle may take, unless CONTEST_MIN_ROUNDS take longer. A short job gets a short finale. */
static const double BUDGET_MS_PER_TRIAL = 2.5, MOST_BUDGET_MS = 10000;
static const double LEAST_SHARE = 0.002; /* of the model's time, for a task to get challengers */

/* One task's schedules. The first is the defender. */
typedef struct {
    BuildItem items[CONTEST_MAX_LINEUPS];
    int count;
    int best;    /* the item that is the task's best record */
    int untuned; /* the item that is its default, or -1 */
    int winner;  /* of the heats */
} Field;

struct Finale {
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

static int enter(Finale *finale, int t, const char *schedule) {
    Field *field = &finale->fields[t];
    for (int i = 0; i < field->count; i++)
        if (g_str_equal(field->items[i].schedule, schedule))
            return i;
    field->items[field->count] =
        build_item_new(arena_printf(finale->arena, "%s", schedule), t * CONTEST_MAX_LINEUPS + field->count);
    return field->count++;
}

static tn_status fill_field(Finale *finale, int t, const TaskStatus *task, const Pick *pick, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Field *field = &finale->fields[t];
    TaskIn place = {task->task->key, &finale->spec->setting};
    BestRecord best;
    TRY(db_best(finale->db, arena, place.key, place.setting, &best, err));
    finale->rivals[t] = best.trial;
    if (pick->schedule)
        enter(finale, t, pick->schedule);
    field->best = enter(finale, t, best.schedule);
    field->untuned = task->default_schedule ? enter(finale, t, task->default_schedule) : -1;
    if (task->task->weight * task->latency_ms < LEAST_SHARE * finale->expected_ms)
        return TN_OK;
    const char *challengers[CONTEST_MAX_LINEUPS];
    int count = CONTEST_MAX_LINEUPS - field->count;
    TRY(challengers_find(finale->db, arena, place, &best, challengers, &count, err));
    for (int c = 0; c < count; c++)
        enter(finale, t, challengers[c]);
    return TN_OK;
}

tn_status finale_open(Database *db, Job *job, Finale **result, Error *err) {
    const JobStatus *status = job_status(job);
    int tasks = status->spec->workload->task_count;
    Arena *arena = arena_new();
    g_autoptr(Finale) finale = ARENA_NEW(arena, Finale, 1);
    *finale = (Finale){.arena = arena,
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
        TRY(fill_field(finale, t, &status->tasks[t], &picks[t], err));
    *result = g_steal_pointer(&finale);
    return TN_OK;
}

void finale_free(Finale *finale) {
    for (int t = 0; t < finale->spec->workload->task_count; t++)
        for (int i = 0; i < finale->fields[t].count; i++)
            g_bytes_unref(finale->fields[t].items[i].object);
    arena_free(finale->arena);
}

Arena *finale_arena(Finale *finale) {
    return finale->arena;
}

/* An odd number, so that there is a middle one. */
static int count_rounds(double model_ms, int trials, int lineups) {
    double budget_ms = fmin(BUDGET_MS_PER_TRIAL * trials, MOST_BUDGET_MS);
    double affordable = budget_ms / (lineups * contest_turn_ms(model_ms));
    return (int)fmax(fmin(affordable, CONTEST_MAX_ROUNDS), CONTEST_MIN_ROUNDS) | 1;
}

double finale_duration_ms(const JobStatus *status, double build_ms) {
    double model_ms = status->estimated_ms;
    int turns = CONTEST_MAX_LINEUPS * count_rounds(model_ms, status->trials_done, CONTEST_MAX_LINEUPS) +
                FINAL_LINEUPS * count_rounds(model_ms, status->trials_done, FINAL_LINEUPS);
    return CONTEST_MAX_LINEUPS * status->timed_tasks * build_ms + turns * contest_turn_ms(model_ms);
}

static bool has_default(const Field *field) {
    return field->untuned >= 0 && field->items[field->untuned].object;
}

/* The item that a line-up has for a task. */
static int item_of(const Finale *finale, int lineup, int t) {
    const Field *field = &finale->fields[t];
    int item = lineup;
    if (finale->is_final && lineup != LINEUP_DEFENDERS)
        item = lineup == LINEUP_DEFAULTS && has_default(field) ? field->untuned : field->winner;
    return item < field->count && field->items[item].object ? item : 0;
}

static tn_status compile_field(Finale *finale, Builder *builder, int t, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Field *field = &finale->fields[t];
    const char *text = te_print(arena, finale->spec->workload->tasks[t].program);
    TRY(builder_compile(builder, text, finale->spec->target, field->items, field->count, err));
    if (!field->items[0].object)
        return error_set(err, "task %d: %s", t, field->items[0].error.message);
    return TN_OK;
}

tn_status finale_build(Finale *finale, Builder *builder, Bundle *bundle, Error *err) {
    Arena *arena = finale->arena;
    const Workload *workload = finale->spec->workload;
    int tasks = workload->task_count;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(BuildItem));
    *bundle = (Bundle){.threads = finale->spec->setting.threads};
    finale->lineup_count = finale->is_final ? FINAL_LINEUPS : 1;
    for (int t = 0; t < tasks; t++) {
        const Field *field = &finale->fields[t];
        if (!finale->is_final) {
            TRY(compile_field(finale, builder, t, err));
            finale->lineup_count = MAX(finale->lineup_count, field->count);
        }
        g_array_append_vals(items, field->items, (guint)field->count);
        bundle->flops += workload->tasks[t].weight * workload->tasks[t].flops;
    }
    int count = finale->lineup_count * tasks;
    const BuildItem **lineups = ARENA_NEW(arena, const BuildItem *, count);
    for (int i = 0; i < count; i++)
        lineups[i] = &finale->fields[i % tasks].items[item_of(finale, i / tasks, i % tasks)];
    staging_plan(arena, workload, lineups, finale->lineup_count, bundle);
    bundle->contest.expected_ms = finale->expected_ms;
    bundle->contest.rounds = count_rounds(finale->expected_ms, finale->trials, finale->lineup_count);
    return builder_link(builder, arena, &g_array_index(items, BuildItem, 0), (int)items->len, bundle, err);
}

void finale_accept(Finale *finale, int64_t id, const Measurement *result) {
    finale->results[id - 1] = *result;
    finale->answers++;
}

static const Measurement *result_of(const Finale *finale, int lineup, int t) {
    return &finale->results[lineup * finale->spec->workload->task_count + t];
}

/* The best record has won by itself before, so it need only be ahead. Returns whether a defender lost. */
static bool find_winners(Finale *finale) {
    bool has_upset = false;
    for (int t = 0; t < finale->spec->workload->task_count; t++) {
        Field *field = &finale->fields[t];
        double least = 1;
        for (int lineup = 1; lineup < finale->lineup_count; lineup++) {
            const Timing *timing = &result_of(finale, lineup, t)->timing;
            if (item_of(finale, lineup, t) && (timing->leads || lineup == field->best) &&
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
static double ratio_of(const Finale *finale, int lineup, int t) {
    return lineup == LINEUP_DEFENDERS ? 1 : result_of(finale, lineup, t)->timing.ratio;
}

/* Tasks that kept their schedules count too, since a winner may have gained at its neighbours' cost. */
static bool winners_prevail(const Finale *finale) {
    const Workload *workload = finale->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        gain_ms += workload->tasks[t].weight * result_of(finale, LINEUP_DEFENDERS, t)->comparable_ms *
                   (1 - ratio_of(finale, LINEUP_WINNERS, t));
    return gain_ms > 0;
}

static bool is_all_defaults(const Finale *finale, int lineup) {
    for (int t = 0; t < finale->spec->workload->task_count; t++)
        if (has_default(&finale->fields[t]) && item_of(finale, lineup, t) != finale->fields[t].untuned)
            return false;
    return true;
}

/* The task's time in the untuned model over that in the line-up, or 0 if it has no default schedule. Only the
 * final times that model as a whole. */
static double gain_over_default(const Finale *finale, int lineup, int t) {
    const Field *field = &finale->fields[t];
    if (!has_default(field))
        return 0;
    if (!finale->is_final)
        return ratio_of(finale, field->untuned, t);
    return is_all_defaults(finale, lineup)
               ? 1
               : ratio_of(finale, LINEUP_DEFAULTS, t) / ratio_of(finale, lineup, t);
}

/* By the very figures that would be shown as the latencies before and after. */
static bool defaults_beat(const Finale *finale, int lineup) {
    const Workload *workload = finale->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        if (has_default(&finale->fields[t]))
            gain_ms += workload->tasks[t].weight * result_of(finale, lineup, t)->comparable_ms *
                       (gain_over_default(finale, lineup, t) - 1);
    return gain_ms < 0;
}

static int fastest_lineup(const Finale *finale) {
    if (!finale->is_final)
        return LINEUP_DEFENDERS;
    int tuned = winners_prevail(finale) ? LINEUP_WINNERS : LINEUP_DEFENDERS;
    return defaults_beat(finale, tuned) ? LINEUP_DEFAULTS : tuned;
}

static tn_status check_credible(const Finale *finale, Error *problem) {
    const Workload *workload = finale->spec->workload;
    double model_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        model_ms += workload->tasks[t].weight * result_of(finale, LINEUP_DEFENDERS, t)->comparable_ms;

    if (model_ms <=
        MAX_CREDIBLE_RATIO * finale->expected_ms + CALL_ALLOWANCE_MS * workload->wiring.call_count)
        return TN_OK;
    return error_set(
        problem, "the machine seems too busy: the model took %.0f times as long as its tasks by themselves",
        model_ms / finale->expected_ms);
}

FinaleStep finale_advance(Finale *finale, Error *problem) {
    if (finale->is_decided)
        return FINALE_STORE;

    bool is_complete = finale->answers == finale->lineup_count * finale->spec->workload->task_count;
    finale->answers = 0;
    if (!is_complete)
        return FINALE_MEASURE;
    if (check_credible(finale, problem) != TN_OK)
        return finale->retakes++ < MAX_RETAKES ? FINALE_MEASURE : FINALE_GIVE_UP;

    if (!finale->is_final && (find_winners(finale) || defaults_beat(finale, LINEUP_DEFENDERS))) {
        finale->is_final = true;
        return FINALE_BUILD;
    }
    finale->is_decided = true;
    return FINALE_STORE;
}

tn_status finale_store(Finale *finale, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int tasks = finale->spec->workload->task_count, lineup = fastest_lineup(finale);
    Pick *picks = ARENA_NEW(arena, Pick, tasks);
    double *gains = ARENA_NEW(arena, double, tasks);
    for (int t = 0; t < tasks; t++) {
        picks[t] = (Pick){.schedule = finale->fields[t].items[item_of(finale, lineup, t)].schedule,
                          .latency_ms = result_of(finale, lineup, t)->comparable_ms};
        gains[t] = gain_over_default(finale, lineup, t);
    }
    return job_store_picks(finale->job, picks, finale->rivals, gains, err);
}
