#include "graph/usual_sizes.h"

#include "graph/open_sizes.h"
#include "te/symbols.h"

#include <string.h>

typedef enum {
    ROLE_LENGTH,
    ROLE_BATCH,
    ROLE_BATCH_OF_PICTURES,
    ROLE_HEIGHT,
    ROLE_WIDTH,
    ROLE_PAST,       /* the tokens in a cache */
    ROLE_NEW_TOKENS, /* those that a run adds to it */
    ROLE_ALL_TOKENS,
    ROLE_COUNT
} SymbolRole;

/* Few are multiples of a tile, so that tuning sees the cost of a tile's tail. */
static const int64_t USUAL_VALUES[ROLE_COUNT][USUAL_SET_COUNT] = {
    [ROLE_LENGTH] = {11, 21, 45, 101, 250},     [ROLE_BATCH] = {1, 8, 1, 4, 1},
    [ROLE_BATCH_OF_PICTURES] = {1, 1, 1, 2, 1}, [ROLE_HEIGHT] = {131, 227, 301, 421, 601},
    [ROLE_WIDTH] = {157, 227, 331, 499, 797},   [ROLE_PAST] = {3, 19, 53, 701, 3},
    [ROLE_NEW_TOKENS] = {21, 1, 1, 1, 379},     [ROLE_ALL_TOKENS] = {24, 20, 54, 702, 382},
};
static const double USUAL_SHARES[USUAL_SET_COUNT] = {0.2, 0.25, 0.25, 0.2, 0.1};
/* With a cache, most runs are steps. The two prompts still take about half of the time. */
static const double DECODER_SHARES[USUAL_SET_COUNT] = {0.04, 0.15, 0.3, 0.5, 0.01};

/* A picture has at most this many channels. A map of features, or a volume, is so many times smaller. */
enum { MAX_PICTURE_CHANNELS = 4, FEATURE_MAP_SHRINKAGE = 6 };
/* The search for values that meet the conditions looks this far from a guess, and then halves the guesses. */
enum { MAX_DISTANCE = 2048, MAX_HALVINGS = 10 };

/* The first dimension of an input that gives a symbol its value. */
typedef struct {
    Size symbol;
    const TeTensor *input;
    int d;
    SymbolRole role;
} SymbolPlace;

static SymbolPlace find_place(const SymbolUses *uses, Size symbol) {
    Size own;
    for (const TeTensor *input = uses->inputs; input < uses->inputs + uses->input_count; input++)
        for (int d = 0; d < input->shape.rank; d++)
            if (size_is_linear(input->shape.dims[d], &own) && size_equal(own, symbol))
                return (SymbolPlace){symbol, input, d, ROLE_LENGTH};
    return (SymbolPlace){.symbol = symbol};
}

static bool is_called(Size symbol, const char *word) {
    g_autofree char *name = g_ascii_strdown(size_as_symbol(symbol)->name, -1);
    return strstr(name, word) != NULL;
}

/* Whether an output is as long as the symbol and some more. */
static bool grows(const SymbolUses *uses, Size symbol) {
    for (guint i = 0; uses->outputs && i < uses->outputs->len; i++) {
        Size more = size_sub(g_array_index(uses->outputs, Size, i), symbol);
        if (!size_is(more, 0) && size_at_most(size_of(0), more) && !size_has_symbol(more, symbol))
            return true;
    }
    return false;
}

/* Whether an input is as long as `all` less `past`, as the new tokens are where a model takes their positions
 * from the end of its mask. */
static bool has_difference(const SymbolUses *uses, Size all, Size past) {
    Size difference = size_sub(all, past), clamped = size_max(difference, size_of(0));
    for (const TeTensor *input = uses->inputs; input < uses->inputs + uses->input_count; input++)
        for (int d = 0; d < input->shape.rank; d++)
            if (size_equal(input->shape.dims[d], difference) || size_equal(input->shape.dims[d], clamped))
                return true;
    return false;
}

static bool is_output_dimension(const SymbolUses *uses, Size symbol) {
    for (guint i = 0; uses->outputs && i < uses->outputs->len; i++)
        if (size_equal(g_array_index(uses->outputs, Size, i), symbol))
            return true;
    return false;
}

static int count_open(const SymShape *shape, int first, int end) {
    int count = 0;
    for (int d = first; d < end; d++)
        count += !size_is_fixed(shape->dims[d]);
    return count;
}

static SymbolRole role_by_itself(const SymbolUses *uses, const SymbolPlace *place, bool has_named_batch) {
    const SymShape *shape = &place->input->shape;
    if (is_called(place->symbol, "batch") ||
        (place->d == 0 && shape->rank > 1 && uses->leads_with_batch && !has_named_batch))
        return ROLE_BATCH;
    if (shape->rank >= 4 && count_open(shape, 1, shape->rank) >= 2)
        return count_open(shape, 1, place->d) ? ROLE_WIDTH : ROLE_HEIGHT;
    if (shape->rank >= 3 && grows(uses, place->symbol) && !is_output_dimension(uses, place->symbol))
        return ROLE_PAST;
    return ROLE_LENGTH;
}

static void find_roles(const SymbolUses *uses, SymbolPlace places[], int count) {
    bool has_named_batch = false, has_role[ROLE_COUNT] = {false};
    for (int s = 0; s < count; s++)
        has_named_batch |= is_called(places[s].symbol, "batch");
    for (SymbolPlace *place = places; place < places + count; place++) {
        place->role = place->input ? role_by_itself(uses, place, has_named_batch) : ROLE_LENGTH;
        has_role[place->role] = true;
    }

    for (SymbolPlace *place = places; place < places + count; place++) {
        bool is_token_count =
            place->input && (!dtype_info(place->input->type)->is_float || grows(uses, place->symbol));
        if (place->role == ROLE_BATCH && has_role[ROLE_HEIGHT])
            place->role = ROLE_BATCH_OF_PICTURES;
        else if (place->role == ROLE_LENGTH && has_role[ROLE_PAST] && is_token_count)
            place->role = is_called(place->symbol, "past") || is_called(place->symbol, "total")
                              ? ROLE_ALL_TOKENS
                              : ROLE_NEW_TOKENS;
        has_role[place->role] = true;
    }

    /* A decoder may be given embeddings in place of tokens. */
    for (SymbolPlace *place = places; place < places + count; place++) {
        if (has_role[ROLE_PAST] && !has_role[ROLE_NEW_TOKENS] && place->role == ROLE_LENGTH &&
            is_output_dimension(uses, place->symbol)) {
            place->role = ROLE_NEW_TOKENS;
            has_role[ROLE_NEW_TOKENS] = true;
        }
    }
}

/* Finds a decoder whose new tokens have no symbol of their own. */
static void find_differences(const SymbolUses *uses, SymbolPlace places[], int count) {
    for (SymbolPlace *all = places; all < places + count; all++) {
        for (SymbolPlace *past = places; past < places + count; past++) {
            if (past != all && has_difference(uses, all->symbol, past->symbol)) {
                all->role = ROLE_ALL_TOKENS;
                past->role = ROLE_PAST;
            }
        }
    }
}

/* How many steps along a dimension the convolutions turn into one, as they do with samples of sound. */
static int64_t downsampling(const SymbolUses *uses, Size dimension, Size symbol) {
    Size probe = size_of(size_solve(dimension, 1 << 20));
    int64_t shortest = 1 << 20;
    for (guint i = 0; uses->convolved && i < uses->convolved->len; i++) {
        Size own = g_array_index(uses->convolved, Size, i), length = size_substitute(own, 1, &symbol, &probe);
        if (!size_is_fixed(own) && size_is_fixed(length) && size_value(length) > 0)
            shortest = MIN(shortest, size_value(length));
    }
    return ((1 << 20) + shortest / 2) / shortest;
}

static bool is_picture(const SymShape *shape) {
    for (int d = 1; d < shape->rank; d++)
        if (size_is_fixed(shape->dims[d]) && size_value(shape->dims[d]) > MAX_PICTURE_CHANNELS)
            return false;
    return count_open(shape, 1, shape->rank) == 2;
}

static int64_t guess(const SymbolUses *uses, const SymbolPlace *place, int set) {
    int64_t length = USUAL_VALUES[place->role][set];
    if (!place->input)
        return length;
    Size dimension = place->input->shape.dims[place->d];
    if (place->role == ROLE_LENGTH)
        length *= downsampling(uses, dimension, place->symbol);
    if ((place->role == ROLE_HEIGHT || place->role == ROLE_WIDTH) && !is_picture(&place->input->shape))
        length /= FEATURE_MAP_SHRINKAGE;
    return MAX(size_solve(dimension, length), 1);
}

TypicalSizes *usual_sizes_guess(Arena *arena, const OpenSizes *open, const SymbolUses *uses) {
    SymbolPlace places[TE_MAX_SYMBOLS];
    for (int s = 0; s < open->symbol_count; s++)
        places[s] = find_place(uses, open->symbols[s]);
    find_roles(uses, places, open->symbol_count);
    find_differences(uses, places, open->symbol_count);

    const double *shares = USUAL_SHARES;
    for (int s = 0; s < open->symbol_count; s++)
        shares =
            places[s].role == ROLE_NEW_TOKENS || places[s].role == ROLE_ALL_TOKENS ? DECODER_SHARES : shares;

    TypicalSizes *sets = ARENA_NEW(arena, TypicalSizes, USUAL_SET_COUNT);
    for (int set = 0; set < USUAL_SET_COUNT; set++) {
        int64_t *values = ARENA_NEW(arena, int64_t, open->symbol_count);
        for (int s = 0; s < open->symbol_count; s++)
            values[s] = guess(uses, &places[s], set);
        sets[set] = (TypicalSizes){values, shares[set], NULL};
    }
    return sets;
}

/* Fitting. The symbols get their values in turn, and a condition is met when the last of its own does. */

/* For each condition, the last of its symbols that may move, or -1. */
static int *find_deciders(const OpenSizes *open, uint32_t kept) {
    int *deciders = g_new(int, open->condition_count + 1);
    for (int c = 0; c < open->condition_count; c++) {
        deciders[c] = -1;
        for (int s = 0; s < open->symbol_count; s++)
            if (!(kept >> s & 1) && (size_has_symbol(open->conditions[c].left, open->symbols[s]) ||
                                     size_has_symbol(open->conditions[c].right, open->symbols[s])))
                deciders[c] = s;
    }
    return deciders;
}

static bool meets_own(const OpenSizes *open, const int deciders[], int s, const int64_t values[]) {
    for (int c = 0; c < open->condition_count; c++)
        if (deciders[c] == s && !open_sizes_meet(open, &open->conditions[c], values))
            return false;
    return true;
}

/* Many conditions hold at 0, where there is nothing to tune. */
static bool fit_symbol(const OpenSizes *open, const int deciders[], int s, int64_t wanted, int64_t values[]) {
    SizeBounds range = size_bounds(open->symbols[s]);
    range.low = MAX(range.low, 1);
    wanted = CLAMP(wanted, range.low, range.high);
    for (int step = 0; step <= 2 * MAX_DISTANCE; step++) {
        values[s] = wanted + (step % 2 ? (step + 1) / 2 : -step / 2);
        if (values[s] >= range.low && values[s] <= range.high && meets_own(open, deciders, s, values))
            return true;
    }
    values[s] = wanted; /* for an error to name */
    return false;
}

bool usual_sizes_fit(const OpenSizes *open, uint32_t kept, int64_t values[]) {
    g_autofree int *deciders = find_deciders(open, kept);
    int64_t wanted[TE_MAX_SYMBOLS];
    memcpy(wanted, values, (size_t)open->symbol_count * sizeof(int64_t));
    for (int halvings = 0; halvings <= MAX_HALVINGS; halvings++) {
        bool fits = true;
        for (int s = 0; fits && s < open->symbol_count; s++)
            fits = (kept >> s & 1) || fit_symbol(open, deciders, s, wanted[s] >> halvings, values);
        Error ignored;
        if (fits)
            return open_sizes_check(open, values, &ignored) == TN_OK;
    }
    return false;
}
