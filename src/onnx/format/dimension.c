/* sum = product (("+" | "-") product)*,  product = atom (("*" | "//" | "%") atom)*,
 * atom = number | name | "(" sum ")" | "-" atom. This is how PyTorch and Optimum print sizes. */
#include "onnx/format/dimension.h"

#include <string.h>

/* Also bounds the recursion. */
enum { MAX_EXPRESSION_BYTES = 256 };

typedef struct {
    const char *next;
    DimensionLookup *look_up;
    void *context;
    bool is_malformed;
} DimensionParser;

static bool accept(DimensionParser *parser, const char *symbol) {
    parser->next += strspn(parser->next, " ");
    if (!g_str_has_prefix(parser->next, symbol))
        return false;
    parser->next += strlen(symbol);
    return true;
}

static Size read_sum(DimensionParser *parser);

static Size read_atom(DimensionParser *parser) {
    if (accept(parser, "-"))
        return size_times(read_atom(parser), -1);
    if (accept(parser, "(")) {
        Size value = read_sum(parser);
        parser->is_malformed |= !accept(parser, ")");
        return value;
    }
    size_t length = strspn(parser->next, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    g_autofree char *word = g_strndup(parser->next, length);
    parser->next += length;
    if (length == 0 || g_ascii_isdigit(*word)) {
        guint64 number = 0;
        parser->is_malformed |= !g_ascii_string_to_unsigned(word, 10, 0, SHAPE_MAX_ELEMENTS, &number, NULL);
        return size_of((int64_t)number);
    }
    return parser->look_up(word, parser->context);
}

static Size read_product(DimensionParser *parser) {
    Size value = read_atom(parser);
    for (;;) {
        if (accept(parser, "*")) {
            value = size_mul(value, read_atom(parser));
            continue;
        }
        bool divides = accept(parser, "//");
        if (!divides && !accept(parser, "%"))
            return value;
        Size divisor = read_atom(parser);
        value = size_is(divisor, 0) ? size_invalid() : (divides ? size_div : size_mod)(value, divisor);
    }
}

static Size read_sum(DimensionParser *parser) {
    Size value = read_product(parser);
    for (;;) {
        bool adds = accept(parser, "+");
        if (!adds && !accept(parser, "-"))
            return value;
        value = (adds ? size_add : size_sub)(value, read_product(parser));
    }
}

bool dimension_may_be_name(const char *label) {
    return !strpbrk(label, "+*/%( ") && !g_ascii_isdigit(*label);
}

/* "batch-size" is a name, so a minus alone makes no expression. */
static Size read_label(DimensionParser *parser) {
    const char *label = parser->next, *minus = strchr(label, '-');
    parser->is_malformed = strlen(label) > MAX_EXPRESSION_BYTES ||
                           (dimension_may_be_name(label) && !(minus && g_ascii_isdigit(minus[1])));
    Size value = parser->is_malformed ? size_invalid() : read_sum(parser);
    parser->is_malformed |= *parser->next != '\0';
    SizeBounds bounds = size_bounds(value);
    return parser->is_malformed || bounds.high < 0 || bounds.low > SHAPE_MAX_ELEMENTS ? size_invalid()
                                                                                      : value;
}

/* Some exporters write "?" or "-1" for any size, and two such dimensions need not be equal. */
const char *dimension_label(const Onnx__Dimension *dimension) {
    static const char *const ANY[] = {"", "?", "-1", "None", NULL};
    return g_strv_contains(ANY, dimension->dim_param) ? NULL : dimension->dim_param;
}

Size dimension_evaluate(const char *label, DimensionLookup *look_up, void *context) {
    Size whole = look_up(label, context);
    return size_is_valid(whole)
               ? whole
               : read_label(&(DimensionParser){.next = label, .look_up = look_up, .context = context});
}

static Size collect_name(const char *name, void *names) {
    g_ptr_array_add(names, g_strdup(name));
    return size_of(1);
}

const char *const *dimension_names(Arena *arena, const char *label) {
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    DimensionParser parser = {.next = label, .look_up = collect_name, .context = found, .is_malformed = true};
    if (label)
        read_label(&parser);
    const char **names = ARENA_NEW(arena, const char *, found->len + 2);
    if (parser.is_malformed)
        names[0] = label;
    for (guint i = 0; !parser.is_malformed && i < found->len; i++)
        names[i] = arena_printf(arena, "%s", (const char *)found->pdata[i]);
    return names;
}
