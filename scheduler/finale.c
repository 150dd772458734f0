#include "scheduler/finale.h"

#include "db/picks.h"
#include "measure/contest.h"
#include "scheduler/challengers.h"
#include "scheduler/staging.h"
#include "te/text.h"

#include <math.h>

enum { LEAST_ROUNDS = 7 };
/* What timing one bundle may take, unless LEAST_ROUNDS take longer. A short job gets a short finale. */
static const double BUDGET_MS_PER_TRIAL = 2.5, MOST_BUDGET_MS = 10000;
static const double LEAST_SHARE = 0.002; /* of the model's time, for a task to get challengers */

/* One task's schedules. The first is the defender. */
typedef struct {
    BuildItem items[CONTEST_MAX_LINEUPS];
    int count;
    int best;             /* the item that is the task's best record */
    int untuned;          /* the item that is its default, or -1 */
    int winner;           /* of the heats */
    double untuned_ratio; /* its time over the defender's in the heats, or 0 */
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
    enum { FINALE_HEATS, FINALE_FINAL, FINALE_OVER } stage;
    int lineup_count, answers;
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
    return (int)fmax(fmin(affordable, CONTEST_MAX_ROUNDS), LEAST_ROUNDS) | 1;
}

double finale_duration_ms(const JobStatus *status, double build_ms) {
    double model_ms = status->estimated_ms;
    int turns = CONTEST_MAX_LINEUPS * count_rounds(model_ms, status->trials_done, CONTEST_MAX_LINEUPS) +
                2 * count_rounds(model_ms, status->trials_done, 2);
    return CONTEST_MAX_LINEUPS * status->timed_tasks * build_ms + turns * contest_turn_ms(model_ms);
}

/* The item that a line-up has for a task. */
static int item_of(const Finale *finale, int lineup, int t) {
    const Field *field = &finale->fields[t];
    int item = finale->stage == FINALE_FINAL && lineup ? field->winner : lineup;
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
    finale->lineup_count = finale->stage == FINALE_FINAL ? 2 : 1;
    for (int t = 0; t < tasks; t++) {
        const Field *field = &finale->fields[t];
        if (finale->stage == FINALE_HEATS) {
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
        if (field->untuned >= 0 && field->items[field->untuned].object)
            field->untuned_ratio = field->untuned ? result_of(finale, field->untuned, t)->timing.ratio : 1;
    }
    return has_upset;
}

/* Tasks that kept their schedules count too, since a winner may have gained at its neighbours' cost. */
static bool winners_prevail(const Finale *finale) {
    const Workload *workload = finale->spec->workload;
    double gain_ms = 0;
    for (int t = 0; t < workload->task_count; t++)
        gain_ms += workload->tasks[t].weight * result_of(finale, 0, t)->comparable_ms *
                   (1 - result_of(finale, 1, t)->timing.ratio);
    return gain_ms > 0;
}

static tn_status store_lineup(Finale *finale, int lineup, Error *err) {
    int tasks = finale->spec->workload->task_count;
    Pick *picks = ARENA_NEW(finale->arena, Pick, tasks);
    double *gains = ARENA_NEW(finale->arena, double, tasks);
    for (int t = 0; t < tasks; t++) {
        const Field *field = &finale->fields[t];
        const Measurement *result = result_of(finale, lineup, t);
        int item = item_of(finale, lineup, t);
        picks[t] = (Pick){.schedule = field->items[item].schedule, .latency_ms = result->comparable_ms};
        gains[t] = item == field->untuned ? 1 : field->untuned_ratio / (item ? result->timing.ratio : 1);
    }
    finale->stage = FINALE_OVER;
    return job_store_picks(finale->job, picks, finale->rivals, gains, err);
}

tn_status finale_advance(Finale *finale, bool *is_spent, Error *err) {
    *is_spent = finale->answers == finale->lineup_count * finale->spec->workload->task_count;
    finale->answers = 0;
    if (!*is_spent)
        return TN_OK;
    if (finale->stage == FINALE_FINAL)
        return store_lineup(finale, winners_prevail(finale), err);
    if (!find_winners(finale))
        return store_lineup(finale, 0, err);
    finale->stage = FINALE_FINAL;
    return TN_OK;
}

bool finale_is_over(const Finale *finale) {
    return finale->stage == FINALE_OVER;
}
