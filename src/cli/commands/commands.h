/* The commands of `tuned` that need the compiler. argv[0] is the command's name. */
#pragma once

#include "cli/shared/options.h"

MUST_USE tn_status command_tune(int argc, char **argv, Error *err);
MUST_USE tn_status command_tasks(int argc, char **argv, Error *err);
MUST_USE tn_status command_info(int argc, char **argv, Error *err);
MUST_USE tn_status command_verify(int argc, char **argv, Error *err);
MUST_USE tn_status command_compare(int argc, char **argv, Error *err);
MUST_USE tn_status command_quantize(int argc, char **argv, Error *err);
MUST_USE tn_status command_report(int argc, char **argv, Error *err);
MUST_USE tn_status command_db(int argc, char **argv, Error *err);
MUST_USE tn_status command_serve(int argc, char **argv, Error *err);
MUST_USE tn_status command_submit(int argc, char **argv, Error *err);
MUST_USE tn_status command_status(int argc, char **argv, Error *err);
MUST_USE tn_status command_cancel(int argc, char **argv, Error *err);
MUST_USE tn_status command_pull(int argc, char **argv, Error *err);

/* The daemon, for `tuned serve` and for `tuned` with no model. */
MUST_USE tn_status serve(const Options *options, Error *err);
