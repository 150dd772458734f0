/* Turns a model and its records into a library and a header. */
#pragma once

#include "apply/build_cache.h"
#include "base/destination.h"
#include "db/database.h"
#include "graph/model.h"
#include "schedule/target/target.h"

#include <stdatomic.h>

/* Hears that `done` of `total` steps of an activity are done. Any thread may call it, and several at once. */
typedef struct {
    void (*hear)(void *context, const char *activity, int done, int total);
    void *context;
} ProgressListener;

typedef struct ApplyRequest ApplyRequest;
struct ApplyRequest {
    const Model *model;
    Database *db;    /* or null */
    Setting setting; /* complete; its target is the name of `target` */
    Target target;
    bool require_tuned;
    const char *path; /* ends in .so or .a */
    Overwriting overwriting;
    const char *name; /* the prefix of the exported functions */
    /* A command, split like a shell's but run without one. If it is null, one is used only where it
     * must be (compiler.h). */
    const char *compiler;
    char **linked;                /* files that a shared library is linked with; null-terminated, or null */
    int jobs;                     /* tasks that compile at once */
    const atomic_bool *interrupt; /* stops the work once it is true; or null */
    const BuildCache *cache;      /* or null */
    ProgressListener progress;    /* or zeros */
    /* The same request with another setting and target, for the processors that lack this one; or null. */
    const ApplyRequest *fallback;
    int position; /* how many requests fall back on this one */
};

typedef enum { SOURCE_EXACT, SOURCE_ADAPTED, SOURCE_DEFAULT, SOURCE_COUNT } ScheduleSource;

/* Where a task's schedule came from. */
typedef struct {
    ScheduleSource source;
    Setting recorded_in;  /* unless it is a default */
    const char *runner;   /* that timed it; null for a default */
    double latency_ms;    /* of one call, as measured; 0 unless it is exact and was timed */
    const char *note;     /* why a record could not be used, or null */
    bool follows_sibling; /* it gave up its schedule, to share its weights with another variant */
    bool must_be_direct;  /* its weights do not suit the schedule, so the best direct one stands in */
    int alternatives;     /* further schedules of an open task, for other sizes */
    const char *sizes;    /* of an open task: those at which `latency_ms` was measured; otherwise null */
} Choice;

typedef struct ApplyReport ApplyReport;
struct ApplyReport {
    const char *header_path;
    Choice *choices; /* by task */
    size_t weight_bytes;
    const int64_t *usual_values; /* of the symbols, at which the next two hold; null if there are none */
    size_t working_bytes;        /* of a session with the setting's threads */
    size_t peak_live_bytes;      /* the largest set of tensors alive at once, constants aside */
    ApplyReport *fallback;       /* as in the request */
};

/* Checks a request's path, name and compiler, which needs no model. */
MUST_USE tn_status apply_check_options(const ApplyRequest *request, Error *err);

/* Writes both files, or neither. Equal requests give equal bytes. The report lives in `arena`. */
MUST_USE tn_status apply_model(Arena *arena, const ApplyRequest *request, ApplyReport *report, Error *err);

/* Fails with TN_INTERRUPTED if the request's interrupt is set. */
static inline tn_status apply_check_interrupt(const ApplyRequest *request, Error *err) {
    if (!request->interrupt || !*request->interrupt)
        return TN_OK;
    error_format(err, "interrupted; nothing was written");
    return TN_INTERRUPTED;
}

static inline void apply_show_progress(const ApplyRequest *request, const char *activity, int done,
                                       int total) {
    if (request->progress.hear)
        request->progress.hear(request->progress.context, activity, done, total);
}
