#include "schedule/data/text.h"

#include "base/integer.h"
#include "base/json.h"
#include "schedule/target/dots.h"
#include "te/scaled_sum.h"
#include "te/symbols.h"
#include "te/text.h"

#include <limits.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };

static const char *const KIND_NAMES[] = {"parallel", "serial", "unrolled", "vector"};
static const char *const PLACE_NAMES[] = {"root", "inline", "epilogue", "inside"};

static int find_word(const char *const words[], int count, const char *word) {
    for (int i = 0; i < count; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

static tn_status parse_tensor(const TeProgram *program, const cJSON *object, const char *key, int *tensor,
                              Error *err) {
    const char *name;
    TRY(json_string(object, key, &name, err));
    *tensor = te_program_find(program, name);
    return *tensor < 0 ? error_set(err, "the task has no tensor \"%s\"", name) : TN_OK;
}

/* "axis:extent" or "axis:extent:kind". The extent of an open loop is "*". */
static tn_status parse_loop(const TeTensor *tensor, const char *word, Loop *loop, Error *err) {
    g_auto(GStrv) parts = g_strsplit(word, ":", 3);
    gint64 extent = 1;
    bool is_open = g_strv_length(parts) >= 2 && g_str_equal(parts[1], "*");
    if (g_strv_length(parts) < 2 ||
        (!is_open && !g_ascii_string_to_signed(parts[1], 10, 1, SHAPE_MAX_ELEMENTS, &extent, NULL)))
        return error_set(err, "loop \"%s\" is not AXIS:EXTENT or AXIS:EXTENT:KIND", word);
    int kind = parts[2] ? find_word(KIND_NAMES, LOOP_KIND_COUNT, parts[2]) : LOOP_SERIAL;
    if (kind < 0)
        return error_set(err, "loop \"%s\" is not parallel, serial, unrolled or vector", word);
    for (int axis = 0; axis < te_axis_count(tensor); axis++)
        if (strcmp(te_axis_name(tensor, axis), parts[0]) == 0) {
            *loop = (Loop){axis, (LoopKind)kind, extent, is_open};
            return TN_OK;
        }
    return error_set(err, "there is no axis \"%s\"", parts[0]);
}

static tn_status parse_loops(const TeTensor *tensor, const cJSON *object, StageSchedule *stage, Error *err) {
    const char *text;
    TRY(json_string(object, "loops", &text, err));
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        if (stage->loop_count == SCHEDULE_MAX_LOOPS)
            return error_set(err, "more than %d loops", SCHEDULE_MAX_LOOPS);
        TRY(parse_loop(tensor, *word, &stage->loops[stage->loop_count++], err));
    }
    return TN_OK;
}

/* "axis:size". */
static tn_status parse_dot(const TeTensor *tensor, const cJSON *object, Dot *dot, Error *err) {
    const char *text;
    Loop loop;
    TRY(json_string(object, "dot", &text, err));
    if (!g_regex_match_simple("\\A[^:]+:[124]\\z", text, G_REGEX_RAW, 0))
        return error_set(err, "\"dot\" is \"%s\", and must be AXIS:1, AXIS:2 or AXIS:4", text);
    TRY(parse_loop(tensor, text, &loop, err));
    *dot = (Dot){.axis = loop.axis, .size = (int)loop.extent};
    return TN_OK;
}

static tn_status parse_softmax(const cJSON *object, StageSchedule *stage, Error *err) {
    const char *word;
    TRY(json_string(object, "softmax", &word, err));
    stage->has_running_softmax = true;
    return g_str_equal(word, "running") ? TN_OK : error_set(err, "\"softmax\" can only be \"running\"");
}

static tn_status parse_block(const cJSON *object, Dot *dot, Error *err) {
    if (dot->size == 0 || dot->rows > 0)
        return error_set(err, "\"block\" needs a \"dot\", and no \"matrix\"");
    return json_integer(object, "block", dot->size, TE_MAX_BLOCK_TERMS, &dot->block, err);
}

/* "row_axis:rows axis:depth". */
static tn_status parse_matrix(const TeTensor *tensor, const cJSON *object, Dot *dot, Error *err) {
    const char *text;
    Loop sides[2] = {0};
    TRY(json_string(object, "matrix", &text, err));
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    for (int side = 0; side < 2 && g_strv_length(words) == 2; side++)
        TRY(parse_loop(tensor, words[side], &sides[side], err));
    if (dot->size == 0 || sides[0].kind != LOOP_SERIAL || sides[1].kind != LOOP_SERIAL || sides[0].is_open ||
        sides[1].is_open || sides[0].axis >= tensor->shape.rank || sides[1].axis != dot->axis ||
        MAX(sides[0].extent, sides[1].extent) > MATRIX_SIDE)
        return error_set(
            err,
            "\"matrix\" is \"%s\", and must be DIMENSION:ROWS AXIS:DEPTH, with the axis of \"dot\" "
            "and sizes up to %d",
            text, MATRIX_SIDE);
    *dot = (Dot){dot->axis, dot->size, sides[0].axis, (int)sides[0].extent, .depth = (int)sides[1].extent};
    return TN_OK;
}

static tn_status parse_packs(const TeProgram *program, const cJSON *packs, StageSchedule *stage, Error *err) {
    if (!cJSON_IsArray(packs) || cJSON_GetArraySize(packs) > SCHEDULE_MAX_PACKS)
        return error_set(err, "\"packs\" must be a list of at most %d objects", SCHEDULE_MAX_PACKS);
    for (const cJSON *object = packs->child; object; object = object->next) {
        if (!cJSON_IsObject(object))
            return error_set(err, "a pack must be an object");
        Pack *pack = &stage->packs[stage->pack_count++];
        *pack = (Pack){.level = PACK_IN_PREPARE};
        TRY(json_check_keys(object, (const char *[]){"tensor", "level", "prefetch", "prefetch_block", NULL},
                            err));
        TRY(parse_tensor(program, object, "tensor", &pack->tensor, err));
        if (cJSON_HasObjectItem(object, "level"))
            TRY(json_integer(object, "level", 0, SCHEDULE_MAX_LOOPS, &pack->level, err));
        if (cJSON_HasObjectItem(object, "prefetch"))
            TRY(json_integer(object, "prefetch", 0, SCHEDULE_MAX_PREFETCH_BYTES, &pack->prefetch_bytes, err));
        if (cJSON_HasObjectItem(object, "prefetch_block"))
            TRY(json_integer(object, "prefetch_block", 0, SCHEDULE_MAX_PREFETCH_BYTES, &pack->block_bytes,
                             err));
    }
    return TN_OK;
}

/* Gives each open loop the extent that the typical size needs. */
static void size_open_loops(const TeTensor *tensor, StageSchedule *stage) {
    for (Loop *loop = stage->loops; loop < stage->loops + stage->loop_count; loop++) {
        if (!loop->is_open)
            continue;
        loop->extent = ceil_div(te_typical_extent(tensor, loop->axis), stage_step(stage, loop->axis));
        for (const Loop *inner = loop + 1; inner < stage->loops + stage->loop_count; inner++)
            loop->extent = ceil_div(loop->extent, inner->axis == loop->axis ? inner->extent : 1);
    }
}

static tn_status parse_stage(const TeProgram *program, int tensor, const cJSON *object, StageSchedule *stage,
                             Error *err) {
    static const char *const KEYS[][11] = {
        [PLACE_ROOT] = {"stage", "place", "loops", "dot", "matrix", "block", "softmax", "packs"},
        [PLACE_INLINE] = {"stage", "place"},
        [PLACE_EPILOGUE] = {"stage", "place", "host"},
        [PLACE_INSIDE] = {"stage", "place", "host", "level", "loops", "dot", "matrix", "block", "softmax",
                          "packs"},
    };
    const char *word;
    TRY(json_string(object, "place", &word, err));
    int place = find_word(PLACE_NAMES, G_N_ELEMENTS(PLACE_NAMES), word);
    if (place < 0)
        return error_set(err, "place \"%s\" is not root, inline, epilogue or inside", word);
    stage->place = (StagePlace)place;
    TRY(json_check_keys(object, KEYS[place], err));
    if (place == PLACE_EPILOGUE || place == PLACE_INSIDE)
        TRY(parse_tensor(program, object, "host", &stage->host, err));
    if (place == PLACE_INSIDE)
        TRY(json_integer(object, "level", 0, SCHEDULE_MAX_LOOPS, &stage->level, err));
    if (stage_has_loops(stage))
        TRY(parse_loops(&program->tensors[tensor], object, stage, err));
    if (cJSON_HasObjectItem(object, "dot"))
        TRY(parse_dot(&program->tensors[tensor], object, &stage->dot, err));
    if (cJSON_HasObjectItem(object, "matrix"))
        TRY(parse_matrix(&program->tensors[tensor], object, &stage->dot, err));
    if (cJSON_HasObjectItem(object, "block"))
        TRY(parse_block(object, &stage->dot, err));
    if (cJSON_HasObjectItem(object, "softmax"))
        TRY(parse_softmax(object, stage, err));
    size_open_loops(&program->tensors[tensor], stage);

    const cJSON *packs = cJSON_GetObjectItemCaseSensitive(object, "packs");
    return packs ? parse_packs(program, packs, stage, err) : TN_OK;
}

static tn_status parse_stages(const cJSON *list, Schedule *schedule, Error *err) {
    const TeProgram *program = schedule->program;
    bool seen[TE_MAX_TENSORS] = {false};
    if (!cJSON_IsArray(list))
        return error_set(err, "\"stages\" must be a list");
    for (const cJSON *object = list->child; object; object = object->next) {
        int t;
        TRY(parse_tensor(program, object, "stage", &t, err));
        const char *name = program->tensors[t].name;
        if (!schedule->stages[t] || seen[t])
            return error_set(err, "\"%s\" is %s", name, seen[t] ? "scheduled twice" : "not a stage");
        seen[t] = true;
        if (parse_stage(program, t, object, schedule->stages[t], err) != TN_OK)
            return error_context(err, "stage %s", name);
    }
    for (int t = 0; t < program->count; t++)
        if (schedule->stages[t] && !seen[t])
            return error_set(err, "stage %s is missing", program->tensors[t].name);
    return TN_OK;
}

/* A rewrite may see an argument under another shape. The measurer checks that its values are the same. */
static bool same_arguments(const TeProgram *task, const TeProgram *rewrite) {
    int old[TE_MAX_TENSORS], new[TE_MAX_TENSORS];
    int count = te_arguments(task, old);
    if (te_arguments(rewrite, new) != count)
        return false;
    for (int i = 0; i < count; i++) {
        const TeTensor *a = &task->tensors[old[i]], *b = &rewrite->tensors[new[i]];
        if (a->kind != b->kind || a->type != b->type ||
            !size_equal(sym_shape_elements(&a->shape), sym_shape_elements(&b->shape)) ||
            a->pitch != b->pitch || !size_equal(te_span(a), te_span(b)))
            return false;
    }
    return true;
}

/* Its symbols are the task's, by name. */
static tn_status parse_rewrite(Arena *arena, const TeProgram *task, const char *source, TeProgram **rewrite,
                               Error *err) {
    TRY(te_parse(arena, source, "program", rewrite, err));
    TeSymbols own = te_symbols(*rewrite), given = te_symbols(task), matched = own;
    for (int s = 0; s < own.count; s++) {
        int position = te_find_symbol(&given, size_as_symbol(own.items[s])->name);
        if (position < 0)
            return error_set(err, "its program has a size that the task lacks");
        matched.items[s] = given.items[position];
    }
    if (own.count > 0)
        *rewrite = te_program_substitute(arena, *rewrite, &own, matched.items);
    return same_arguments(task, *rewrite) ? TN_OK
                                          : error_set(err, "its program has other arguments than the task");
}

tn_status schedule_parse(Arena *arena, const TeProgram *task, const char *text, Schedule **schedule,
                         Error *err) {
    g_autoptr(cJSON) object = NULL;
    int version;
    TRY(json_parse_object(text, &object, err));
    TRY(json_integer(object, "version", 1, INT_MAX, &version, err));
    if (version > FORMAT_VERSION)
        return error_set(err, "it has format version %d, and this release reads %d", version, FORMAT_VERSION);
    TRY(json_check_keys(object, (const char *[]){"version", "program", "stages", NULL}, err));
    TeProgram *rewrite = NULL;
    if (cJSON_HasObjectItem(object, "program")) {
        const char *source;
        TRY(json_string(object, "program", &source, err));
        TRY(parse_rewrite(arena, task, source, &rewrite, err));
    }
    *schedule = schedule_new(arena, rewrite ? rewrite : task, rewrite != NULL);
    return parse_stages(cJSON_GetObjectItemCaseSensitive(object, "stages"), *schedule, err);
}

static void print_loops(const TeTensor *tensor, const StageSchedule *stage, cJSON *object) {
    g_autoptr(GString) text = g_string_new("");
    for (int position = 0; position < stage->loop_count; position++) {
        const Loop *loop = &stage->loops[position];
        g_string_append_printf(text, "%s%s:", position ? " " : "", te_axis_name(tensor, loop->axis));
        if (loop->is_open)
            g_string_append_c(text, '*');
        else
            g_string_append_printf(text, "%" G_GINT64_FORMAT, loop->extent);
        if (loop->kind != LOOP_SERIAL)
            g_string_append_printf(text, ":%s", KIND_NAMES[loop->kind]);
    }
    cJSON_AddStringToObject(object, "loops", text->str);
    if (stage->dot.size == 0)
        return;
    g_string_printf(text, "%s:%d", te_axis_name(tensor, stage->dot.axis), stage->dot.size);
    cJSON_AddStringToObject(object, "dot", text->str);
    if (stage->dot.block > 0)
        cJSON_AddNumberToObject(object, "block", stage->dot.block);
    if (stage->dot.rows == 0)
        return;
    g_string_printf(text, "%s:%d %s:%d", te_axis_name(tensor, stage->dot.row_axis), stage->dot.rows,
                    te_axis_name(tensor, stage->dot.axis), stage->dot.depth);
    cJSON_AddStringToObject(object, "matrix", text->str);
}

static void print_packs(const TeProgram *program, const StageSchedule *stage, cJSON *list) {
    for (const Pack *pack = stage->packs; pack < stage->packs + stage->pack_count; pack++) {
        cJSON *object = cJSON_CreateObject();
        cJSON_AddItemToArray(list, object);
        cJSON_AddStringToObject(object, "tensor", program->tensors[pack->tensor].name);
        if (pack->level != PACK_IN_PREPARE)
            cJSON_AddNumberToObject(object, "level", pack->level);
        if (pack->prefetch_bytes)
            cJSON_AddNumberToObject(object, "prefetch", pack->prefetch_bytes);
        if (pack->block_bytes)
            cJSON_AddNumberToObject(object, "prefetch_block", pack->block_bytes);
    }
}

static cJSON *print_stage(const TeProgram *program, int tensor, const StageSchedule *stage) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "stage", program->tensors[tensor].name);
    cJSON_AddStringToObject(object, "place", PLACE_NAMES[stage->place]);
    if (stage->place == PLACE_EPILOGUE || stage->place == PLACE_INSIDE)
        cJSON_AddStringToObject(object, "host", program->tensors[stage->host].name);
    if (stage->place == PLACE_INSIDE)
        cJSON_AddNumberToObject(object, "level", stage->level);
    if (stage_has_loops(stage)) {
        if (stage->has_running_softmax)
            cJSON_AddStringToObject(object, "softmax", "running");
        print_loops(&program->tensors[tensor], stage, object);
        if (stage->pack_count)
            print_packs(program, stage, cJSON_AddArrayToObject(object, "packs"));
    }
    return object;
}

const char *schedule_print(Arena *arena, const Schedule *schedule) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "version", FORMAT_VERSION);
    cJSON *list = cJSON_AddArrayToObject(object, "stages");
    for (int t = 0; t < schedule->program->count; t++)
        if (schedule->stages[t])
            cJSON_AddItemToArray(list, print_stage(schedule->program, t, schedule->stages[t]));
    if (schedule->is_rewritten)
        cJSON_AddStringToObject(object, "program", te_print(arena, schedule->program));
    char *text = cJSON_PrintUnformatted(object);
    const char *copy = arena_copy(arena, text, strlen(text) + 1);
    cJSON_free(text);
    return copy;
}
