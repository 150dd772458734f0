#include "apply/setting.h"

#include "db/records.h"

enum { SAME_THREADS = 1, SAME_DEVICE = 2, SAME_TARGET = 4 }; /* weighted by how much each matters */

const char *apply_setting_text(Arena *arena, const Setting *setting) {
    bool is_plain = g_regex_match_simple("\\A[A-Za-z0-9_.+-]+\\z", setting->device, G_REGEX_RAW, 0);
    g_autofree char *device = is_plain ? g_strdup(setting->device) : g_shell_quote(setting->device);
    return arena_printf(arena, "--target %s --threads %d --device %s", setting->target, setting->threads,
                        device);
}

static int agreement(const Setting *wanted, const Setting *offered) {
    return (!wanted->target || g_str_equal(wanted->target, offered->target) ? SAME_TARGET : 0) |
           (!wanted->device || g_str_equal(wanted->device, offered->device) ? SAME_DEVICE : 0) |
           (!wanted->threads || wanted->threads == offered->threads ? SAME_THREADS : 0);
}

/* Moves the offers that agree best to the front, and returns their number. */
static int keep_closest(const Setting *wanted, Setting offers[], int count) {
    int best = 0, kept = 0;
    for (int i = 0; i < count; i++)
        best = MAX(best, agreement(wanted, &offers[i]));
    for (int i = 0; i < count; i++)
        if (agreement(wanted, &offers[i]) == best)
            offers[kept++] = offers[i];
    return kept;
}

/* Whether `keys` holds more than half of the variant's tasks, with at least half of its arithmetic. */
static bool covers_variant(const Model *model, int variant, GHashTable *keys) {
    g_autofree bool *is_counted = g_new0(bool, model->task_count);
    int task_balance = 0;
    double flop_balance = 0;
    for (int c = model->graph.first_calls[variant]; c < model->graph.first_calls[variant + 1]; c++) {
        int t = model->graph.calls[c].task, sign = g_hash_table_contains(keys, model->tasks[t].key) ? 1 : -1;
        flop_balance += sign * model->tasks[t].flops;
        task_balance += is_counted[t] ? 0 : sign;
        is_counted[t] = true;
    }
    return task_balance > 0 && flop_balance >= 0;
}

/* Unrelated models share a task now and then, such as a softmax over 1,000 classes. So a setting counts only
 * if its jobs took on most of this model, however few trials they have had. */
static tn_status keep_relevant(Database *db, const Model *model, Setting offers[], int *count, Error *err) {
    int kept = 0;
    for (int i = 0; i < *count; i++) {
        g_autoptr(Arena) arena = arena_new();
        const char **keys = NULL;
        TRY(db_tasks_in_setting(db, arena, &offers[i], &keys, err));
        g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
        for (; *keys; keys++)
            g_hash_table_add(known, (void *)*keys);

        bool is_relevant = false;
        for (int v = 0; v < model->graph.variant_count && !is_relevant; v++)
            is_relevant = covers_variant(model, v, known);
        if (is_relevant)
            offers[kept++] = offers[i];
    }
    *count = kept;
    return TN_OK;
}

static tn_status list_choices(Arena *arena, Database *db, const Model *model, const Setting offers[],
                              int count, Error *err) {
    g_autoptr(GString) list = g_string_new(NULL);
    for (int i = 0; i < count; i++) {
        int tuned = 0;
        for (int t = 0; t < model->task_count; t++) {
            BestRecord *bests = NULL;
            int sizes = 0;
            TRY(db_best_at_all_sizes(db, arena, model->tasks[t].key, &offers[i], &bests, &sizes, err));
            tuned += sizes > 0;
        }
        g_string_append_printf(list, "\n%s (%d of %d tasks)", apply_setting_text(arena, &offers[i]), tuned,
                               model->task_count);
    }
    error_format(err, "the database has records for this model in several settings:%s", list->str);
    return error_hint(err, "choose one with --target, --threads or --device");
}

tn_status apply_complete_setting(Arena *arena, Database *db, const Model *model, Setting *setting,
                                 Error *err) {
    const char **keys = ARENA_NEW(arena, const char *, model->task_count);
    for (int t = 0; t < model->task_count; t++)
        keys[t] = model->tasks[t].key;
    Setting *offers = NULL;
    int count = 0;
    TRY(db_settings(db, arena, keys, model->task_count, &(Setting){.precision = setting->precision}, &offers,
                    &count, err));
    TRY(keep_relevant(db, model, offers, &count, err));
    count = keep_closest(setting, offers, count);
    if (count == 0)
        return TN_OK;
    Setting chosen = *setting;
    chosen.target = chosen.target ? chosen.target : offers[0].target;
    chosen.threads = chosen.threads ? chosen.threads : offers[0].threads;
    chosen.device = chosen.device ? chosen.device : offers[0].device;
    for (int i = 1; i < count; i++)
        if (agreement(&chosen, &offers[i]) != agreement(&chosen, &offers[0]))
            return list_choices(arena, db, model, offers, count, err);
    *setting = chosen;
    return TN_OK;
}
