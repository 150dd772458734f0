/* The objective is pairwise: the sum, over all pairs of one task's candidates, of the squared error in the
 * logarithm of their ratio. That equals the squared error of each candidate after its task's mean error is
 * taken out, so XGBoost minimises it when the labels are centred anew every few trees. Unlike the scores of
 * its own ranking objectives, these stay ratios of time, which a job can set beside its estimate. */
#include "costmodel/ranker.h"

#include <string.h>
#include <xgboost/c_api.h>

enum { TREES_PER_CENTRING = 8 };
/* A larger error is mostly a disturbed timing or a hopeless candidate, so errors are clipped to this, as in a
 * Huber loss. */
#define LARGEST_PULL 0.25

static const char *const PARAMETERS[][2] = {
    {"nthread", "1"}, /* OpenMP's idle workers would spin beside the measurements */
    {"verbosity", "0"},  {"tree_method", "hist"},           {"max_bin", "64"},
    {"base_score", "0"}, {"objective", "reg:squarederror"},
};

struct Ranker {
    BoosterHandle booster;
    int group_count;
    double constants[]; /* by group */
};

void ranker_free(Ranker *ranker) {
    if (ranker)
        g_clear_pointer(&ranker->booster, XGBoosterFree);
    g_free(ranker);
}

static tn_status check(int result, Error *err) {
    return result == 0 ? TN_OK : error_set(err, "XGBoost failed: %s", XGBGetLastError());
}

/* Describes floats in NumPy's array interface: a vector, or a matrix with a row for each candidate. */
static const char *describe(Arena *arena, const float *data, int rows, bool is_matrix) {
    return arena_printf(
        arena, "{\"data\":[%" G_GUINTPTR_FORMAT ",true],\"shape\":[%d%s],\"typestr\":\"<f4\",\"version\":3}",
        (guintptr)data, rows, is_matrix ? arena_printf(arena, ",%d", FEATURE_COUNT) : "");
}

static tn_status create_matrix(Arena *arena, const Features *const rows[], int count, DMatrixHandle *matrix,
                               Error *err) {
    float *values = ARENA_NEW(arena, float, FEATURE_COUNT *(size_t)count);
    for (int i = 0; i < count; i++)
        memcpy(values + (size_t)i * FEATURE_COUNT, rows[i]->values, sizeof rows[i]->values);
    return check(XGDMatrixCreateFromDense(describe(arena, values, count, true),
                                          "{\"missing\":NaN,\"nthread\":1}", matrix),
                 err);
}

static tn_status score(BoosterHandle booster, DMatrixHandle matrix, const float **scores, Error *err) {
    static const char OPTIONS[] =
        "{\"type\":0,\"training\":false,\"iteration_begin\":0,\"iteration_end\":0,\"strict_shape\":false}";
    const bst_ulong *shape;
    bst_ulong rank;
    return check(XGBoosterPredictFromDMatrix(booster, matrix, OPTIONS, &shape, &rank, scores), err);
}

typedef struct {
    Arena *arena;
    const Examples *examples;
    const double *residuals;
    float *weights, *labels;
    DMatrixHandle matrix;
} TrainingData;

/* Sets each group's constant to its mean error, and the labels to the scores that would leave none. */
static void centre(Ranker *ranker, const TrainingData *data, const float scores[]) {
    const Examples *examples = data->examples;
    double *totals = ARENA_NEW(data->arena, double, ranker->group_count);
    memset(ranker->constants, 0, (size_t)ranker->group_count * sizeof *ranker->constants);
    for (int i = 0; i < examples->count; i++) {
        int group = examples->items[i].group;
        totals[group] += data->weights[i];
        ranker->constants[group] +=
            (data->residuals[i] - scores[i] - ranker->constants[group]) * data->weights[i] / totals[group];
    }
    for (int i = 0; i < examples->count; i++) {
        double error = data->residuals[i] - scores[i] - ranker->constants[examples->items[i].group];
        data->labels[i] = scores[i] + (float)CLAMP(error, -LARGEST_PULL, LARGEST_PULL);
    }
}

static tn_status set_number(BoosterHandle booster, const char *name, double value, Error *err) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    return check(XGBoosterSetParam(booster, name, g_ascii_dtostr(text, sizeof text, value)), err);
}

static tn_status set_column(const TrainingData *data, const char *name, const float values[], Error *err) {
    const char *column = describe(data->arena, values, data->examples->count, false);
    return check(XGDMatrixSetInfoFromInterface(data->matrix, name, column), err);
}

static tn_status boost(Ranker *ranker, const TrainingData *data, const Training *training, Error *err) {
    TRY(set_column(data, "weight", data->weights, err));
    TRY(check(XGBoosterCreate(&data->matrix, 1, &ranker->booster), err));
    for (size_t i = 0; i < G_N_ELEMENTS(PARAMETERS); i++)
        TRY(check(XGBoosterSetParam(ranker->booster, PARAMETERS[i][0], PARAMETERS[i][1]), err));
    TRY(set_number(ranker->booster, "max_depth", training->depth, err));
    TRY(set_number(ranker->booster, "eta", training->step, err));
    TRY(set_number(ranker->booster, "min_child_weight", training->least_leaf_weight, err));
    const float *scores = ARENA_NEW(data->arena, float, data->examples->count);
    centre(ranker, data, scores);
    for (int tree = 0; tree < training->trees;) {
        TRY(set_column(data, "label", data->labels, err));
        for (int end = MIN(tree + TREES_PER_CENTRING, training->trees); tree < end; tree++)
            TRY(check(XGBoosterUpdateOneIter(ranker->booster, tree, data->matrix), err));
        TRY(score(ranker->booster, data->matrix, &scores, err));
        centre(ranker, data, scores);
    }
    return TN_OK;
}

tn_status ranker_train(const Examples *examples, const double residuals[], const Training *training,
                       Ranker **result, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int count = examples->count;
    TrainingData data = {
        arena, examples, residuals, ARENA_NEW(arena, float, count), ARENA_NEW(arena, float, count), NULL};
    const Features **rows = ARENA_NEW(arena, const Features *, count);
    for (int i = 0; i < count; i++) {
        rows[i] = &examples->items[i].features;
        data.weights[i] = (float)example_weight(examples, i);
    }
    TRY(create_matrix(arena, rows, count, &data.matrix, err));
    g_autoptr(Ranker) ranker = g_malloc0(sizeof *ranker + (size_t)examples->group_count * sizeof(double));
    ranker->group_count = examples->group_count;
    tn_status status = boost(ranker, &data, training, err);
    XGDMatrixFree(data.matrix);
    if (status == TN_OK)
        *result = g_steal_pointer(&ranker);
    return status;
}

tn_status ranker_predict(const Ranker *ranker, int group, const Features *const candidates[], int count,
                         double residuals[], Error *err) {
    g_autoptr(Arena) arena = arena_new();
    DMatrixHandle matrix;
    const float *scores;
    TRY(create_matrix(arena, candidates, count, &matrix, err));
    tn_status status = score(ranker->booster, matrix, &scores, err);
    for (int i = 0; status == TN_OK && i < count; i++)
        residuals[i] = scores[i] + (group < ranker->group_count ? ranker->constants[group] : 0);
    XGDMatrixFree(matrix);
    return status;
}

tn_status ranker_dump(const Ranker *ranker, const char ***trees, int *count, Error *err) {
    bst_ulong length = 0;
    TRY(check(XGBoosterDumpModelEx(ranker->booster, "", 0, "json", &length, trees), err));
    *count = (int)length;
    return TN_OK;
}
