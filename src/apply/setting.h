/* Decides which records apply: from the options, then the database, and only then the build machine. */
#pragma once

#include "db/database.h"
#include "graph/model.h"

/* Fills the members of `setting` that are null or 0 from the settings in which `db` has records for the
 * model and jobs for most of it, taking those that agree best with the other members. Fails with a list if
 * that leaves a choice. Changes nothing if there is no such setting. */
MUST_USE tn_status apply_complete_setting(Arena *arena, Database *db, const Model *model, Setting *setting,
                                          Error *err);

/* "--target llvm-avx2 --threads 2 --device KEY", fit to paste into a shell. */
const char *apply_setting_text(Arena *arena, const Setting *setting);
