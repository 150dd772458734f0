#include "rpc/protocol.h"

#include <math.h>
#include <string.h>

static const double MAX_ID = 1e15; /* cJSON prints whole numbers up to this exactly */
static const double MIN_MS = 1e-12, MAX_MS = 1e12, MAX_RATIO = 1e12;

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Copies `text` as valid UTF-8. If it is too long, it is cut between two characters. */
static void copy_valid(char *field, size_t size, const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_strlcpy(field, valid, size);
    const char *end = NULL;
    g_utf8_validate(field, -1, &end);
    field[end - field] = '\0';
}

static void write_text(cJSON *object, const char *key, const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    cJSON_AddStringToObject(object, key, valid);
}

/* For text that only people read: invalid UTF-8 is replaced, and too long a text is cut. */
static tn_status read_text(const cJSON *object, const char *key, char *field, size_t size, Error *err) {
    const char *text = NULL;
    TRY(json_string(object, key, &text, err));
    copy_valid(field, size, text);
    return TN_OK;
}

/* For text that is compared. It is refused if invalid or too long, since a repair could make two keys
 * equal. */
static tn_status read_key(const cJSON *object, const char *key, char *field, size_t size, Error *err) {
    const char *text = NULL;
    TRY(json_string(object, key, &text, err));
    if (!*text || !g_utf8_validate(text, -1, NULL) || g_strlcpy(field, text, size) >= size)
        return error_set(err, "\"%s\" must be 1 to %zu bytes of UTF-8", key, size - 1);
    return TN_OK;
}

static tn_status read_flag(const cJSON *object, const char *key, bool *value, Error *err) {
    *value = cJSON_IsTrue(member(object, key));
    if (!cJSON_IsBool(member(object, key)))
        return error_set(err, "\"%s\" must be given, as true or false", key);
    return TN_OK;
}

tn_status protocol_read_number(const cJSON *object, const char *key, double min, double max, double *value,
                               Error *err) {
    *value = cJSON_GetNumberValue(member(object, key));
    if (!(*value >= min && *value <= max))
        return error_set(err, "\"%s\" must be given, as a number from %g to %g", key, min, max);
    return TN_OK;
}

static bool is_whole(const cJSON *item, double max) {
    double number = cJSON_GetNumberValue(item);
    return number >= 0 && number <= max && number == floor(number);
}

tn_status protocol_read_id(const cJSON *item, const char *what, int64_t *id, Error *err) {
    if (!is_whole(item, MAX_ID))
        return error_set(err, "\"%s\" must be given, as a whole number from 0 to %.0f", what, MAX_ID);
    *id = (int64_t)item->valuedouble;
    return TN_OK;
}

static void write_cpus(cJSON *object, const char *key, const cpu_set_t *cpus) {
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            cJSON_AddItemToArray(list, cJSON_CreateNumber(cpu));
}

cJSON *protocol_write_machine(const MachineInfo *machine) {
    cJSON *object = cJSON_CreateObject();
    write_text(object, "name", machine->name);
    write_text(object, "device", machine->device);
    write_text(object, "processor", machine->processor);
    write_text(object, "architecture", machine->architecture);
    cJSON *features = cJSON_AddArrayToObject(object, "features");
    g_auto(GStrv) names = g_strsplit(machine->features, ",", -1);
    for (char **name = names; *name; name++)
        cJSON_AddItemToArray(features, cJSON_CreateString(*name));
    cJSON_AddBoolToObject(object, "emulated", machine->is_emulated);
    write_cpus(object, "cpus", &machine->cpus);
    write_cpus(object, "siblings", &machine->siblings);
    cJSON_AddNumberToObject(object, "default_threads", machine_default_threads(machine));
    cJSON_AddNumberToObject(object, "l1_bytes", machine->l1_bytes);
    cJSON_AddNumberToObject(object, "l2_bytes", machine->l2_bytes);
    cJSON_AddNumberToObject(object, "l3_bytes", machine->l3_bytes);
    write_text(object, "host", machine->host);
    return object;
}

static tn_status read_features(const cJSON *list, MachineInfo *machine, Error *err) {
    static const char LETTERS[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-";
    if (!cJSON_IsArray(list))
        return error_set(err, "\"features\" must be given, as an array of words");
    for (const cJSON *item = list->child; item; item = item->next) {
        const char *name = cJSON_GetStringValue(item);
        if (!name || !*name || name[strspn(name, LETTERS)])
            return error_set(err, "each of \"features\" must be one word, such as \"avx2\"");
        if (item != list->child)
            g_strlcat(machine->features, ",", sizeof machine->features);
        if (g_strlcat(machine->features, name, sizeof machine->features) >= sizeof machine->features)
            return error_set(err, "\"features\" is longer than %zu bytes", sizeof machine->features - 1);
    }
    return TN_OK;
}

static tn_status read_cpus(const cJSON *object, const char *key, cpu_set_t *cpus, Error *err) {
    const cJSON *list = member(object, key);
    if (!cJSON_IsArray(list))
        return error_set(err, "\"%s\" must be given, as an array of numbers", key);
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!is_whole(item, CPU_SETSIZE - 1))
            return error_set(err, "each of \"%s\" must be a whole number from 0 to %d", key, CPU_SETSIZE - 1);
        CPU_SET(item->valueint, cpus);
    }
    return TN_OK;
}

static tn_status read_cores(const cJSON *object, MachineInfo *machine, Error *err) {
    TRY(read_cpus(object, "cpus", &machine->cpus, err));
    if (CPU_COUNT(&machine->cpus) == 0)
        return error_set(err, "\"cpus\" must have at least one number");
    if (member(object, "siblings"))
        TRY(read_cpus(object, "siblings", &machine->siblings, err));
    if (member(object, "default_threads"))
        TRY(json_integer(object, "default_threads", 1, CPU_COUNT(&machine->cpus), &machine->default_threads,
                         err));
    return TN_OK;
}

tn_status protocol_read_machine(const cJSON *object, MachineInfo *machine, Error *err) {
    *machine = (MachineInfo){0};
    TRY(read_text(object, "name", machine->name, sizeof machine->name, err));
    TRY(read_key(object, "device", machine->device, sizeof machine->device, err));
    TRY(read_text(object, "processor", machine->processor, sizeof machine->processor, err));
    TRY(read_key(object, "architecture", machine->architecture, sizeof machine->architecture, err));
    TRY(read_features(member(object, "features"), machine, err));
    TRY(read_flag(object, "emulated", &machine->is_emulated, err));
    TRY(read_cores(object, machine, err));
    TRY(json_integer(object, "l1_bytes", 0, INT_MAX, &machine->l1_bytes, err));
    TRY(json_integer(object, "l2_bytes", 0, INT_MAX, &machine->l2_bytes, err));
    TRY(json_integer(object, "l3_bytes", 0, INT_MAX, &machine->l3_bytes, err));
    return read_key(object, "host", machine->host, sizeof machine->host, err);
}

cJSON *protocol_write_result(int64_t trial, const Measurement *result) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "trial", (double)trial);
    cJSON_AddStringToObject(object, "status", outcome_name(result->outcome));
    cJSON_AddStringToObject(object, "cache_mode", result->is_cold ? "cold" : "warm");
    if (result->outcome != OUTCOME_OK) {
        write_text(object, "error", result->error);
        return object;
    }
    cJSON_AddNumberToObject(object, "latency_ms", result->timing.latency_ms);
    cJSON_AddNumberToObject(object, "comparable_ms", result->comparable_ms);
    cJSON_AddNumberToObject(object, "spread", result->timing.spread);
    cJSON_AddNumberToObject(object, "repeats", result->timing.repeats);
    cJSON_AddNumberToObject(object, "ratio", result->timing.ratio);
    cJSON_AddBoolToObject(object, "leads", result->timing.leads);
    return object;
}

static tn_status read_outcome(const cJSON *object, Outcome *outcome, Error *err) {
    const char *status = NULL;
    TRY(json_string(object, "status", &status, err));
    for (*outcome = OUTCOME_OK; *outcome < OUTCOME_COUNT; (*outcome)++)
        if (g_str_equal(status, outcome_name(*outcome)))
            return TN_OK;
    return error_set(err, "\"status\" must be ok, compile_error, wrong_result, crash or timeout");
}

tn_status protocol_read_result(const cJSON *object, int64_t *trial, Measurement *result, Error *err) {
    *result = (Measurement){0};
    const char *mode = NULL;
    TRY(protocol_read_id(member(object, "trial"), "trial", trial, err));
    TRY(read_outcome(object, &result->outcome, err));
    TRY(json_string(object, "cache_mode", &mode, err));
    result->is_cold = g_str_equal(mode, "cold");
    if (!result->is_cold && !g_str_equal(mode, "warm"))
        return error_set(err, "\"cache_mode\" must be cold or warm");
    if (result->outcome != OUTCOME_OK)
        return read_text(object, "error", result->error, sizeof result->error, err);
    Timing *timing = &result->timing;
    TRY(protocol_read_number(object, "latency_ms", MIN_MS, MAX_MS, &timing->latency_ms, err));
    TRY(protocol_read_number(object, "comparable_ms", MIN_MS, MAX_MS, &result->comparable_ms, err));
    TRY(protocol_read_number(object, "spread", 0, MAX_RATIO, &timing->spread, err));
    TRY(protocol_read_number(object, "ratio", 0, MAX_RATIO, &timing->ratio, err));
    TRY(json_integer(object, "repeats", 1, INT_MAX, &timing->repeats, err));
    return read_flag(object, "leads", &timing->leads, err);
}
