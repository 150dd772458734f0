/* sum = product (("+" | "-") product)*,  product = atom (("*" | "//" | "%") atom)*,
 * atom = number | name | "(" sum ")" | "-" atom. This is how PyTorch and Optimum print sizes. */
#include "onnx/format/dimension.h"

#include "base/integer.h"
#include "base/shape.h"

#include <string.h>

/* Also bounds the recursion. */
enum { MAX_EXPRESSION_BYTES = 256 };

typedef struct {
    const char *next;
    DimensionLookup *look_up;
    void *context;
    bool is_malformed, is_undefined;
} DimensionParser;

static bool accept(DimensionParser *parser, const char *symbol) {
    parser->next += strspn(parser->next, " ");
    if (!g_str_has_prefix(parser->next, symbol))
        return false;
    parser->next += strlen(symbol);
    return true;
}

static int64_t in_range(DimensionParser *parser, int64_t value) {
    bool fits = value >= -SHAPE_MAX_ELEMENTS && value <= SHAPE_MAX_ELEMENTS;
    parser->is_undefined |= !fits;
    return fits ? value : 0;
}

static int64_t read_sum(DimensionParser *parser);

static int64_t read_atom(DimensionParser *parser) {
    if (accept(parser, "-"))
        return -read_atom(parser);
    if (accept(parser, "(")) {
        int64_t value = read_sum(parser);
        parser->is_malformed |= !accept(parser, ")");
        return value;
    }
    size_t length = strspn(parser->next, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    g_autofree char *word = g_strndup(parser->next, length);
    parser->next += length;
    if (length == 0 || g_ascii_isdigit(*word)) {
        guint64 number = 0;
        parser->is_malformed |= !g_ascii_string_to_unsigned(word, 10, 0, SHAPE_MAX_ELEMENTS, &number, NULL);
        return (int64_t)number;
    }
    int64_t value = parser->look_up(word, parser->context);
    parser->is_undefined |= value < 0;
    return value;
}

static int64_t read_product(DimensionParser *parser) {
    int64_t value = read_atom(parser);
    for (;;) {
        if (accept(parser, "*")) {
            int64_t factor = read_atom(parser);
            parser->is_undefined |= __builtin_mul_overflow(value, factor, &value);
            value = in_range(parser, value);
            continue;
        }
        bool divides = accept(parser, "//");
        if (!divides && !accept(parser, "%"))
            return value;
        int64_t divisor = read_atom(parser);
        parser->is_undefined |= divisor == 0;
        if (divisor != 0)
            value = divides ? floor_div(value, divisor) : floor_mod(value, divisor);
    }
}

static int64_t read_sum(DimensionParser *parser) {
    int64_t value = read_product(parser);
    for (;;) {
        bool adds = accept(parser, "+");
        if (!adds && !accept(parser, "-"))
            return value;
        int64_t term = read_product(parser);
        value = in_range(parser, adds ? value + term : value - term);
    }
}

/* "batch-size" is a name, so a minus alone makes no expression. */
static int64_t read_label(DimensionParser *parser) {
    const char *label = parser->next;
    bool has_operator = strpbrk(label, "+*/%( ") || g_ascii_isdigit(*label);
    const char *minus = strchr(label, '-');
    parser->is_malformed =
        strlen(label) > MAX_EXPRESSION_BYTES || !(has_operator || (minus && g_ascii_isdigit(minus[1])));
    int64_t value = parser->is_malformed ? -1 : read_sum(parser);
    parser->is_malformed |= *parser->next != '\0';
    return parser->is_malformed || parser->is_undefined ? -1 : MAX(value, -1);
}

/* Some exporters write "?" or "-1" for any size, and two such dimensions need not be equal. */
const char *dimension_label(const Onnx__Dimension *dimension) {
    static const char *const ANY[] = {"", "?", "-1", "None", NULL};
    return g_strv_contains(ANY, dimension->dim_param) ? NULL : dimension->dim_param;
}

int64_t dimension_evaluate(const char *label, DimensionLookup *look_up, void *context) {
    int64_t whole = look_up(label, context);
    return whole >= 0 ? whole
                      : read_label(&(DimensionParser){.next = label, .look_up = look_up, .context = context});
}

static int64_t collect_name(const char *name, void *names) {
    g_ptr_array_add(names, g_strdup(name));
    return 1;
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
