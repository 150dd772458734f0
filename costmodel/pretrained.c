#include "costmodel/pretrained.h"

#include "base/embedded.h"

#include <assert.h>
#include <math.h>

extern const EmbeddedFile pretrained_files[];

double trees_score(const Tree trees[], int count, const Features *features) {
    float values[2 * FEATURE_COUNT], sum = 0;
    for (int f = 0; f < FEATURE_COUNT; f++) {
        float value = features->values[f];
        values[f] = isnan(value) ? -INFINITY : value;
        values[FEATURE_COUNT + f] = isnan(value) ? INFINITY : value;
    }

    /* Each step waits for two loads, so a group of trees descends side by side. */
    enum { GROUP_TREES = 32 };
    for (int first = 0; first < count; first += GROUP_TREES) {
        const Tree *group = trees + first;
        int nodes[GROUP_TREES] = {0}, size = MIN(GROUP_TREES, count - first);
        for (int level = 0; level < PRETRAINED_DEPTH; level++)
            for (int t = 0; t < size; t++)
                nodes[t] =
                    2 * nodes[t] + 1 + (values[group[t].features[nodes[t]]] >= group[t].thresholds[nodes[t]]);
        for (int t = 0; t < size; t++)
            sum += group[t].leaves[nodes[t] - (PRETRAINED_LEAVES - 1)];
    }
    return sum;
}

void tree_print(GString *text, const Tree *tree) {
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    for (int node = 0; node < PRETRAINED_LEAVES - 1; node++)
        g_string_append_printf(text, "%d %s ", tree->features[node],
                               g_ascii_formatd(number, sizeof number, "%.9g", tree->thresholds[node]));
    for (int leaf = 0; leaf < PRETRAINED_LEAVES; leaf++)
        g_string_append_printf(text, "%s%c",
                               g_ascii_formatd(number, sizeof number, "%.5f", tree->leaves[leaf]),
                               leaf == PRETRAINED_LEAVES - 1 ? '\n' : ' ');
}

static float next_number(const char **text) {
    char *end = NULL;
    double number = g_ascii_strtod(*text, &end);
    assert(end > *text && *end);
    *text = end + 1;
    return (float)number;
}

GArray *trees_parse(const char *text) {
    GArray *trees = g_array_new(false, false, sizeof(Tree));
    while (*text) {
        Tree tree;
        for (int node = 0; node < PRETRAINED_LEAVES - 1; node++) {
            tree.features[node] = (int)next_number(&text);
            tree.thresholds[node] = next_number(&text);
            assert(tree.features[node] < 2 * FEATURE_COUNT);
        }
        for (int leaf = 0; leaf < PRETRAINED_LEAVES; leaf++)
            tree.leaves[leaf] = next_number(&text);
        g_array_append_val(trees, tree);
    }
    return trees;
}

static void *load(void *unused) {
    (void)unused;
    return trees_parse(pretrained_files[0].text);
}

void pretrained_correct(Features *features) {
    static GOnce once = G_ONCE_INIT;
    const GArray *trees = g_once(&once, load, NULL);
    features->correction =
        features->is_unfamiliar ? 0 : trees_score((const Tree *)trees->data, (int)trees->len, features);
}
