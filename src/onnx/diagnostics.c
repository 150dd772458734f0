#include "onnx/diagnostics.h"

#include "base/text.h"
#include "onnx/format/catalog.h"
#include "onnx/format/file.h"

/* Nobody reads more failed nodes than this, and each costs a walk over the graph. */
enum { MAX_OBSTACLES = 200 };

ImportDiagnostics diagnostics_start(Arena *arena, bool keeps_going) {
    return (ImportDiagnostics){
        .arena = arena,
        .keeps_going = keeps_going,
        .operators = g_ptr_array_new(),
        .obstacles = g_ptr_array_new(),
        .blocked_nodes = g_ptr_array_new(),
        .use_of_name = g_hash_table_new(g_str_hash, g_str_equal),
        .obstacle_of_key = g_hash_table_new(g_str_hash, g_str_equal),
    };
}

void diagnostics_clear(ImportDiagnostics *diagnostics) {
    g_ptr_array_unref(diagnostics->operators);
    g_ptr_array_unref(diagnostics->obstacles);
    g_ptr_array_unref(diagnostics->blocked_nodes);
    g_hash_table_unref(diagnostics->use_of_name);
    g_hash_table_unref(diagnostics->obstacle_of_key);
}

static void add_use(ImportDiagnostics *diagnostics, OperatorUse more) {
    OperatorUse *use = g_hash_table_lookup(diagnostics->use_of_name, more.name);
    if (!use) {
        use = ARENA_NEW(diagnostics->arena, OperatorUse, 1);
        *use = (OperatorUse){.name = arena_printf(diagnostics->arena, "%s", more.name), .is_supported = true};
        g_hash_table_insert(diagnostics->use_of_name, (void *)use->name, use);
        g_ptr_array_add(diagnostics->operators, use);
    }
    use->count += more.count;
    if (use->is_supported && !more.is_supported) {
        use->is_supported = false;
        use->reason = more.reason;
        diagnostics->unsupported_count++;
    }
}

void diagnostics_count_operator(ImportDiagnostics *diagnostics, const char *domain, const char *name,
                                bool is_supported) {
    g_autofree char *full = onnx_operator_name(domain, name);
    add_use(diagnostics,
            (OperatorUse){full, 1, is_supported, is_supported ? NULL : catalog_reason(domain, name)});
}

static void add_obstacle(ImportDiagnostics *diagnostics, Obstacle more) {
    Arena *arena = diagnostics->arena;
    Obstacle *obstacle = more.key ? g_hash_table_lookup(diagnostics->obstacle_of_key, more.key) : NULL;
    if (!obstacle) {
        if (diagnostics->obstacles->len >= MAX_OBSTACLES && more.kind != OBSTACLE_MODEL)
            return;
        obstacle = ARENA_NEW(arena, Obstacle, 1);
        *obstacle = (Obstacle){more.kind, arena_printf(arena, "%s", more.message),
                               arena_printf(arena, "%s", more.hint), 0,
                               more.key ? arena_printf(arena, "%s", more.key) : NULL};
        g_ptr_array_add(diagnostics->obstacles, obstacle);
        if (more.key)
            g_hash_table_insert(diagnostics->obstacle_of_key, (void *)obstacle->key, obstacle);
    }
    obstacle->count += more.count;
}

void diagnostics_add(ImportDiagnostics *diagnostics, ObstacleKind kind, const char *key, const Error *cause) {
    g_autoptr(GRegex) particulars = g_regex_new("\"[^\"]*\"|\\[[^]]*\\]|\\b[0-9]+", G_REGEX_RAW, 0, NULL);
    g_autofree char *general = key ? g_regex_replace_literal(particulars, key, -1, 0, "", 0, NULL) : NULL;
    add_obstacle(diagnostics, (Obstacle){kind, cause->message, cause->hint, 1, general});
}

void diagnostics_merge(ImportDiagnostics *diagnostics, const ImportDiagnostics *from) {
    for (guint i = 0; i < from->operators->len; i++)
        add_use(diagnostics, *(const OperatorUse *)from->operators->pdata[i]);
    for (guint i = 0; i < from->obstacles->len; i++)
        add_obstacle(diagnostics, *(const Obstacle *)from->obstacles->pdata[i]);
    g_ptr_array_extend(diagnostics->blocked_nodes, from->blocked_nodes, NULL, NULL);
    diagnostics->unchecked_count += from->unchecked_count;
}

bool diagnostics_is_clean(const ImportDiagnostics *diagnostics) {
    return diagnostics->obstacles->len == 0 && diagnostics->unsupported_count == 0;
}

bool diagnostics_should_continue(const ImportDiagnostics *diagnostics) {
    if (diagnostics->keeps_going)
        return diagnostics->obstacles->len < MAX_OBSTACLES;
    return diagnostics_is_clean(diagnostics);
}

const char *diagnostics_operator_hint(const ImportDiagnostics *diagnostics) {
    const OperatorUse *first = NULL;
    for (guint i = diagnostics->operators->len; i-- > 0;)
        first = ((const OperatorUse *)diagnostics->operators->pdata[i])->is_supported
                    ? first
                    : diagnostics->operators->pdata[i];
    const char *name = text_shell_quote(diagnostics->arena, first ? first->name : "OPERATOR");
    return arena_printf(
        diagnostics->arena,
        "export the model without %s, or supply %s: --define %s=FILE.te, or --call %s=C_FUNCTION",
        diagnostics->unsupported_count > 1 ? "them" : "it",
        diagnostics->unsupported_count > 1 ? "each" : "it", name, name);
}

static tn_status refuse_operators(const ImportDiagnostics *diagnostics, Error *err) {
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GPtrArray) reasons = g_ptr_array_new();
    for (guint i = 0; i < diagnostics->operators->len; i++) {
        const OperatorUse *use = diagnostics->operators->pdata[i];
        if (use->is_supported)
            continue;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", use->name);
        if (use->reason && !g_ptr_array_find(reasons, use->reason, NULL))
            g_string_append_printf(names, " (%s)", use->reason);
        g_ptr_array_add(reasons, (void *)use->reason);
    }
    error_format(err, "unsupported operator%s: %s", diagnostics->unsupported_count > 1 ? "s" : "",
                 names->str);
    return error_hint(err, "%s", diagnostics_operator_hint(diagnostics));
}

tn_status diagnostics_check(const ImportDiagnostics *diagnostics, Error *err) {
    if (diagnostics->unsupported_count)
        return refuse_operators(diagnostics, err);
    if (diagnostics->obstacles->len == 0)
        return TN_OK;
    const Obstacle *first = diagnostics->obstacles->pdata[0];
    error_format(err, "%s", first->message);
    return error_hint(err, "%s",
                      *first->hint ? first->hint : "`tuned info`, which lists all that is in the way");
}
