/* Each device gets rates of its own, so the trees learn only what no choice of rates explains. */
#include "costmodel/corpus.h"

#include "base/json.h"
#include "costmodel/pretrained.h"
#include "costmodel/ranker.h"
#include "schedule/data/text.h"
#include "te/size_values.h"
#include "te/text.h"

#include <math.h>

enum { MAX_THREADS = 1024, RATE_FITS = 2 };
static const Training TRAINING = {
    .trees = 160, .depth = PRETRAINED_DEPTH, .step = 0.08, .least_leaf_weight = 20};

struct Corpus {
    GArray *examples, *best_ms; /* the second by group, which is a line */
    GPtrArray *devices;         /* by group, with the target */
};

void corpus_free(Corpus *corpus) {
    g_array_unref(corpus->examples);
    g_array_unref(corpus->best_ms);
    g_ptr_array_unref(corpus->devices);
    g_free(corpus);
}

static tn_status read_trial(const cJSON *trial, const TeProgram *task, const Target *target, int threads,
                            Example *example, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = cJSON_GetStringValue(cJSON_GetArrayItem(trial, 0));
    example->latency_ms = cJSON_GetNumberValue(cJSON_GetArrayItem(trial, 1));
    if (!text || !(example->latency_ms > 0))
        return error_set(err, "a trial must be a schedule and its latency");
    Schedule *schedule = NULL;
    LoopTree *tree = NULL;
    TRY(schedule_parse(arena, task, text, &schedule, err));
    TRY(loop_tree_build(arena, schedule, &tree, err));
    features_extract(tree, target, threads, &example->features);
    return TN_OK;
}

static tn_status read_line(Corpus *corpus, const char *line, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(cJSON) object = NULL;
    const char *text = NULL, *target_name = NULL, *device = NULL;
    int threads = 0;
    Target target;
    TeProgram *parsed = NULL;
    const TeProgram *task = NULL;
    TRY(json_parse_object(line, &object, err));
    TRY(json_string(object, "task", &text, err));
    TRY(json_string(object, "target", &target_name, err));
    TRY(json_string(object, "device", &device, err));
    TRY(json_integer(object, "threads", 1, MAX_THREADS, &threads, err));
    TRY(target_from_description(target_name, &target, err));
    TRY(te_parse(arena, text, "task", &parsed, err));
    const char *sizes = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, "sizes"));
    TRY(size_values_apply(arena, parsed, sizes ? sizes : "", &task, err));

    double best_ms = INFINITY;
    const cJSON *trials = cJSON_GetObjectItemCaseSensitive(object, "trials"), *trial = NULL;
    cJSON_ArrayForEach(trial, trials) {
        Example example = {.group = (int)corpus->best_ms->len};
        TRY(read_trial(trial, task, &target, threads, &example, err));
        best_ms = fmin(best_ms, example.latency_ms);
        g_array_append_val(corpus->examples, example);
    }
    g_array_append_val(corpus->best_ms, best_ms);
    g_ptr_array_add(corpus->devices, g_strconcat(device, " ", target_name, NULL));
    return TN_OK;
}

tn_status corpus_parse(const char *text, Corpus **result, Error *err) {
    g_autoptr(Corpus) corpus = g_new(Corpus, 1);
    *corpus = (Corpus){g_array_new(false, false, sizeof(Example)), g_array_new(false, false, sizeof(double)),
                       g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (int l = 0; lines[l]; l++)
        if (*g_strstrip(lines[l]) && read_line(corpus, lines[l], err) != TN_OK)
            return error_context(err, "line %d", l + 1);
    if (corpus->examples->len == 0)
        return error_set(err, "it has no trials");
    *result = g_steal_pointer(&corpus);
    return TN_OK;
}

static Examples examples_of(const Corpus *corpus, const GArray *items) {
    return (Examples){(const Example *)items->data, (int)items->len, (const double *)corpus->best_ms->data,
                      (int)corpus->best_ms->len};
}

static Rates *fit_device(const Corpus *corpus, const char *device) {
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Example));
    for (guint i = 0; i < corpus->examples->len; i++) {
        const Example *example = &g_array_index(corpus->examples, Example, i);
        if (g_str_equal(corpus->devices->pdata[example->group], device))
            g_array_append_vals(own, example, 1);
    }
    Examples examples = examples_of(corpus, own);
    Rates *rates = g_new0(Rates, 1);
    for (int fit = 0; fit < RATE_FITS; fit++)
        examples_fit_rates(&examples, rates);
    return rates;
}

static double number_of(const cJSON *node, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(node, key));
}

/* Our trees are complete, so a leaf above the last level is copied to every leaf below its place. */
static void copy_node(const cJSON *node, int place, Tree *tree) {
    if (place >= PRETRAINED_LEAVES - 1) {
        tree->leaves[place - (PRETRAINED_LEAVES - 1)] = (float)number_of(node, "leaf");
        return;
    }
    const cJSON *children = cJSON_GetObjectItemCaseSensitive(node, "children");
    if (children) {
        const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(node, "split")); /* "f12" */
        bool is_missing_above = number_of(node, "missing") == number_of(node, "no");
        tree->features[place] = (int)g_ascii_strtoll(name + 1, NULL, 10) + is_missing_above * FEATURE_COUNT;
        tree->thresholds[place] = (float)number_of(node, "split_condition");
    }
    for (int side = 0; side < 2; side++)
        copy_node(children ? cJSON_GetArrayItem(children, side) : node, 2 * place + 1 + side, tree);
}

tn_status corpus_train(const Corpus *corpus, GString *table, Error *err) {
    Examples examples = examples_of(corpus, corpus->examples);
    g_autoptr(GHashTable) rates = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autofree double *residuals = g_new(double, examples.count);
    for (int i = 0; i < examples.count; i++) {
        char *device = corpus->devices->pdata[examples.items[i].group];
        if (!g_hash_table_contains(rates, device))
            g_hash_table_insert(rates, device, fit_device(corpus, device));
        residuals[i] = example_residual(&examples.items[i], g_hash_table_lookup(rates, device));
    }
    g_autoptr(Ranker) ranker = NULL;
    const char **dumps = NULL;
    int count = 0;
    TRY(ranker_train(&examples, residuals, &TRAINING, &ranker, err));
    TRY(ranker_dump(ranker, &dumps, &count, err));
    for (int t = 0; t < count; t++) {
        g_autoptr(cJSON) root = NULL;
        Tree tree = {0};
        TRY(json_parse_object(dumps[t], &root, err));
        copy_node(root, 0, &tree);
        tree_print(table, &tree);
    }
    return TN_OK;
}

void corpus_predict(const Corpus *corpus, GString *lines) {
    for (guint i = 0; i < corpus->examples->len; i++) {
        Example example = g_array_index(corpus->examples, Example, i);
        pretrained_correct(&example.features);
        g_string_append_printf(lines, "%d %g %g %g\n", example.group, example.latency_ms,
                               example.features.estimated_ms, features_ms(&example.features, &(Rates){0}));
    }
}
