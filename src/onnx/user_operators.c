#include "onnx/user_operators.h"

#include "base/file.h"
#include "onnx/operators/defined.h"
#include "te/text.h"

static tn_status add_definition(UserOperators *operators, const Binding *binding, Error *err) {
    const char *text = NULL, *dot = strrchr(binding->name, '.');
    TeProgram *program = NULL;
    TRY(file_read_text(operators->arena, binding->text, &text, err));
    TRY(te_parse(operators->arena, text, binding->text, &program, err));

    UserDefinition *definition = ARENA_NEW(operators->arena, UserDefinition, 1);
    *definition = (UserDefinition){{dot ? dot + 1 : binding->name, 0, ANY_COUNT - 1, TE_TAKES_ANY, 0,
                                    .build = user_definition_build, .domain = ""},
                                   binding->name,
                                   binding->text,
                                   program};
    g_ptr_array_add(operators->definitions, definition);
    return TN_OK;
}

static tn_status check_function(const Binding *call, Error *err) {
    if (g_regex_match_simple("\\A(?!tuned_|TUNED_)[A-Za-z][A-Za-z0-9_]{0,199}\\z", call->text, G_REGEX_RAW,
                             0))
        return TN_OK;
    error_format(err, "--call %s=%s: expected the name of a C function", call->name, call->text);
    error_format_hint(err, "letters, digits and _, with a letter first, and not starting with tuned_");
    return TN_USAGE;
}

tn_status user_operators_load(Arena *arena, const ParsedBindings *bindings, FusionPatterns patterns,
                              UserOperators *operators, Error *err) {
    *operators = (UserOperators){
        arena, g_ptr_array_new(), bindings->calls, {ARENA_NEW(arena, FusionPattern, patterns.count), 0}};
    for (int d = 0; d < bindings->definitions.count; d++)
        TRY(add_definition(operators, &bindings->definitions.items[d], err));
    for (int c = 0; c < bindings->calls.count; c++)
        TRY(check_function(&bindings->calls.items[c], err));

    for (int p = 0; p < patterns.count; p++) {
        FusionPattern pattern = patterns.items[p];
        pattern.is_leftover = false;
        if (bindings_find(&bindings->calls, pattern.name))
            operators->called_patterns.items[operators->called_patterns.count++] = pattern;
    }
    return TN_OK;
}

void user_operators_clear(UserOperators *operators) {
    g_clear_pointer(&operators->definitions, g_ptr_array_unref);
}

const Operator *user_operators_find(const UserOperators *operators, const Onnx__Node *node) {
    g_autofree char *name =
        operators->definitions->len ? onnx_operator_name(node->domain, node->op_type) : NULL;
    for (guint d = 0; d < operators->definitions->len; d++) {
        const UserDefinition *definition = operators->definitions->pdata[d];
        if (g_str_equal(definition->full_name, name))
            return &definition->row;
    }
    return NULL;
}

const char *user_function_of_pattern(const UserOperators *operators, const char *name) {
    const Binding *call = bindings_find(&operators->calls, name);
    return call ? call->text : NULL;
}

const char *user_function_of_node(const UserOperators *operators, const Onnx__Node *node) {
    g_autofree char *name = operators->calls.count ? onnx_operator_name(node->domain, node->op_type) : NULL;
    return name ? user_function_of_pattern(operators, name) : NULL;
}

static tn_status refuse_name(const char *option, const char *name, Error *err) {
    error_format(err, "%s names \"%s\", which the model does not use", option, name);
    return error_hint(err, "an operator as `tuned info` lists it, with its domain");
}

tn_status user_operators_check_used(const UserOperators *operators, GHashTable *used, Error *err) {
    for (guint d = 0; d < operators->definitions->len; d++) {
        const UserDefinition *definition = operators->definitions->pdata[d];
        if (!g_hash_table_contains(used, definition->full_name))
            return refuse_name("--define", definition->full_name, err);
    }

    for (const Binding *call = operators->calls.items;
         call && call < operators->calls.items + operators->calls.count; call++) {
        bool is_known = g_hash_table_contains(used, call->name);
        for (int p = 0; p < operators->called_patterns.count; p++)
            is_known |= g_str_equal(operators->called_patterns.items[p].name, call->name);
        if (!is_known)
            return refuse_name("--call", call->name, err);
    }
    return TN_OK;
}
