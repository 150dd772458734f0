/* Recursive descent, with operators and functions taken from the table in expr.c. A statement ends where its
 * expression cannot go on, so it may run over several lines; the next must start a line. */
#include "te/syntax.h"

#include <string.h>

enum {
    MAX_NESTING = 1000,               /* keeps the recursion far from the end of a thread's stack */
    MAX_NODES = 2 * TE_MAX_EXPR_SIZE, /* a literal with its cast is two nodes here, and one in the end */
};

typedef struct {
    Arena *arena;
    const Token *token;
    int nesting, nodes;
    Error *err;
} SyntaxReader;

static tn_status read_expression(SyntaxReader *reader, int min_precedence, const Syntax **result);

static bool is(const Token *token, const char *text) {
    return strcmp(token->text, text) == 0;
}

static bool accept(SyntaxReader *reader, const char *text) {
    bool found = is(reader->token, text);
    reader->token += found;
    return found;
}

static tn_status expected(SyntaxReader *reader, const char *what) {
    if (reader->token->kind == TOKEN_END)
        return token_error(reader->err, reader->token, "expected %s, but the text ends", what);
    return token_error(reader->err, reader->token, "expected %s, found `%s`", what, reader->token->text);
}

static tn_status expect(SyntaxReader *reader, const char *symbol) {
    return accept(reader, symbol) ? TN_OK : expected(reader, arena_printf(reader->arena, "`%s`", symbol));
}

/* Moves to item number `index` of a comma-separated list, or past the list's `closing` symbol. */
static tn_status next_item(SyntaxReader *reader, int index, const char *closing, bool *ended) {
    if (index > 0 && !is(reader->token, closing) && !accept(reader, ","))
        return expected(reader, arena_printf(reader->arena, "`,` or `%s`", closing));
    *ended = accept(reader, closing);
    return TN_OK;
}

static bool is_literal_word(const char *name) {
    return g_strv_contains((const char *const[]){"true", "false", "inf", "nan", NULL}, name);
}

static tn_status read_count(SyntaxReader *reader, int64_t *extent) {
    const Token *token = reader->token;
    if (token->kind != TOKEN_INTEGER)
        return expected(reader, "an extent, which is a positive whole number");
    if (!g_ascii_string_to_signed(token->text, 10, 1, SHAPE_MAX_ELEMENTS, extent, NULL))
        return token_error(reader->err, token, "an extent is between 1 and %" G_GINT64_FORMAT ", not %s",
                           SHAPE_MAX_ELEMENTS, token->text);
    reader->token++;
    return TN_OK;
}

/* A number, or an expression in sizes. */
static tn_status read_extent(SyntaxReader *reader, const Syntax **extent) {
    const Token *first = reader->token;
    bool is_negated_size = is(first, "-") && (first[1].kind == TOKEN_NAME || is(first + 1, "("));
    bool is_negated_product = is(first, "-") && first[1].kind == TOKEN_INTEGER && is(first + 2, "*");
    bool is_expression = first->kind == TOKEN_NAME || is(first, "(") || is_negated_size || is_negated_product;
    if (!is_expression)
        TRY(read_count(reader, &(int64_t){0}));
    reader->token = first;
    return read_expression(reader, 1, extent);
}

static tn_status read_axes(SyntaxReader *reader, const char *closing, int limit, AxisSyntax axes[],
                           int *count) {
    for (*count = 0;; ++*count) {
        bool ended = false;
        TRY(next_item(reader, *count, closing, &ended));
        if (ended)
            return TN_OK;
        if (*count == limit)
            return token_error(reader->err, reader->token, "more axes than the limit of %d", limit);
        if (reader->token->kind != TOKEN_NAME || is_literal_word(reader->token->text))
            return expected(reader, "an axis, as in `i:128`");
        axes[*count].name = reader->token++;
        if (!accept(reader, ":"))
            return expected(reader, "`:` and the axis's extent");
        TRY(read_extent(reader, &axes[*count].extent));
    }
}

static tn_status node_new(SyntaxReader *reader, TeOp op, Syntax **node) {
    if (++reader->nodes > MAX_NODES)
        return token_error(reader->err, reader->token, "the expression is too large; split it into stages");
    *node = ARENA_NEW(reader->arena, Syntax, 1);
    (*node)->op = op;
    (*node)->token = reader->token++;
    return TN_OK;
}

/* An operation on bare numbers is as untyped as they are. */
static const Syntax *inherit_untyped(Syntax *node) {
    const TeOpInfo *info = te_op_info(node->op);
    node->is_untyped = !info->gives_bool && node->op != TE_CAST && node->op != TE_BITCAST;
    node->needs_float = info->takes == TE_TAKES_FLOAT;
    for (int i = node->op == TE_SELECT; i < node->count; i++) {
        node->is_untyped &= node->args[i]->is_untyped;
        node->needs_float |= node->args[i]->needs_float;
    }
    return node;
}

static tn_status read_arguments(SyntaxReader *reader, const char *closing, Syntax *node) {
    for (reader->token++;; node->count++) {
        bool ended = false;
        TRY(next_item(reader, node->count, closing, &ended));
        if (ended)
            return TN_OK;
        if (node->count == SHAPE_MAX_RANK)
            return token_error(reader->err, reader->token, "more indices or arguments than the limit of %d",
                               SHAPE_MAX_RANK);
        TRY(read_expression(reader, 1, &node->args[node->count]));
    }
}

/* The operation written as this symbol with this many operands, or as this function if `arity` is 0. */
static bool find_op(const Token *token, int arity, TeOp *op) {
    for (*op = TE_SELECT; *op < TE_OP_COUNT; ++*op) {
        const TeOpInfo *info = te_op_info(*op);
        if (*info->name && is(token, info->name) && (info->precedence ? info->arity : 0) == arity)
            return true;
    }
    return false;
}

static tn_status read_reduction(SyntaxReader *reader, Syntax *node) {
    const Token *name = node->token;
    if (is(name, "sum") || is(name, "prod"))
        node->op = is(name, "sum") ? TE_ADD : TE_MUL;
    else if (is(name, "min") || is(name, "max"))
        node->op = is(name, "min") ? TE_MIN : TE_MAX;
    else
        return token_error(reader->err, name, "unknown reducer `%s`; there are sum, prod, max and min",
                           name->text);
    AxisSyntax *axes = ARENA_NEW(reader->arena, AxisSyntax, TE_MAX_AXES);
    node->axes = axes;
    reader->token++;
    TRY(read_axes(reader, ")", TE_MAX_AXES, axes, &node->axis_count));
    if (node->axis_count == 0)
        return token_error(reader->err, name, "a reducer needs an axis, as in `%s(k:8)`", name->text);
    node->count = 1;
    return read_expression(reader, 1, &node->args[0]);
}

static tn_status unknown_function(SyntaxReader *reader, const Token *name) {
    g_autoptr(GString) known = g_string_new(NULL);
    for (TeOp op = TE_SELECT; op < TE_OP_COUNT; op++)
        if (*te_op_info(op)->name && te_op_info(op)->precedence == 0)
            g_string_append_printf(known, "%s, ", te_op_info(op)->name);
    error_format(reader->err, "unknown function `%s`", name->text);
    error_format_hint(reader->err, "%sor a cast such as f32(x)", known->str);
    return token_context(reader->err, name);
}

static tn_status read_call(SyntaxReader *reader, Syntax *node) {
    const Token *name = node->token;
    if (is(name, "sum") || is(name, "prod") || (name[2].kind == TOKEN_NAME && is(&name[3], ":")))
        return read_reduction(reader, node);
    if (dtype_from_name(name->text, &node->cast_type))
        node->op = TE_CAST;
    else if (g_str_has_prefix(name->text, "as_") && dtype_from_name(name->text + 3, &node->cast_type))
        node->op = TE_BITCAST;
    else if (!find_op(name, 0, &node->op))
        return unknown_function(reader, name);
    TRY(read_arguments(reader, ")", node));
    int arity = te_op_info(node->op)->arity;
    if (node->count != arity)
        return token_error(reader->err, name, "`%s` takes %d argument%s, not %d", name->text, arity,
                           arity == 1 ? "" : "s", node->count);
    return TN_OK;
}

static tn_status read_named(SyntaxReader *reader, const Syntax **result) {
    Syntax *node = NULL;
    TRY(node_new(reader, TE_AXIS, &node));
    *result = node;
    if (is(reader->token, "[")) {
        node->op = TE_LOAD;
        return read_arguments(reader, "]", node);
    }
    if (is(reader->token, "(")) {
        TRY(read_call(reader, node));
        inherit_untyped(node);
    }
    return TN_OK;
}

static bool is_number(const Token *token) {
    return token->kind == TOKEN_INTEGER || token->kind == TOKEN_REAL ||
           ((is(token, "inf") || is(token, "nan")) && !is(token + 1, "["));
}

static tn_status read_operand(SyntaxReader *reader, const Syntax **result) {
    /* The sign belongs to the literal, or -128 would not fit an i8. */
    bool is_negative = is(reader->token, "-") && is_number(reader->token + 1);
    const Token *token = reader->token += is_negative;
    Syntax *node = NULL;
    TeOp op = TE_LITERAL;

    if (is_number(token) || (is_literal_word(token->text) && !is(token + 1, "["))) {
        TRY(node_new(reader, TE_LITERAL, &node));
        node->is_negative = is_negative;
        node->is_untyped = is_number(token);
        node->needs_float = token->kind != TOKEN_INTEGER;
        *result = node;
        return TN_OK;
    }
    if (token->kind == TOKEN_NAME)
        return read_named(reader, result);
    if (accept(reader, "(")) {
        TRY(read_expression(reader, 1, result));
        return expect(reader, ")");
    }

    if (!find_op(token, 1, &op))
        return expected(reader, "a value");
    TRY(node_new(reader, op, &node));
    node->count = 1;
    TRY(read_expression(reader, te_op_info(op)->precedence, &node->args[0]));
    *result = inherit_untyped(node);
    return TN_OK;
}

static tn_status read_expression(SyntaxReader *reader, int min_precedence, const Syntax **result) {
    if (++reader->nesting > MAX_NESTING)
        return token_error(reader->err, reader->token, "the expression is nested more than %d deep",
                           MAX_NESTING);
    TRY(read_operand(reader, result));
    TeOp op = TE_LITERAL;
    while (find_op(reader->token, 2, &op) && te_op_info(op)->precedence >= min_precedence) {
        Syntax *node = NULL;
        TRY(node_new(reader, op, &node));
        node->count = 2;
        node->args[0] = *result;
        TRY(read_expression(reader, te_op_info(op)->precedence + 1, &node->args[1]));
        *result = inherit_untyped(node);
    }
    reader->nesting--;
    return TN_OK;
}

static tn_status read_table(SyntaxReader *reader, Statement *statement) {
    g_autoptr(GPtrArray) values = g_ptr_array_sized_new(1);
    TRY(expect(reader, "["));
    for (;;) {
        bool ended = false;
        TRY(next_item(reader, (int)values->len, "]", &ended));
        if (ended)
            break;
        const Syntax *value = NULL;
        reader->nodes = 0;
        TRY(read_expression(reader, 1, &value));
        g_ptr_array_add(values, (void *)value);
    }
    statement->kind = TE_TABLE;
    statement->value_count = (int)values->len;
    statement->values = arena_copy(reader->arena, values->pdata, values->len * sizeof(Syntax *));
    return TN_OK;
}

/* At the start of a line, the word is the name of a stage. */
static tn_status read_pitch(SyntaxReader *reader, Statement *statement) {
    return !reader->token->starts_line && accept(reader, "pitch") ? read_count(reader, &statement->pitch)
                                                                  : TN_OK;
}

static tn_status read_declaration(SyntaxReader *reader, Statement *statement) {
    TRY(expect(reader, ":"));
    if (!dtype_from_name(reader->token->text, &statement->type))
        return expected(reader, "a type (f32, f64, f16, bf16, bool, i8 to i64, u8 to u64)");
    reader->token++;

    TRY(expect(reader, "["));
    for (;; statement->rank++) {
        bool ended = false;
        TRY(next_item(reader, statement->rank, "]", &ended));
        if (ended)
            break;
        if (statement->rank == SHAPE_MAX_RANK)
            return token_error(reader->err, reader->token, "more dimensions than the limit of %d",
                               SHAPE_MAX_RANK);
        TRY(read_extent(reader, &statement->axes[statement->rank].extent));
    }

    TRY(read_pitch(reader, statement));
    statement->is_in_place = !reader->token->starts_line && accept(reader, "in_place");
    statement->is_cold = !reader->token->starts_line && accept(reader, "cold");
    if (statement->kind == TE_INPUT && is(reader->token, "="))
        return token_error(reader->err, reader->token, "only a `const` can be given values");
    return accept(reader, "=") ? read_table(reader, statement) : TN_OK;
}

static tn_status read_stage(SyntaxReader *reader, Statement *statement) {
    if (!accept(reader, "["))
        return expected(reader, arena_printf(reader->arena, "the axes of stage `%s`, as in `[i:128]`",
                                             statement->name->text));
    TRY(read_axes(reader, "]", SHAPE_MAX_RANK, statement->axes, &statement->rank));
    TRY(read_pitch(reader, statement));
    TRY(expect(reader, "="));
    return read_expression(reader, 1, &statement->body);
}

static tn_status read_symbols(SyntaxReader *reader, Statement *statement) {
    statement->name = reader->token;
    do {
        if (reader->token->kind != TOKEN_NAME || is_literal_word(reader->token->text))
            return expected(reader, "the name of a size");
        reader->token++;
        statement->symbol_count++;
    } while (accept(reader, ","));
    return TN_OK;
}

static tn_status read_tensor(SyntaxReader *reader, Statement *statement) {
    if (reader->token[1].kind == TOKEN_NAME) { /* otherwise a keyword is just a stage's name */
        if (accept(reader, "input"))
            statement->kind = TE_INPUT;
        else if (accept(reader, "const"))
            statement->kind = TE_CONST;
        else if (!(statement->is_output = accept(reader, "output")))
            return expected(reader, "`input`, `const`, `output` or a stage");
    }
    if (reader->token->kind != TOKEN_NAME)
        return expected(reader, "`input`, `const`, `output` or a stage");
    statement->name = reader->token++;
    return statement->kind == TE_STAGE ? read_stage(reader, statement) : read_declaration(reader, statement);
}

tn_status te_read_statement(Arena *arena, const Token **cursor, Statement *statement, Error *err) {
    SyntaxReader reader = {.arena = arena, .token = *cursor, .err = err};
    *statement = (Statement){.kind = TE_STAGE};
    bool declares_sizes = reader.token[1].kind == TOKEN_NAME && accept(&reader, "size");
    TRY(declares_sizes ? read_symbols(&reader, statement) : read_tensor(&reader, statement));
    *cursor = reader.token;
    if (reader.token->starts_line)
        return TN_OK;
    return expected(&reader, statement->body ? "an operator or the end of the line" : "the end of the line");
}
