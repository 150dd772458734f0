#include "onnx/findings.h"

#include "onnx/bindings.h"
#include "onnx/catalog.h"
#include "onnx/file.h"

/* Nobody reads more failed nodes than this, and each costs a walk over the graph. */
enum { MAX_OBSTACLES = 200 };
/* Of tensors in a hint. */
enum { MAX_CUT_TENSORS = 12 };

Findings findings_start(Arena *arena, bool wants_all) {
    return (Findings){
        .arena = arena,
        .wants_all = wants_all,
        .operators = g_ptr_array_new(),
        .obstacles = g_ptr_array_new(),
        .cut = g_ptr_array_new(),
        .use_of_name = g_hash_table_new(g_str_hash, g_str_equal),
        .obstacle_of_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

void findings_clear(Findings *findings) {
    g_ptr_array_unref(findings->operators);
    g_ptr_array_unref(findings->obstacles);
    g_ptr_array_unref(findings->cut);
    g_hash_table_unref(findings->use_of_name);
    g_hash_table_unref(findings->obstacle_of_key);
}

void findings_count(Findings *findings, const char *domain, const char *name, bool is_supported) {
    g_autofree char *full =
        onnx_domain_is_standard(domain) ? g_strdup(name) : g_strconcat(domain, ".", name, NULL);
    OperatorUse *use = g_hash_table_lookup(findings->use_of_name, full);
    if (!use) {
        use = ARENA_NEW(findings->arena, OperatorUse, 1);
        *use = (OperatorUse){.name = arena_printf(findings->arena, "%s", full), .is_supported = true};
        g_hash_table_insert(findings->use_of_name, (void *)use->name, use);
        g_ptr_array_add(findings->operators, use);
    }
    use->count++;
    if (use->is_supported && !is_supported) {
        use->is_supported = false;
        use->reason = catalog_reason(domain, name);
        findings->unsupported_count++;
    }
}

void findings_add(Findings *findings, ObstacleKind kind, const char *key, const Error *cause) {
    Obstacle *obstacle = key ? g_hash_table_lookup(findings->obstacle_of_key, key) : NULL;
    if (!obstacle) {
        if (findings->obstacles->len >= MAX_OBSTACLES && kind != OBSTACLE_MODEL)
            return;
        obstacle = ARENA_NEW(findings->arena, Obstacle, 1);
        *obstacle = (Obstacle){kind, arena_printf(findings->arena, "%s", cause->message),
                               arena_printf(findings->arena, "%s", cause->hint), 0};
        g_ptr_array_add(findings->obstacles, obstacle);
        if (key)
            g_hash_table_insert(findings->obstacle_of_key, g_strdup(key), obstacle);
    }
    obstacle->count++;
}

bool findings_go_on(const Findings *findings) {
    if (findings->wants_all)
        return findings->obstacles->len < MAX_OBSTACLES;
    return findings->obstacles->len == 0 && findings->unsupported_count == 0;
}

const char *findings_operator_hint(const Findings *findings) {
    if (findings->cut->len == 0)
        return "export the model without them";
    g_autoptr(GString) options = g_string_new(NULL);
    for (guint i = 0; i < MIN(findings->cut->len, MAX_CUT_TENSORS); i++)
        g_string_append_printf(options, " --output %s",
                               bindings_quote(findings->arena, findings->cut->pdata[i]));
    if (findings->cut->len > MAX_CUT_TENSORS)
        g_string_append(options, " ...");
    return arena_printf(
        findings->arena,
        findings->cuts_at_nms
            ? "cut the detector before its NonMaxSuppression with%s, and suppress in your own code"
            : "compile the part before them with%s, or export without them",
        options->str);
}

static tn_status refuse_operators(const Findings *findings, Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < findings->operators->len; i++) {
        const OperatorUse *use = findings->operators->pdata[i];
        if (use->is_supported)
            continue;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", use->name);
        if (use->reason)
            g_string_append_printf(names, " (%s)", use->reason);
    }
    error_format(err, "unsupported operator%s: %s", findings->unsupported_count > 1 ? "s" : "", names->str);
    return error_hint(err, "%s", findings_operator_hint(findings));
}

tn_status findings_check(const Findings *findings, Error *err) {
    if (findings->unsupported_count)
        return refuse_operators(findings, err);
    if (findings->obstacles->len == 0)
        return TN_OK;
    const Obstacle *first = findings->obstacles->pdata[0];
    error_format(err, "%s", first->message);
    return error_hint(err, "%s",
                      *first->hint ? first->hint : "`tuned info`, which lists all that is in the way");
}
