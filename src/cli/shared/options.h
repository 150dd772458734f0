/* The command line of every program: the options that commands share, and --config. */
#pragma once

#include "onnx/load.h"

/* The sets of shared options that a command can take. */
enum {
    OPTIONS_BINDINGS =
        1, /* --shape --dim --typical --output --const --variant --patterns --precision --define */
    OPTIONS_RECORDS = 2,    /* --target --db --threads --device --precision */
    OPTIONS_TUNING = 4,     /* --trials --time-limit --seed --search */
    OPTIONS_DATABASE = 8,   /* --db alone */
    OPTIONS_SETTING = 16,   /* those of OPTIONS_RECORDS but --db */
    OPTIONS_SERVING = 32,   /* --listen --no-local --tls-cert --tls-key, two timeouts, a token */
    OPTIONS_CLIENT = 64,    /* --server --ca-file, a token */
    OPTIONS_DEVICE = 128,   /* --device alone */
    OPTIONS_SHAPES = 256,   /* --shape --dim alone */
    OPTIONS_TARGETS = 512,  /* --threads, and a --target that may be repeated */
    OPTIONS_FORCE = 1024,   /* --force */
    OPTIONS_GRAPH = 2048,   /* --input --call */
    OPTIONS_SAMPLES = 4096, /* --sample */
};

typedef struct {
    const char *usage;   /* such as "tuned tasks MODEL" */
    const char *summary; /* for --help */
    int shared;          /* OPTIONS_ flags */
    /* The command's own options, or null. Each is a G_OPTION_ARG_NONE, _FILENAME or _FILENAME_ARRAY that
     * starts as zero; the command frees its values. */
    const GOptionEntry *entries;
    const char *examples; /* for --help: a command on each line */
} CommandLine;

/* An option that was not given is null or 0, except where a default is named. */
typedef struct {
    char **operands; /* null-terminated */
    int operand_count;
    Bindings bindings;
    char **samples;     /* null-terminated, or null */
    char **targets;     /* null-terminated, or null */
    const char *target; /* the first of them */
    char *db, *device, *search, *config;
    char *precision; /* "f32" by default */
    int threads;
    int trials; /* 2000 by default */
    double time_limit_seconds;
    uint64_t seed; /* random by default */
    bool has_trials, has_seed;
    gboolean force;
    char *listen, *tls_cert, *tls_key;
    gboolean no_local;
    double runner_timeout_seconds, idle_timeout_seconds; /* 15 and 30 by default */
    char *server, *ca_file;
    char *token; /* from --token-file, or else TUNED_TOKEN */
} Options;

#define OPTIONS_DEFAULT_DB "tuned.db"

static inline const char *options_database(const Options *options) {
    return options->db ? options->db : OPTIONS_DEFAULT_DB;
}

/* Parses argv[1] onwards, then takes what is still unset from --config. --help and --version print and exit.
 * `options` starts as zero, and needs options_clear even after a failure. */
MUST_USE tn_status options_parse(const CommandLine *command, int argc, char **argv, Options *options,
                                 Error *err);
void options_clear(Options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

/* Reads the value of option --`name`. A null `text` leaves `*value` alone. */
MUST_USE tn_status options_integer(const char *name, const char *text, int min, int max, int *value,
                                   Error *err);
MUST_USE tn_status options_time(const char *name, const char *text, double *seconds, Error *err);

/* Always fails with TN_USAGE, and points to the command's --help. */
MUST_USE tn_status options_refuse(const char *cause, Error *err);
