/* What the programs print. Names come from users' files, and may hold any bytes. */
#pragma once

#include "base/json.h"

#include <stdbool.h>

/* A copy of `text` that is safe on a terminal: control characters and invalid UTF-8 are replaced. */
char *printable(const char *text);

/* Prints one line to stdout, made printable. */
void output_line(const char *format, ...) PRINTF_LIKE(1);

/* Prints one line to stderr, after the time in UTC, made printable. */
void output_log(const char *format, ...) PRINTF_LIKE(1);

/* Prints to stdout, as valid UTF-8. */
void output_json(const cJSON *value);

/* Whether it is a terminal on which lines can be drawn again. */
bool output_can_redraw(int descriptor);

/* For commands with work to lose: a closed pipe or a limit on file sizes fails the write, and does not end
 * the process. Ctrl-C on `tuned ... 2>&1 | tee log` closes the pipe, for one. */
void output_survive_failed_writes(void);

/* The end of every `main`: prints the error of a failure, unless its message is empty, and returns the exit
 * status. Fails if stdout could not be written. */
int report_status(tn_status status, const Error *err);
