/* Boosted trees that predict the logarithm of a measurement over its estimate, at this machine's rates. */
#include "costmodel/model.h"

#include "costmodel/feature_vector.h"

#include <math.h>
#include <string.h>
#include <xgboost/c_api.h>

enum {
    TREES = 80,
    LEAST_NEW_ROWS = 12,
    ROWS_PER_NEW_ROW =
        40, /* a larger model waits for more news, so training takes a steady share of the time */
    MOST_TRAINING_ROWS = 6000,
    MOST_FITTED_ROWS = 600, /* for the rates, which are few */
};
/* A hopeless candidate still teaches a little. */
#define LEAST_WEIGHT 0.05

static const char *const PARAMETERS[][2] = {
    {"nthread", "1"}, /* OpenMP's idle workers would spin beside the measurements */
    {"verbosity", "0"},
    {"tree_method", "hist"},
    {"max_bin", "64"},
    {"max_depth", "4"},
    {"eta", "0.14"},
    {"base_score", "0"},
    {"min_child_weight", "1.5"},

    {"objective", "reg:squarederror"},
};

typedef struct {
    Features features;
    double latency_ms;
    int group;
} Row;

struct CostModel {
    GArray *rows, *best_ms; /* the second by group */
    GRand *random;
    int results, new_rows;
    Rates rates;
    BoosterHandle booster; /* null until trained */
};

CostModel *cost_model_new(void) {
    CostModel *model = g_new0(CostModel, 1);
    model->rows = g_array_new(false, false, sizeof(Row));
    model->best_ms = g_array_new(false, false, sizeof(double));
    model->random = g_rand_new_with_seed(1);
    return model;
}

void cost_model_free(CostModel *model) {
    if (!model)
        return;
    g_clear_pointer(&model->booster, XGBoosterFree);
    g_array_unref(model->rows);
    g_array_unref(model->best_ms);
    g_rand_free(model->random);
    g_free(model);
}

int cost_model_add_group(CostModel *model) {
    double none = INFINITY;
    g_array_append_val(model->best_ms, none);
    return (int)model->best_ms->len - 1;
}

void cost_model_add(CostModel *model, int group, const Features *features, double latency_ms) {
    Row row = {*features, latency_ms, group};
    double *best_ms = &g_array_index(model->best_ms, double, group);
    *best_ms = fmin(*best_ms, latency_ms);
    int place = g_rand_int_range(model->random, 0, ++model->results);
    if (model->rows->len < MOST_TRAINING_ROWS)
        g_array_append_val(model->rows, row);
    else if (place < MOST_TRAINING_ROWS)
        g_array_index(model->rows, Row, place) = row;
    else
        return;
    model->new_rows++;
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
    float *values = ARENA_NEW(arena, float, (size_t)count *FEATURE_COUNT);
    for (int i = 0; i < count; i++)
        memcpy(values + (size_t)i * FEATURE_COUNT, rows[i]->values, sizeof rows[i]->values);
    return check(XGDMatrixCreateFromDense(describe(arena, values, count, true),
                                          "{\"missing\":NaN,\"nthread\":1}", matrix),
                 err);
}

static tn_status boost(DMatrixHandle matrix, const char *labels, const char *weights, BoosterHandle *booster,
                       Error *err) {
    TRY(check(XGDMatrixSetInfoFromInterface(matrix, "label", labels), err));
    TRY(check(XGDMatrixSetInfoFromInterface(matrix, "weight", weights), err));
    TRY(check(XGBoosterCreate(&matrix, 1, booster), err));
    for (size_t i = 0; i < G_N_ELEMENTS(PARAMETERS); i++)
        TRY(check(XGBoosterSetParam(*booster, PARAMETERS[i][0], PARAMETERS[i][1]), err));
    for (int tree = 0; tree < TREES; tree++)
        TRY(check(XGBoosterUpdateOneIter(*booster, tree, matrix), err));
    return TN_OK;
}

static double weight_of(const CostModel *model, const Row *row) {
    return MAX(pow(g_array_index(model->best_ms, double, row->group) / row->latency_ms, 2), LEAST_WEIGHT);
}

static void fit_rates(CostModel *model) {
    Timed timings[MOST_FITTED_ROWS];
    guint count = MIN(model->rows->len, MOST_FITTED_ROWS);
    for (guint i = 0; i < count; i++) {
        const Row *row = &g_array_index(model->rows, Row, i * model->rows->len / count);
        timings[i] = (Timed){&row->features.demands, row->latency_ms, sqrt(weight_of(model, row))};
    }
    rates_fit(&model->rates, timings, (int)count);
}

double cost_model_estimate(const CostModel *model, const Features *features) {
    return demands_ms(&features->demands, &model->rates);
}

tn_status cost_model_update(CostModel *model, Error *err) {
    int count = (int)model->rows->len;
    if (model->new_rows < MAX(LEAST_NEW_ROWS, count / ROWS_PER_NEW_ROW))
        return TN_OK;
    model->new_rows = 0;
    fit_rates(model);
    g_autoptr(Arena) arena = arena_new();
    const Row *rows = &g_array_index(model->rows, Row, 0);
    const Features **features = ARENA_NEW(arena, const Features *, count);
    float *labels = ARENA_NEW(arena, float, count), *weights = ARENA_NEW(arena, float, count);
    for (int i = 0; i < count; i++) {
        const Row *row = &rows[i];
        features[i] = &row->features;
        labels[i] = (float)log(row->latency_ms / cost_model_estimate(model, &row->features));
        weights[i] = (float)weight_of(model, row);
    }
    DMatrixHandle matrix;
    TRY(create_matrix(arena, features, count, &matrix, err));
    g_clear_pointer(&model->booster, XGBoosterFree);
    tn_status status = boost(matrix, describe(arena, labels, count, false),
                             describe(arena, weights, count, false), &model->booster, err);
    XGDMatrixFree(matrix);
    return status;
}

tn_status cost_model_predict(const CostModel *model, const Features *const candidates[], int count,
                             double latencies_ms[], Error *err) {
    static const char OPTIONS[] =
        "{\"type\":0,\"training\":false,\"iteration_begin\":0,\"iteration_end\":0,\"strict_shape\":false}";
    for (int i = 0; i < count; i++)
        latencies_ms[i] = cost_model_estimate(model, candidates[i]);
    if (!model->booster || count == 0)
        return TN_OK;
    g_autoptr(Arena) arena = arena_new();
    DMatrixHandle matrix;
    TRY(create_matrix(arena, candidates, count, &matrix, err));
    const bst_ulong *shape;
    bst_ulong rank;
    const float *corrections;
    tn_status status =
        check(XGBoosterPredictFromDMatrix(model->booster, matrix, OPTIONS, &shape, &rank, &corrections), err);
    for (int i = 0; status == TN_OK && i < count; i++)
        latencies_ms[i] *= exp((double)corrections[i]);
    XGDMatrixFree(matrix);
    return status;
}
