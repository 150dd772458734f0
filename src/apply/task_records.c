#include "apply/task_records.h"

#include "apply/safeguards.h"
#include "apply/setting.h"
#include "db/picks.h"
#include "schedule/data/text.h"

enum {
    UNTUNED_TASKS_LISTED = 8,
    MAX_DIRECT_CANDIDATES = 256, /* of a task's fastest records, among which a direct one is looked for */
};

static tn_status find_records(Arena *arena, const ApplyRequest *request, int task, TaskRecords *known,
                              Choice *choice, Error *err) {
    const char *key = request->model->tasks[task].key;
    choice->source = SOURCE_DEFAULT;
    if (!request->db)
        return TN_OK;
    known->records = ARENA_NEW(arena, BestRecord, 1);
    TRY(db_best(request->db, arena, (TaskIn){key, &request->setting, ""}, known->records, err));
    if (known->records->schedule) {
        known->record_count = 1;
        choice->source = SOURCE_EXACT;
        return TN_OK;
    }
    choice->source = SOURCE_ADAPTED;
    return db_best_elsewhere(request->db, arena, key, &request->setting, &known->records,
                             &known->record_count, err);
}

/* What won inside this very model comes before what won by itself. */
static tn_status prefer_picks(Arena *arena, const ApplyRequest *request, TaskRecords known[],
                              const Choice choices[], Error *err) {
    const Model *model = request->model;
    StoredTask *tasks = ARENA_NEW(arena, StoredTask, model->task_count);
    for (int t = 0; t < model->task_count; t++)
        tasks[t] = (StoredTask){.key = model->tasks[t].key, .weight = model->tasks[t].weight, .sizes = ""};
    StoredJob job = {.tasks = tasks, .task_count = model->task_count, .setting = request->setting};
    Pick *picks = NULL;
    TRY(db_picks_at_any_sizes(request->db, arena, &job, &picks, err));
    for (int t = 0; t < model->task_count; t++) {
        if (!picks[t].is_current || choices[t].source != SOURCE_EXACT)
            continue;
        if (known[t].open) {
            open_task_prefer(arena, known[t].open, &picks[t]);
        } else {
            known[t].records->schedule = picks[t].schedule;
            known[t].records->latency_ms = picks[t].latency_ms;
        }
    }
    return TN_OK;
}

const TeProgram *guarded_program(Arena *arena, const TeProgram *task, const char *text) {
    Schedule *schedule;
    Error ignored;
    bool is_used = schedule_parse(arena, task, text, &schedule, &ignored) == TN_OK &&
                   method_is_guarded(task, schedule->program);
    return is_used ? schedule->program : NULL;
}

bool record_may_be_adapted(const TeProgram *task, const BestRecord *record, const Setting *setting) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = guarded_program(arena, task, record->schedule);
    return !program || method_of(task, program) != METHOD_BALANCED ||
           g_str_equal(record->setting.device, setting->device);
}

static tn_status find_fastest(Arena *arena, const ApplyRequest *request, int t, TaskRecords *known,
                              const Choice *choice, Error *err) {
    const Task *task = &request->model->tasks[t];
    g_autoptr(Arena) scratch = arena_new();
    if (known->open || choice->source != SOURCE_EXACT ||
        (request->model->graph.variant_count == 1 &&
         !guarded_program(scratch, task->program, known->records->schedule)))
        return TN_OK;
    return db_fastest_records(request->db, arena, (TaskIn){task->key, &request->setting, ""},
                              MAX_DIRECT_CANDIDATES, &known->fastest, &known->fastest_count, err);
}

static tn_status check_all_tuned(Arena *arena, const ApplyRequest *request, const Choice choices[],
                                 Error *err) {
    const Model *model = request->model;
    g_autoptr(GString) names = g_string_new(NULL);
    int untuned = 0;
    for (int t = 0; t < model->task_count; t++)
        if (choices[t].source != SOURCE_EXACT && untuned++ < UNTUNED_TASKS_LISTED)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", model->tasks[t].name);
    if (untuned == 0)
        return TN_OK;
    error_format(err, "--require-tuned: %d of %d tasks have no record for %s: %s%s", untuned,
                 model->task_count, apply_setting_text(arena, &request->setting), names->str,
                 untuned > UNTUNED_TASKS_LISTED ? ", ..." : "");
    if (!request->db)
        return error_hint(err, "there is no database here: name one with --db, or run `tuned` on the model");
    return error_hint(
        err, "run `tuned` on the model in this setting with more --trials, or leave out --require-tuned");
}

tn_status task_records_read(Arena *arena, const ApplyRequest *request, TaskRecords known[], Choice choices[],
                            Error *err) {
    const Model *model = request->model;
    Traffic traffic = model->graph.open.typical_count ? traffic_of(arena, model) : (Traffic){0};
    for (int t = 0; t < model->task_count; t++) {
        if (te_symbols(model->tasks[t].program).count > 0)
            TRY(open_task_read(arena, request, traffic, t, &known[t].open, &choices[t], err));
        else
            TRY(find_records(arena, request, t, &known[t], &choices[t], err));
    }

    if (request->db)
        TRY(prefer_picks(arena, request, known, choices, err));
    for (int t = 0; t < model->task_count; t++)
        TRY(find_fastest(arena, request, t, &known[t], &choices[t], err));
    return request->require_tuned ? check_all_tuned(arena, request, choices, err) : TN_OK;
}
