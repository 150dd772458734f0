/* A task's trials in one setting and at one set of sizes, from all jobs. Each call stays quick however many
 * there are. All results live in the arena that is passed. */
#pragma once

#include "db/database.h"

/* A finished trial. */
typedef struct {
    int64_t id;
    const char *schedule, *origin;
    const char *status, *error; /* "ok", or a word for the failure and its details */
    /* The latency with the machine's drift and the cache mode taken out, so that it can be set beside those
     * of the task's other records. 0 for a failure. */
    double comparable_ms;
} Record;

/* Those with an id above `after`, oldest first. */
MUST_USE tn_status db_records(Database *db, Arena *arena, TaskIn task, int64_t after, Record **records,
                              int *count, Error *err);

/* The fastest first. */
MUST_USE tn_status db_fastest_records(Database *db, Arena *arena, TaskIn task, int limit, Record **records,
                                      int *count, Error *err);

typedef struct {
    const char *status, *example; /* the first one's details */
    int count;
} FailureCount;

typedef struct {
    int trials;
    int64_t last_record;
    FailureCount *failures;
    Record *sample; /* of those that worked, oldest first: the first few, the fastest and the latest */
    int failure_kinds, sample_count;
} History;

/* The sample has at most about `limit` records. */
MUST_USE tn_status db_history(Database *db, Arena *arena, TaskIn task, int limit, History *history,
                              Error *err);

/* The digests (base/digest.h) of all their schedules. */
MUST_USE tn_status db_schedule_digests(Database *db, Arena *arena, TaskIn task, uint64_t **digests,
                                       int *count, Error *err);

/* The schedule of a record of the task that compiled to this machine code, or null. */
MUST_USE tn_status db_schedule_with_code(Database *db, Arena *arena, TaskIn task, uint64_t digest,
                                         const char **schedule, Error *err);
