/* Keeps what limits each task up to date. It is stored, since only the job has the target's description and
 * the rates that were fitted to its timings. */
#include "scheduler/job/state.h"

#include <math.h>

void job_note_load(Job *job, int t, const char *schedule) {
    job->states[t].load = limit_load(job->tasks[t].sized->task.program, schedule, job->spec->target,
                                     job->spec->setting.threads);
}

tn_status job_update_limits(Job *job, Error *err) {
    LimitEvidence evidence = {.rates = job->rates};
    for (int t = 0; t < job->spec->sized.count; t++)
        if (job->tasks[t].latency_ms > 0)
            evidence.peak_gain =
                fmax(evidence.peak_gain, job->states[t].load.peak_ms / job->tasks[t].latency_ms);

    for (int t = 0; t < job->spec->sized.count; t++) {
        TaskStatus *task = &job->tasks[t];
        evidence.latency_ms = task->latency_ms;
        evidence.is_cold = job->states[t].best.is_cold;
        const char *limit = limit_name(&job->states[t].load, &evidence);
        /* Until this run has rates of its own, an earlier run's verdict is the better one. */
        if (!limit || (task->limit && (!job->has_rates || g_str_equal(task->limit, limit))))
            continue;
        task->limit = limit;
        TRY(db_set_limit(job->db, job->id, job_task_in_setting(job, t), limit, err));
    }
    return TN_OK;
}
