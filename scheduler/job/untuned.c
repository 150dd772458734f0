/* Finds each task's default schedule, and its record.
 *
 * A record's origin does not tell. A default depends on the task's sibling, on the other sizes that it is
 * tuned at and on this program's version, so another job's may be a different schedule. And this job's may
 * have a record of any origin, or one of another schedule with the same machine code. */
#include "scheduler/job/state.h"

/* An answer takes a static search, so the questions about many tasks are spread over several batches. */
enum { USUAL_QUESTIONS = 8 };

tn_status job_read_default(Job *job, int t, Error *err) {
    TaskDefault *untuned = &job->states[t].untuned;
    if (untuned->has_record)
        return TN_OK;

    DefaultRecord record;
    TRY(db_default_record(job->db, job->arena, job->id, job_task_in_setting(job, t), untuned->schedule,
                          &record, err));
    if (!record.schedule)
        return TN_OK;

    *untuned = (TaskDefault){.schedule = record.schedule, .has_record = true, .time = record.time};
    job->tasks[t].default_schedule = record.time.comparable_ms > 0 ? record.schedule : NULL;
    job->progress[t].lacks_default = false;
    return TN_OK;
}

tn_status job_set_default(Job *job, int t, const char *schedule, Error *err) {
    if (g_strcmp0(job->states[t].untuned.schedule, schedule) == 0)
        return TN_OK;

    job->states[t].untuned = (TaskDefault){.schedule = arena_printf(job->arena, "%s", schedule)};
    job->tasks[t].default_schedule = NULL;
    TRY(job_read_default(job, t, err));
    job_set_latency(job, t, job->tasks[t].latency_ms);
    return db_set_default(job->db, job->id, job_task_in_setting(job, t), schedule, err);
}

/* A task without records needs no question, since its search starts with the default. */
static bool has_unknown_default(const Job *job, int t) {
    bool times_defaults = !(job->spec->without & PART_EVOLUTION);
    return times_defaults && job->tasks[t].trials > 0 && !job->states[t].untuned.schedule;
}

int job_count_unknown_defaults(const Job *job) {
    int count = 0;
    for (int t = 0; t < job->spec->sized.count; t++)
        count += has_unknown_default(job, t);
    return count;
}

/* The questions are over by the time that half of the trials now left are spent, so a default without a
 * record can still get one. */
void job_ask_for_defaults(Job *job, TrialBatch *batch, int trials_left) {
    int count = job->spec->sized.count;
    int most = (int)CLAMP(2.0 * count * batch->reserved / trials_left + 1, USUAL_QUESTIONS,
                          MAX(count, USUAL_QUESTIONS));
    BatchRequest *request = &batch->request;
    request->questions = ARENA_NEW(batch->arena, DefaultQuestion, most);
    for (int t = 0; t < count && request->question_count < most; t++) {
        TaskDefault *untuned = &job->states[t].untuned;
        if (!has_unknown_default(job, t) || untuned->is_asked_for)
            continue;
        untuned->is_asked_for = true;
        request->questions[request->question_count++].task = t;
    }
}

tn_status job_take_defaults(Job *job, const TrialBatch *batch, Error *err) {
    const DefaultQuestion *questions = batch->request.questions;
    for (const DefaultQuestion *question = questions;
         question && question < questions + batch->request.question_count; question++) {
        int t = question->task;
        if (!question->schedule || job->states[t].untuned.schedule)
            continue;
        TRY(job_set_default(job, t, question->schedule, err));
        job->progress[t].lacks_default = !job->states[t].untuned.has_record && job->progress[t].pending == 0;
    }

    for (int p = 0; p < batch->proposals.count; p++)
        if (g_str_equal(batch->proposals.items[p].origin, "default"))
            TRY(job_set_default(job, batch->task, batch->proposals.items[p].schedule, err));
    return TN_OK;
}
