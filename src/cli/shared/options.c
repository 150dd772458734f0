/* Every value arrives as text, from GOption or from the --config file, and is checked once afterwards. */
#include "cli/shared/options.h"

#include "base/file.h"
#include "cli/shared/config_file.h"
#include "cli/shared/output.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_TRIALS = 2000, MAX_TRIALS = 1000000000, MAX_THREADS = 1024 };
enum { DEFAULT_RUNNER_TIMEOUT_SECONDS = 15, DEFAULT_IDLE_TIMEOUT_SECONDS = 30, MAX_TOKEN_BYTES = 1024 };
#define TARGET_HELP "native, llvm-avx512, llvm-avx2, llvm-neon or a file"
#define TOKEN_VARIABLE "TUNED_TOKEN"

/* The options that are stored in another form than their text. */
typedef struct {
    char *threads, *trials, *time_limit, *seed, *runner_timeout, *idle_timeout, *token_file;
    gboolean version;
} RawOptions;

static void raw_options_clear(RawOptions *raw) {
    g_free(raw->threads);
    g_free(raw->trials);
    g_free(raw->time_limit);
    g_free(raw->seed);
    g_free(raw->runner_timeout);
    g_free(raw->idle_timeout);
    g_free(raw->token_file);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RawOptions, raw_options_clear)

static int shown_with(const CommandLine *command, int sets) {
    return command->shared & sets ? 0 : G_OPTION_FLAG_HIDDEN;
}

/* All shared options are listed, so that one --config file can serve several commands. Those that the command
 * does not take are marked as hidden. */
static GArray *list_entries(const CommandLine *command, Options *options, RawOptions *raw) {
    const GOptionArg one = G_OPTION_ARG_FILENAME, many = G_OPTION_ARG_FILENAME_ARRAY;
    int bindings = shown_with(command, OPTIONS_BINDINGS), tuning = shown_with(command, OPTIONS_TUNING);
    int records = shown_with(command, OPTIONS_RECORDS | OPTIONS_SETTING | OPTIONS_TARGETS);
    int shapes = shown_with(command, OPTIONS_BINDINGS | OPTIONS_SHAPES);
    int database = shown_with(command, OPTIONS_RECORDS | OPTIONS_DATABASE);
    int device = shown_with(command, OPTIONS_RECORDS | OPTIONS_SETTING | OPTIONS_DEVICE);
    int graph = shown_with(command, OPTIONS_GRAPH);
    int serving = shown_with(command, OPTIONS_SERVING), client = shown_with(command, OPTIONS_CLIENT);

    const GOptionEntry shared[] = {
        {"trials", 0, tuning, one, &raw->trials, "The job's total over all its runs (2000)", "N"},
        {"time-limit", 0, tuning, one, &raw->time_limit, "Stop earlier, such as after 90s, 10m or 2h",
         "TIME"},
        {"target", 0, records, many, &options->targets,
         command->shared & OPTIONS_TARGETS ? TARGET_HELP "; repeatable" : TARGET_HELP, "T"},
        {"db", 0, database, one, &options->db, "The schedule database (" OPTIONS_DEFAULT_DB ")", "FILE"},
        {"threads", 0, records, one, &raw->threads, "Threads that the model will run on", "N"},
        {"device", 0, device, one, &options->device, "The kind of device that the records are for", "KEY"},
        {"precision", 0, records & bindings, one, &options->precision, "Arithmetic of contractions (f32)",
         "f32|bf16|int8"},
        {"shape", 0, shapes, many, &options->bindings.shapes, "Fix an input's shape, or give ranges",
         "NAME=1x3x48x320"},
        {"dim", 0, shapes, many, &options->bindings.dims, "Fix a dimension, or give its range",
         "NAME=N|1..N"},
        {"typical", 0, bindings, many, &options->bindings.typical, "Open sizes to tune for, and their share",
         "NAME=N,...@70"},
        {"output", 0, bindings, many, &options->bindings.outputs, "Cut the graph at this tensor", "TENSOR"},
        {"const", 0, bindings, many, &options->bindings.constants, "Fix an input's value",
         "NAME=FILE|NUMBER"},
        {"input", 0, graph, many, &options->bindings.starts, "Start the graph at this tensor", "TENSOR"},
        {"state", 0, bindings, many, &options->bindings.states,
         "Feed an output back as an input; * pairs many", "INPUT=OUTPUT"},
        {"state-type", 0, bindings, one, &options->bindings.state_type, "How a cache is stored (f32)",
         "f32|f16|bf16"},
        {"last", 0, bindings, many, &options->bindings.last, "Compute only an output's last position",
         "OUTPUT"},
        {"sample", 0, shown_with(command, OPTIONS_SAMPLES), many, &options->samples,
         "Real inputs to tune for", "NAME=FILE,..."},
        {"define", 0, bindings, many, &options->bindings.definitions, "An operator of your own",
         "OPERATOR=FILE.te"},
        {"call", 0, graph, many, &options->bindings.calls, "Hand an operator or a pattern to your C function",
         "NAME=FUNCTION"},
        {"variant", 0, bindings, many, &options->bindings.variants, "One more set of shapes",
         "NAME=SHAPE,NAME=N"},
        {"patterns", 0, bindings, one, &options->bindings.patterns, "Fusion patterns of your own", "FILE"},
        {"seed", 0, tuning, one, &raw->seed, "Make sampling repeatable", "N"},
        {"search", 0, tuning, one, &options->search, "quick, default, thorough or a JSON file (default)",
         "PRESET"},
        {"listen", 0, serving, one, &options->listen, "Serve runners and clients (127.0.0.1:9190)",
         "HOST:PORT"},
        {"no-local", 0, serving, G_OPTION_ARG_NONE, &options->no_local, "Measure on remote runners only",
         NULL},
        {"tls-cert", 0, serving, one, &options->tls_cert, "Serve HTTPS with this PEM certificate", "FILE"},
        {"tls-key", 0, serving, one, &options->tls_key, "The certificate's private key", "FILE"},
        {"runner-timeout", 0, serving, one, &raw->runner_timeout, "Give up on a silent runner (15s)", "TIME"},
        {"idle-timeout", 0, serving, one, &raw->idle_timeout, "Close a silent connection (30s)", "TIME"},
        {"server", 0, client, one, &options->server, "The daemon (http://127.0.0.1:9190)", "URL"},
        {"ca-file", 0, client, one, &options->ca_file, "Trust only this PEM authority for HTTPS", "FILE"},
        {"token-file", 0, serving & client, one, &raw->token_file,
         "Read the token here, not from " TOKEN_VARIABLE, "FILE"},
        {"force", 0, shown_with(command, OPTIONS_FORCE), G_OPTION_ARG_NONE, &options->force,
         "Replace even an input, or a file of another kind", NULL},
    };

    GArray *entries = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));
    for (const GOptionEntry *entry = command->entries; entry && entry->long_name; entry++)
        g_array_append_vals(entries, entry, 1);
    return g_array_append_vals(entries, shared, G_N_ELEMENTS(shared));
}

/* GLib's own handler would turn the help's ellipsis into a question mark, since we set no locale. */
static void print_as_is(const char *text) {
    (void)fputs(text, stdout);
}

static tn_status parse_arguments(const CommandLine *command, const GOptionEntry entries[], Options *options,
                                 RawOptions *raw, char ***arguments, Error *err) {
    const GOptionEntry general[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->config, "Take options from a JSON object", "FILE"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &raw->version, "Show the version", NULL},
        G_OPTION_ENTRY_NULL,
    };

    g_set_print_handler(print_as_is);
    g_set_prgname(command->usage);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, command->summary);
    g_autoptr(GString) examples = g_string_new(command->examples);
    g_string_replace(g_string_prepend(examples, "Examples:\n"), "\n", "\n  ", 0);
    g_option_context_set_description(context, examples->str);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++)
        if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
            g_option_context_add_main_entries(context, (GOptionEntry[]){*entry, G_OPTION_ENTRY_NULL}, NULL);
    g_option_context_add_main_entries(context, general, NULL);

    g_autoptr(GError) cause = NULL;
    if (g_option_context_parse_strv(context, arguments, &cause))
        return TN_OK;
    error_format(err, "%s", cause->message);
    error_format_hint(err, "--help, which lists the options");
    return TN_USAGE;
}

tn_status options_integer(const char *name, const char *text, int min, int max, int *value, Error *err) {
    gint64 number = *value;
    if (text && !g_ascii_string_to_signed(text, 10, min, max, &number, NULL))
        return error_usage(err, "--%s takes a whole number from %d to %d, not \"%s\"", name, min, max, text);
    *value = (int)number;
    return TN_OK;
}

tn_status options_time(const char *name, const char *text, double *seconds, Error *err) {
    static const struct {
        const char *suffix;
        double seconds;
    } UNITS[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}};
    static const double MAX_SECONDS = 1e9;
    if (!text)
        return TN_OK;
    char *suffix = NULL;
    double count = g_ascii_strtod(text, &suffix);
    for (size_t u = 0; u < G_N_ELEMENTS(UNITS); u++)
        if (g_str_equal(suffix, UNITS[u].suffix) && count > 0 && isfinite(count)) {
            *seconds = fmin(count * UNITS[u].seconds, MAX_SECONDS);
            return TN_OK;
        }
    return error_usage(err, "--%s takes a time such as 90s, 10m or 1.5h, not \"%s\"", name, text);
}

static tn_status check_timeouts(const RawOptions *raw, Options *options, Error *err) {
    options->runner_timeout_seconds = DEFAULT_RUNNER_TIMEOUT_SECONDS;
    options->idle_timeout_seconds = DEFAULT_IDLE_TIMEOUT_SECONDS;
    TRY(options_time("runner-timeout", raw->runner_timeout, &options->runner_timeout_seconds, err));
    TRY(options_time("idle-timeout", raw->idle_timeout, &options->idle_timeout_seconds, err));
    if (options->runner_timeout_seconds < 1 || options->idle_timeout_seconds < 1)
        return error_usage(err, "--runner-timeout and --idle-timeout take a second or more");
    return TN_OK;
}

/* The token travels in a header, so it is one word of ASCII. No message or child process gets it. */
static tn_status read_token(const char *path, char **token, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = g_getenv(TOKEN_VARIABLE), *source = path ? path : TOKEN_VARIABLE;
    if (path)
        TRY(file_read_text(arena, path, &text, err));
    g_autofree char *word = g_strdup(text ? text : "");
    g_strstrip(word);
    g_unsetenv(TOKEN_VARIABLE);

    if (!*word && !path)
        return TN_OK;
    bool is_word = *word && strlen(word) <= MAX_TOKEN_BYTES;
    for (const char *c = word; *c; c++)
        is_word &= g_ascii_isgraph(*c);
    if (!is_word) {
        error_format(err, "%s: a token is one word of 1 to %d visible ASCII characters", source,
                     MAX_TOKEN_BYTES);
        error_format_hint(err, "make one with: openssl rand -hex 32");
        return TN_USAGE;
    }
    *token = g_steal_pointer(&word);
    return TN_OK;
}

static tn_status check_values(const RawOptions *raw, Options *options, Error *err) {
    options->trials = DEFAULT_TRIALS;
    TRY(options_integer("trials", raw->trials, 0, MAX_TRIALS, &options->trials, err));
    TRY(options_integer("threads", raw->threads, 1, MAX_THREADS, &options->threads, err));
    TRY(options_time("time-limit", raw->time_limit, &options->time_limit_seconds, err));
    TRY(check_timeouts(raw, options, err));

    options->has_trials = raw->trials != NULL;
    options->has_seed = raw->seed != NULL;
    options->seed = g_random_int();
    if (raw->seed && !g_ascii_string_to_unsigned(raw->seed, 10, 0, UINT64_MAX, &options->seed, NULL))
        return error_usage(err, "--seed takes a whole number that is not negative, not \"%s\"", raw->seed);

    if (!options->precision)
        options->precision = g_strdup("f32");
    options->bindings.is_bf16 = g_str_equal(options->precision, "bf16");
    options->bindings.rounds_to_int8 = g_str_equal(options->precision, "int8");
    if (!options->bindings.is_bf16 && !options->bindings.rounds_to_int8 &&
        !g_str_equal(options->precision, "f32"))
        return error_usage(err, "--precision takes f32, bf16 or int8, not \"%s\"", options->precision);

    if (options->db && !*options->db)
        return error_usage(err, "--db needs a file name");
    if (options->device && !*options->device)
        return error_usage(err, "--device needs a key");
    return TN_OK;
}

tn_status options_parse(const CommandLine *command, int argc, char **argv, Options *options, Error *err) {
    g_auto(RawOptions) raw = {0};
    g_autoptr(GArray) list = list_entries(command, options, &raw);
    const GOptionEntry *entries = &g_array_index(list, GOptionEntry, 0);
    g_auto(GStrv) arguments = g_new0(char *, argc + 1);
    for (int i = 0; i < argc; i++)
        arguments[i] = g_strdup(argv[i]);
    TRY(parse_arguments(command, entries, options, &raw, &arguments, err));

    if (raw.version) {
        puts("tuned " TUNED_VERSION);
        exit(report_status(TN_OK, err));
    }

    options->operands = g_new0(char *, argc + 1);
    for (char **argument = arguments + 1; *argument; argument++)
        if (!g_str_equal(*argument, "--"))
            options->operands[options->operand_count++] = g_strdup(*argument);

    if (options->config)
        TRY(config_file_apply(options->config, entries, err));
    options->target = options->targets ? options->targets[0] : NULL;
    if (options->target && options->targets[1] && !(command->shared & OPTIONS_TARGETS))
        return error_usage(err, "this command takes one --target");
    if (command->shared & (OPTIONS_SERVING | OPTIONS_CLIENT))
        TRY(read_token(raw.token_file, &options->token, err));
    return check_values(&raw, options, err);
}

void options_clear(Options *options) {
    g_strfreev(options->operands);
    g_strfreev(options->bindings.shapes);
    g_strfreev(options->bindings.dims);
    g_strfreev(options->bindings.typical);
    g_strfreev(options->bindings.outputs);
    g_strfreev(options->bindings.constants);
    g_strfreev(options->bindings.variants);
    g_strfreev(options->bindings.starts);
    g_strfreev(options->bindings.definitions);
    g_strfreev(options->bindings.calls);
    g_strfreev(options->bindings.states);
    g_strfreev(options->bindings.last);
    g_free(options->bindings.state_type);
    g_strfreev(options->samples);
    g_free(options->bindings.patterns);
    g_strfreev(options->targets);
    g_free(options->config);
    g_free(options->db);
    g_free(options->device);
    g_free(options->search);
    g_free(options->precision);
    g_free(options->listen);
    g_free(options->tls_cert);
    g_free(options->tls_key);
    g_free(options->server);
    g_free(options->ca_file);
    g_free(options->token);
}

tn_status options_refuse(const char *cause, Error *err) {
    error_format(err, "%s", cause);
    error_format_hint(err, "the same command with --help");
    return TN_USAGE;
}
