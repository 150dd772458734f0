#include "cli/commands/apply_best/targets.h"

#include "apply/setting.h"
#include "base/cpu.h"
#include "measure/process/machine.h"

#include <string.h>

static tn_status choose_setting(Arena *arena, const Options *options, ApplyRequest *request, Error *err) {
    Setting *setting = &request->setting;
    *setting = (Setting){options->target ? request->target.name : NULL, options->threads, options->device,
                         options->precision};
    if (request->db)
        TRY(apply_complete_setting(arena, request->db, request->model, setting, err));
    if (!options->target && !setting->target) {
        TRY(target_resolve("native", &request->target, err));
    } else if (!options->target && target_resolve(setting->target, &request->target, err) != TN_OK) {
        error_format(err, "the model's records are for target \"%s\", which is not built in",
                     setting->target);
        return error_hint(err, "name its file with --target");
    }
    setting->target = request->target.name;
    setting->threads = setting->threads ? setting->threads : machine_cores();
    bool is_foreign = !g_str_equal(target_architecture(arena, &request->target), CPU_ARCHITECTURE);
    if (!setting->device)
        setting->device = is_foreign ? "unknown" : machine_device_key(arena);
    return TN_OK;
}

static int count_features(const Target *target) {
    g_auto(GStrv) features = g_strsplit(target->features, ",", -1);
    return (int)g_strv_length(features);
}

/* Wider vectors, and then more features. */
static int more_demanding_first(const void *left, const void *right) {
    const Target *a = left, *b = right;
    if (a->vector_bytes != b->vector_bytes)
        return b->vector_bytes - a->vector_bytes;
    int features = count_features(b) - count_features(a);
    return features ? features : strcmp(a->name, b->name);
}

tn_status targets_resolve(Arena *arena, const Options *options, GArray *targets, Error *err) {
    g_array_set_size(targets, options->target ? g_strv_length(options->targets) : 1);
    Target *all = &g_array_index(targets, Target, 0);
    for (guint t = 0; options->target && t < targets->len; t++) {
        TRY(target_resolve(options->targets[t], &all[t], err));
        if (!g_str_equal(target_architecture(arena, all), target_architecture(arena, &all[t])))
            return error_usage(err, "%s and %s are for different architectures, which cannot share a library",
                               all->name, all[t].name);
    }
    g_array_sort(targets, more_demanding_first);
    for (guint t = targets->len - 1; t > 0; t--)
        if (g_str_equal(all[t].name, all[t - 1].name))
            g_array_remove_index(targets, t);
    return TN_OK;
}

tn_status targets_make_requests(Arena *arena, const Options *options, const GArray *targets,
                                ApplyRequest common, ApplyRequest **first, Error *err) {
    ApplyRequest *requests = *first = ARENA_NEW(arena, ApplyRequest, targets->len);
    for (guint t = 0; t < targets->len; t++) {
        requests[t] = common;
        requests[t].target = g_array_index(targets, Target, t);
        requests[t].position = (int)t;
        requests[t].fallback = t + 1 < targets->len ? &requests[t + 1] : NULL;
        TRY(choose_setting(arena, options, &requests[t], err));
    }
    return TN_OK;
}
