/* Moving records between databases, and thinning them out. */
#pragma once

#include "db/database.h"

typedef struct {
    int64_t records; /* that were new */
    int64_t bests;   /* of those, how many became their task's best */
} Merged;

typedef enum {
    MERGE_FILE,        /* a file of any age: its unfinished jobs count as interrupted */
    MERGE_PULLED,      /* a daemon's database as it is now, whose jobs keep their ids and states */
    MERGE_PULLED_BEST, /* the same, of which only the best records are added */
} MergeKind;

/* Adds the jobs and records that `db` lacks, in one transaction. Doing it again changes nothing. */
MUST_USE tn_status db_merge(Database *db, Database *source, MergeKind kind, Merged *merged, Error *err);

/* Reads the whole file, and fails if it is damaged. `contents` is what a merge into nothing would add. */
MUST_USE tn_status db_check(Database *db, Merged *contents, Error *err);

/* Which best records an export holds. */
typedef struct {
    const char *const *task_keys; /* null: all tasks */
    int task_count;
    Setting setting; /* a member that is null or 0 matches everything */
} ExportFilter;

typedef enum { EXPORT_DATABASE, EXPORT_JSON_LINES } ExportFormat;

/* The contents of a file that holds just the selected best records, and their number. Equal records give
 * equal bytes. The caller unrefs `*contents`. */
MUST_USE tn_status db_export(Database *source, const ExportFilter *filter, ExportFormat format,
                             GBytes **contents, int64_t *count, Error *err);

/* Keeps, for each task, setting and set of sizes, the best record, the default schedule's, and the `keep`
 * fastest. */
MUST_USE tn_status db_prune(Database *db, int keep, int64_t *removed, Error *err);
