/* Errors travel up as a status, and gain context on the way. Only `main` prints them. */
#pragma once

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The values are the programs' exit statuses. */
typedef enum { TN_OK = 0, TN_FAILED = 1, TN_USAGE = 2, TN_INTERRUPTED = 130 } tn_status;

typedef struct {
    char message[2048]; /* the cause */
    char hint[1024];    /* what to try, or empty */
} Error;

/* Returns a failed status to the caller. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        tn_status try_status = (call);                                                                       \
        if (try_status != TN_OK)                                                                             \
            return try_status;                                                                               \
    } while (0)

void error_format(Error *err, const char *format, ...) PRINTF_LIKE(2);
void error_format_hint(Error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(Error *err, const char *format, ...) PRINTF_LIKE(2);

/* Each fills `err` and yields a status, as in `return error_set(err, "%s is empty", path);`. They are macros
 * so that the compiler and the analyser see that the status is a failure. */
#define error_set(err, ...) (error_format(err, __VA_ARGS__), TN_FAILED)       /* sets the cause */
#define error_usage(err, ...) (error_format(err, __VA_ARGS__), TN_USAGE)      /* the same, for wrong usage */
#define error_hint(err, ...) (error_format_hint(err, __VA_ARGS__), TN_FAILED) /* adds what to try */
#define error_context(err, ...) (error_prefix(err, __VA_ARGS__), TN_FAILED)   /* puts "context: " in front */
