/* Reads what the database has for each task of a model, before any is compiled. */
#pragma once

#include "apply/apply.h"
#include "apply/open_task.h"
#include "db/history.h"
#include "db/records.h"

typedef struct {
    BestRecord *records; /* the exact one, or else those of other settings, nearest first */
    int record_count;
    Record *fastest; /* in this setting, if the best is guarded or the model has variants */
    int fastest_count;
    OpenTask *open; /* if the task has open sizes, this stands for all the records above */
} TaskRecords;

/* Fills one TaskRecords, and the source of one Choice, for each task. Fails if the request requires records
 * and a task has none. The results live in `arena`. */
MUST_USE tn_status task_records_read(Arena *arena, const ApplyRequest *request, TaskRecords known[],
                                     Choice choices[], Error *err);

/* The program that a schedule makes of the task, if its method is guarded; otherwise null. */
const TeProgram *guarded_program(Arena *arena, const TeProgram *task, const char *text);

/* False for a fast product that was timed on another kind of processor. Whether one pays depends on the
 * processor's adders, which no estimate knows. */
bool record_may_be_adapted(const TeProgram *task, const BestRecord *record, const Setting *setting);
