/* Turns statements into a program: resolves names, gives bare numbers the type of their surroundings, and
 * hoists each inner reduction into a stage of its own. */
#include "te/range.h"
#include "te/symbols.h"
#include "te/syntax.h"
#include "te/text.h"
#include "te/verify.h"

#include <math.h>
#include <string.h>

/* The type that an expression's surroundings ask for, when they ask for none. */
#define ANY_TYPE DTYPE_COUNT

typedef struct {
    const Token *name;
    Size extent;
} DeclaredAxis;

typedef struct {
    Arena *arena;
    const char *text;
    TeProgram *program;
    const char *stage_name;
    DeclaredAxis axes[TE_MAX_AXES]; /* in scope */
    int axis_count;
    TeSymbols symbols;
    const TeGuard *guards; /* the selects around the expression being built */
    Error *err;
} ProgramBuilder;

static tn_status build(ProgramBuilder *builder, const Syntax *node, DType wanted, const TeExpr **result);

static const char *type_name(DType type) {
    return dtype_info(type)->name;
}

static int find_axis(const ProgramBuilder *builder, const char *name) {
    for (int axis = 0; axis < builder->axis_count; axis++)
        if (strcmp(builder->axes[axis].name->text, name) == 0)
            return axis;
    return -1;
}

static tn_status declare_symbol(ProgramBuilder *builder, const Token *name) {
    if (te_find_symbol(&builder->symbols, name->text) >= 0)
        return TN_OK;
    if (builder->symbols.count == TE_MAX_SYMBOLS)
        return token_error(builder->err, name, "more sizes than the limit of %d", TE_MAX_SYMBOLS);
    builder->symbols.items[builder->symbols.count++] = size_named(name->text, SIZE_USUAL_VALUE);
    return TN_OK;
}

/* An input's shape declares the names in it. Elsewhere an unknown name is more likely a slip. */
static tn_status check_extent(ProgramBuilder *builder, const Syntax *node, bool declares) {
    bool is_arithmetic = node->op >= TE_ADD && node->op <= TE_MAX && node->axis_count == 0;
    if (node->op != TE_AXIS && node->op != TE_LITERAL && node->op != TE_NEG && !is_arithmetic)
        return token_error(builder->err, node->token,
                           "an extent is made of sizes, whole numbers, + - * / %%, min and max");
    for (int i = 0; i < node->count; i++)
        TRY(check_extent(builder, node->args[i], declares));
    if (node->op != TE_AXIS)
        return TN_OK;

    if (declares)
        return declare_symbol(builder, node->token);
    if (te_find_symbol(&builder->symbols, node->token->text) >= 0)
        return TN_OK;
    error_format(builder->err, "unknown size `%s`", node->token->text);
    error_format_hint(builder->err, "a number, or a name from the shape of an input above");
    return token_context(builder->err, node->token);
}

static tn_status build_extent(ProgramBuilder *builder, const Syntax *node, bool declares, Size *extent) {
    const TeExpr *expr = NULL;
    TRY(check_extent(builder, node, declares));
    TRY(build(builder, node, DTYPE_I64, &expr));
    if (!te_is_size(expr, extent))
        return token_error(builder->err, node->token, "the extent is too large, or its expression too long");
    if (size_is_fixed(*extent) && size_value(*extent) < 1)
        return token_error(builder->err, node->token, "an extent is at least 1, not %" G_GINT64_FORMAT,
                           size_value(*extent));
    return TN_OK;
}

static tn_status declare_axes(ProgramBuilder *builder, const AxisSyntax axes[], int count) {
    for (int i = 0; i < count; i++) {
        if (find_axis(builder, axes[i].name->text) >= 0)
            return token_error(builder->err, axes[i].name, "axis `%s` is already declared",
                               axes[i].name->text);
        if (builder->axis_count == TE_MAX_AXES)
            return token_error(builder->err, axes[i].name, "more axes than the limit of %d", TE_MAX_AXES);
        if (te_find_symbol(&builder->symbols, axes[i].name->text) >= 0)
            return token_error(builder->err, axes[i].name, "`%s` is a size, so it cannot name an axis",
                               axes[i].name->text);

        DeclaredAxis axis = {.name = axes[i].name};
        TRY(build_extent(builder, axes[i].extent, false, &axis.extent));
        builder->axes[builder->axis_count++] = axis;
    }
    return TN_OK;
}

static bool parse_integer(const char *digits, bool is_negative, DType type, Scalar *value) {
    guint64 magnitude = 0;
    if (!g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT64, &magnitude, NULL))
        return false;
    value->integer = (int64_t)(is_negative ? -magnitude : magnitude);
    bool is_below_zero = dtype_info(type)->is_signed && value->integer < 0;
    return dtype_round(type, *value).integer == value->integer && is_below_zero == (is_negative && magnitude);
}

static tn_status build_literal(ProgramBuilder *builder, const Syntax *node, DType type,
                               const TeExpr **result) {
    const char *text = node->token->text, *sign = node->is_negative ? "-" : "";
    Scalar value = {.integer = strcmp(text, "true") == 0};
    bool fits = true;
    if (!node->is_untyped) {
        type = DTYPE_BOOL;
    } else if (dtype_info(type)->is_float) {
        value.real = copysign(g_ascii_strtod(text, NULL), node->is_negative ? -1 : 1);
        fits = node->token->kind == TOKEN_NAME || isfinite(dtype_round(type, value).real);
    } else if (node->needs_float) {
        error_format(builder->err, "%s%s is not a whole number, and is used as %s", sign, text,
                     type_name(type));
        error_format_hint(builder->err, "cast the other operand, as in f32(i)");
        return token_context(builder->err, node->token);
    } else {
        fits = parse_integer(text, node->is_negative, type, &value);
    }

    if (!fits)
        return token_error(builder->err, node->token, "%s%s does not fit in %s", sign, text, type_name(type));
    *result = te_literal(builder->arena, type, value);
    return TN_OK;
}

static tn_status build_axis(ProgramBuilder *builder, const Token *name, const TeExpr **result) {
    int axis = find_axis(builder, name->text), symbol = te_find_symbol(&builder->symbols, name->text);
    if (symbol >= 0) {
        *result = te_size(builder->arena, builder->symbols.items[symbol]);
        return TN_OK;
    }
    if (axis < 0 && te_program_find(builder->program, name->text) >= 0)
        return token_error(builder->err, name, "tensor `%s` needs indices in brackets", name->text);
    if (axis < 0)
        return token_error(builder->err, name, "unknown axis `%s`", name->text);
    *result = te_axis(builder->arena, axis);
    return TN_OK;
}

static tn_status build_load(ProgramBuilder *builder, const Syntax *node, const TeExpr **result) {
    const char *name = node->token->text;
    int tensor = te_program_find(builder->program, name);
    if (tensor < 0)
        return token_error(builder->err, node->token,
                           "unknown tensor `%s`; a stage reads only tensors above it", name);
    int rank = builder->program->tensors[tensor].shape.rank;
    if (node->count != rank)
        return token_error(builder->err, node->token, "`%s` has rank %d, but is given %d %s", name, rank,
                           node->count, node->count == 1 ? "index" : "indices");

    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        TRY(build(builder, node->args[d], node->args[d]->needs_float ? ANY_TYPE : DTYPE_I64, &indices[d]));
        if (!te_accepts(TE_MOD, indices[d]->type))
            return token_error(builder->err, node->args[d]->token, "an index must be an integer, not %s",
                               type_name(indices[d]->type));
        indices[d] = te_cast(builder->arena, DTYPE_I64, indices[d]);
    }
    *result = te_load(builder->arena, tensor, builder->program->tensors[tensor].type, rank, indices);
    return TN_OK;
}

static tn_status build_cast(ProgramBuilder *builder, const Syntax *node, const TeExpr **result) {
    DType type = node->cast_type, wanted = type;
    if (dtype_is_half(type))
        wanted = DTYPE_F32;
    else if (!dtype_info(type)->is_float && (node->args[0]->needs_float || type == DTYPE_BOOL))
        wanted = DTYPE_F64;
    TRY(build(builder, node->args[0], wanted, result));
    *result = te_cast(builder->arena, type, *result);
    return TN_OK;
}

static tn_status build_bitcast(ProgramBuilder *builder, const Syntax *node, const TeExpr **result) {
    TRY(build(builder, node->args[0], ANY_TYPE, result));
    if (!te_can_bitcast((*result)->type, node->cast_type))
        return token_error(builder->err, node->token,
                           "`%s` is not defined on %s: it needs numbers of one size", node->token->text,
                           type_name((*result)->type));
    *result = te_bitcast(builder->arena, node->cast_type, *result);
    return TN_OK;
}

static tn_status check_operand(ProgramBuilder *builder, const Syntax *node, DType type) {
    if (te_accepts(node->op, type))
        return TN_OK;
    error_format(builder->err, "`%s` is not defined on %s", node->token->text, type_name(type));
    if (te_accepts(node->op, DTYPE_F32))
        error_format_hint(builder->err, "cast the operand, as in f32(x)");
    return token_context(builder->err, node->token);
}

/* The last two arguments of `node`, which must agree in type. The typed one goes first. They are a select's
 * branches if `condition` is not null. */
static tn_status build_pair(ProgramBuilder *builder, const Syntax *node, DType wanted,
                            const TeExpr *condition, const TeExpr *pair[2]) {
    const Syntax *const *sides = &node->args[node->count - 2];
    if (!node->is_untyped)
        wanted = sides[0]->needs_float || sides[1]->needs_float ? DTYPE_F32 : DTYPE_I64;
    const TeGuard *outer = builder->guards;
    for (int step = 0; step < 2; step++) {
        int side = step ^ sides[0]->is_untyped;
        TeGuard guard = {condition, side == 0, outer};
        builder->guards = condition ? &guard : outer;
        tn_status status = build(builder, sides[side], wanted, &pair[side]);
        builder->guards = outer;
        TRY(status);
        wanted = pair[side]->type;
    }

    if (pair[0]->type == pair[1]->type)
        return TN_OK;
    error_format(builder->err, "`%s` mixes %s and %s", node->token->text, type_name(pair[0]->type),
                 type_name(pair[1]->type));
    error_format_hint(builder->err, "cast one side, as in %s(x)", type_name(pair[0]->type));
    return token_context(builder->err, node->token);
}

static tn_status build_operation(ProgramBuilder *builder, const Syntax *node, DType wanted,
                                 const TeExpr **result) {
    const TeExpr *pair[2] = {NULL, NULL}, *condition = NULL;
    if (node->op == TE_SELECT) {
        TRY(build(builder, node->args[0], ANY_TYPE, &condition));
        if (condition->type != DTYPE_BOOL)
            return token_error(builder->err, node->args[0]->token, "a condition must be bool, not %s",
                               type_name(condition->type));
    }

    if (node->count == 1)
        TRY(build(builder, node->args[0], node->is_untyped ? wanted : ANY_TYPE, &pair[0]));
    else
        TRY(build_pair(builder, node, wanted, condition, pair));
    TRY(check_operand(builder, node, pair[0]->type));

    if (condition)
        *result = te_select(builder->arena, condition, pair[0], pair[1]);
    else if (node->count == 1)
        *result = te_unary(builder->arena, node->op, pair[0]);
    else
        *result = te_binary(builder->arena, node->op, pair[0], pair[1]);
    return TN_OK;
}

/* Declares the axes of a reduction, and of those of its kind directly inside it, and builds their body. */
static tn_status build_reduced(ProgramBuilder *builder, const Syntax *node, DType wanted,
                               const TeExpr **body) {
    const Syntax *inner = node;
    for (; inner->axis_count > 0 && inner->op == node->op; inner = inner->args[0])
        TRY(declare_axes(builder, inner->axes, inner->axis_count));
    TRY(build(builder, inner, wanted, body));
    return check_operand(builder, node, (*body)->type);
}

/* Gives `stage` the axes in scope that `kept` has a bit for; those from `first_reduced` on are reduced. */
static void set_axes_and_body(ProgramBuilder *builder, TeTensor *stage, uint32_t kept, int first_reduced,
                              const TeExpr *body) {
    const TeExpr *renumbered[TE_MAX_AXES] = {NULL};
    for (int axis = 0; axis < builder->axis_count; axis++) {
        if (axis < first_reduced && !(kept >> axis & 1))
            continue;
        renumbered[axis] = te_axis(builder->arena, te_axis_count(stage));
        stage->axis_names[te_axis_count(stage)] =
            arena_printf(builder->arena, "%s", builder->axes[axis].name->text);
        if (axis < first_reduced)
            stage->shape.dims[stage->shape.rank++] = builder->axes[axis].extent;
        else
            stage->reduce_extents[stage->reduce_count++] = builder->axes[axis].extent;
    }
    stage->type = body->type;
    stage->body = te_substitute(builder->arena, body, renumbered);
}

static tn_status add_tensor(ProgramBuilder *builder, const Token *where, const TeTensor *tensor) {
    if (builder->program->count == TE_MAX_TENSORS)
        return token_error(builder->err, where, "more tensors than the limit of %d", TE_MAX_TENSORS);
    if (te_verify_tensor(builder->program, tensor, builder->program->count, builder->err) != TN_OK)
        return token_context(builder->err, where);
    te_program_add(builder->program, tensor);
    return TN_OK;
}

static const char *unused_name(ProgramBuilder *builder, const Token *reducer) {
    const char *name = arena_printf(builder->arena, "%s_%s", builder->stage_name, reducer->text);
    for (int n = 2; strstr(builder->text, name) || te_program_find(builder->program, name) >= 0; n++)
        name = arena_printf(builder->arena, "%s_%d_%s", builder->stage_name, n, reducer->text);
    return name;
}

static bool has_loaded_index(const TeExpr *expr) {
    for (int i = 0; i < expr->count; i++)
        if (expr->args[i]->has_load && (expr->op == TE_LOAD || has_loaded_index(expr->args[i])))
            return true;
    return false;
}

/* Adds a stage over the outer axes that `body` uses, and gives the load of it. */
static tn_status hoist(ProgramBuilder *builder, const Syntax *node, int outer_axes, const TeExpr *body,
                       const TeExpr **load) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < outer_axes; axis++) {
        if (!(body->axes >> axis & 1))
            continue;
        if (rank == SHAPE_MAX_RANK)
            return token_error(builder->err, node->token, "the reduction depends on more than %d outer axes",
                               SHAPE_MAX_RANK);
        indices[rank++] = te_axis(builder->arena, axis);
    }
    TeTensor stage = {.name = unused_name(builder, node->token), .kind = TE_STAGE, .reducer = node->op};
    set_axes_and_body(builder, &stage, body->axes, outer_axes, body);
    TRY(add_tensor(builder, node->token, &stage));
    *load = te_load(builder->arena, builder->program->count - 1, body->type, rank, indices);
    return TN_OK;
}

/* The hoisted stage is computed everywhere, so it repeats the selects around it if its loads need them. */
static tn_status build_reduction(ProgramBuilder *builder, const Syntax *node, DType wanted,
                                 const TeExpr **result) {
    int outer_axes = builder->axis_count;
    const TeExpr *body = NULL;
    TRY(build_reduced(builder, node, wanted, &body));
    if (has_loaded_index(body) || hoist(builder, node, outer_axes, body, result) != TN_OK) {
        const TeExpr *zero = te_number(builder->arena, body->type, 0);
        for (const TeGuard *select = builder->guards; select; select = select->outer)
            body = te_select(builder->arena, select->condition, select->holds ? body : zero,
                             select->holds ? zero : body);
        TRY(hoist(builder, node, outer_axes, body, result));
    }
    builder->axis_count = outer_axes;
    return TN_OK;
}

/* `wanted` matters only to an untyped node. */
static tn_status build(ProgramBuilder *builder, const Syntax *node, DType wanted, const TeExpr **result) {
    if (wanted == ANY_TYPE)
        wanted = node->needs_float ? DTYPE_F32 : DTYPE_I64;
    if (node->axis_count > 0)
        return build_reduction(builder, node, wanted, result);
    switch (node->op) {
    case TE_LITERAL: return build_literal(builder, node, wanted, result);
    case TE_AXIS: return build_axis(builder, node->token, result);
    case TE_LOAD: return build_load(builder, node, result);
    case TE_CAST: return build_cast(builder, node, result);
    case TE_BITCAST: return build_bitcast(builder, node, result);
    default: return build_operation(builder, node, wanted, result);
    }
}

static tn_status build_stage(ProgramBuilder *builder, const Statement *statement, TeTensor *stage) {
    const TeExpr *body = NULL;
    TRY(declare_axes(builder, statement->axes, statement->rank));
    if (statement->body->axis_count > 0) {
        stage->reducer = statement->body->op;
        TRY(build_reduced(builder, statement->body, ANY_TYPE, &body));
    } else {
        TRY(build(builder, statement->body, ANY_TYPE, &body));
    }
    set_axes_and_body(builder, stage, UINT32_MAX, statement->rank, body);
    return TN_OK;
}

static tn_status build_table(ProgramBuilder *builder, const Statement *statement, TeTensor *table) {
    if (statement->value_count != te_fixed_elements(table))
        return token_error(builder->err, statement->name,
                           "`%s` has %" G_GINT64_FORMAT " elements, but %d values", table->name,
                           te_fixed_elements(table), statement->value_count);
    void *data = arena_alloc(builder->arena, 1, te_fixed_bytes(table));
    for (int i = 0; i < statement->value_count; i++) {
        const TeExpr *value = NULL;
        TRY(build(builder, statement->values[i], table->type, &value));
        if (value->op != TE_LITERAL || value->type != table->type)
            return token_error(builder->err, statement->values[i]->token, "expected a constant of type %s",
                               type_name(table->type));
        dtype_store(table->type, data, i, value->value);
    }
    table->table = data;
    return TN_OK;
}

static tn_status build_shape(ProgramBuilder *builder, const Statement *statement, SymShape *shape) {
    *shape = (SymShape){.rank = statement->rank};
    for (int d = 0; d < shape->rank; d++)
        TRY(build_extent(builder, statement->axes[d].extent, statement->kind == TE_INPUT, &shape->dims[d]));
    if (sym_shape_check(shape, builder->err) != TN_OK)
        return token_context(builder->err, statement->name);
    if ((statement->kind == TE_CONST || statement->kind == TE_TABLE) && !sym_shape_is_fixed(shape))
        return token_error(builder->err, statement->name, "the shape of a `const` must be fixed");
    return TN_OK;
}

static tn_status build_statement(ProgramBuilder *builder, const Statement *statement) {
    TeTensor tensor = {.name = arena_printf(builder->arena, "%s", statement->name->text),
                       .kind = statement->kind,
                       .pitch = statement->pitch,
                       .is_in_place = statement->is_in_place,
                       .is_cold = statement->is_cold,
                       .is_output = statement->is_output};
    if (te_program_find(builder->program, tensor.name) >= 0)
        return token_error(builder->err, statement->name, "`%s` is already defined", tensor.name);

    SymShape shape;
    builder->stage_name = tensor.name;
    builder->axis_count = 0;
    TRY(build_shape(builder, statement, &shape));
    if (tensor.kind == TE_STAGE) {
        TRY(build_stage(builder, statement, &tensor));
    } else {
        tensor.type = statement->type;
        tensor.shape = shape;
    }
    if (tensor.kind == TE_TABLE)
        TRY(build_table(builder, statement, &tensor));
    return add_tensor(builder, statement->name, &tensor);
}

static tn_status build_program(ProgramBuilder *builder) {
    g_autoptr(Arena) syntax_arena = arena_new();
    const Token *cursor = NULL;
    TRY(te_tokenize(syntax_arena, builder->text, &cursor, builder->err));
    bool has_output = false;
    while (cursor->kind != TOKEN_END) {
        Statement statement;
        TRY(te_read_statement(syntax_arena, &cursor, &statement, builder->err));
        for (int s = 0; s < statement.symbol_count; s++)
            TRY(declare_symbol(builder, &statement.name[2 * (ptrdiff_t)s]));
        if (statement.symbol_count == 0)
            TRY(build_statement(builder, &statement));
        has_output |= statement.is_output;
    }
    if (has_output)
        return TN_OK;
    error_format(builder->err,
                 builder->program->count ? "the program has no output" : "the program is empty");
    error_format_hint(builder->err, "mark a stage, as in: output y[i:8] = x[i] * 2.0");
    return token_context(builder->err, cursor);
}

tn_status te_parse(Arena *arena, const char *text, const char *origin, TeProgram **program, Error *err) {
    ProgramBuilder builder = {.arena = arena, .text = text, .program = te_program_new(arena), .err = err};
    if (build_program(&builder) == TN_OK) {
        *program = builder.program;
        return TN_OK;
    }
    g_autofree char *message = g_strconcat(origin, ":", err->message, NULL);
    g_strlcpy(err->message, message, sizeof err->message);
    return TN_FAILED;
}
