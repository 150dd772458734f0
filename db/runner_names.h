/* The names of the runners that measured a database's records. By default each is a host's name. */
#pragma once

#include "db/database.h"

/* The two parts of a name that say nothing about a host, and that files made for sharing keep. */
#define RUNNER_LOCAL "local"
#define RUNNER_EMULATED_MARK " (emulated)"

/* In the order of their first records, then any that have only been calibrated, and then a null. They live in
 * `arena`. */
MUST_USE tn_status db_runner_names(Database *db, Arena *arena, const char *const **names, Error *err);
