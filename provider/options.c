#include "provider/options.h"

#include <string.h>

/* The host puts this before each option's name. */
static const char KEY_PREFIX[] = "ep.tunedexecutionprovider.";

enum { MAX_THREADS = 1024 };

static tn_status read_option(const char *name, const char *value, ProviderOptions *options, Error *err) {
    gint64 threads;
    if (g_str_equal(name, "db")) {
        if (!g_file_test(options->db = value, G_FILE_TEST_IS_REGULAR))
            return error_usage(err, "db=%s: there is no such file", value);
    } else if (g_str_equal(name, "threads")) {
        if (!g_ascii_string_to_signed(value, 10, 0, MAX_THREADS, &threads, NULL))
            return error_usage(err, "threads=%s: expected a number from 0 to %d", value, MAX_THREADS);
        options->threads = (int)threads;
    } else if (g_str_equal(name, "precision")) {
        if (!g_strv_contains((const char *[]){"f32", "bf16", NULL}, options->precision = value))
            return error_usage(err, "precision=%s: expected f32 or bf16", value);
    } else if (g_str_equal(name, "export")) {
        if (!g_file_test(options->export_folder = value, G_FILE_TEST_IS_DIR))
            return error_usage(err, "export=%s: there is no such folder", value);
    } else {
        return error_usage(
            err, "there is no option \"%s\": the options are db, threads, precision and export", name);
    }
    return TN_OK;
}

tn_status provider_options_read(Arena *arena, const OrtSessionOptions *session, ProviderOptions *options,
                                Error *err) {
    OrtKeyValuePairs *entries = NULL;
    const char *const *keys, *const *values;
    size_t count;
    TRY_HOST(ort->GetSessionOptionsConfigEntries(session, &entries));
    ort->GetKeyValuePairs(entries, &keys, &values, &count);

    tn_status status = TN_OK;
    for (size_t e = 0; status == TN_OK && e < count; e++)
        if (g_str_has_prefix(keys[e], KEY_PREFIX))
            status =
                read_option(keys[e] + strlen(KEY_PREFIX), arena_printf(arena, "%s", values[e]), options, err);
    ort->ReleaseKeyValuePairs(entries);
    return status;
}
