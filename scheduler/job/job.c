/* Opens a job, and keeps its status and its row in the database. */
#include "measure/process/machine.h"
#include "scheduler/job/state.h"
#include "te/shape_text.h"
#include "te/text.h"

#include <math.h>

StoredJob job_describe(Arena *arena, const JobSpec *spec) {
    StoredTask *tasks = ARENA_NEW(arena, StoredTask, spec->sized.count);
    for (int t = 0; t < spec->sized.count; t++) {
        const SizedTask *sized = &spec->sized.items[t];
        const Task *task = &sized->task;
        tasks[t] = (StoredTask){.key = task->key,
                                .name = task->name,
                                .text = te_print(arena, task->program),
                                .weight = task->weight,
                                .flops = task->flops,
                                .sizes = sized->sizes_text,
                                .calls = sized->calls,
                                .number = sized->number,
                                .shapes = te_shapes_text(arena, sized_task_program(arena, sized)),
                                .nodes = spec->workload->nodes ? spec->workload->nodes[sized->number] : NULL};
    }
    return (StoredJob){spec->workload->name, tasks, spec->sized.count, spec->setting, spec->trials};
}

static tn_status store_job(Job *job, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    StoredJob stored = job_describe(arena, job->spec);
    JobTotals totals = {0};
    TRY(db_start_job(job->db, &stored, &job->id, &totals, err));
    job->status.trials_done = job->status.trials_before = totals.trials_done;
    job->rounds = totals.rounds;
    job->seconds_before = totals.seconds;
    return TN_OK;
}

static void batch_free(void *pointer) {
    TrialBatch *batch = pointer;
    g_ptr_array_unref(batch->request.observations);
    arena_free(batch->arena);
}

tn_status job_open(Database *db, const JobSpec *spec, Job **result, Error *err) {
    Arena *arena = arena_new();
    int count = spec->sized.count;
    g_autoptr(Job) job = ARENA_NEW(arena, Job, 1);
    *job = (Job){.arena = arena,
                 .db = db,
                 .spec = spec,
                 .trials_in_time = INFINITY,
                 .weight_bytes = spec->workload->weight_bytes,
                 .started_ms = machine_now_ms(),
                 .tasks = ARENA_NEW(arena, TaskStatus, count),
                 .progress = ARENA_NEW(arena, TaskProgress, count),
                 .states = ARENA_NEW(arena, TaskState, count),
                 .observations = g_ptr_array_new_with_free_func(g_free),
                 .batches = g_ptr_array_new_with_free_func(batch_free),
                 .pending_trials = g_hash_table_new(g_int64_hash, g_int64_equal)};
    job->status = (JobStatus){.spec = spec, .tasks = job->tasks};

    TRY(store_job(job, err));
    for (int t = 0; t < count; t++) {
        const SizedTask *sized = job->tasks[t].sized = &spec->sized.items[t];
        job->progress[t] = task_progress_new(&sized->task, spec->target, spec->setting.threads);
        job->progress[t].worth = sized->worth;
        if (sized->leader == t)
            job->weight_bytes += (size_t)sized->task.weight * job->progress[t].derived_bytes;
        TRY(job_read_history(job, t, err));
    }
    TRY(job_read_picks(job, err));
    TRY(job_update_limits(job, err));

    *result = g_steal_pointer(&job);
    return TN_OK;
}

void job_free(Job *job) {
    for (int t = 0; t < job->spec->sized.count; t++)
        g_free(job->states[t].best.schedule);
    g_hash_table_unref(job->pending_trials);
    g_ptr_array_unref(job->batches);
    g_ptr_array_unref(job->observations);
    arena_free(job->arena);
}

static double sum_untuned_ms(const Job *job) {
    double ms = 0;
    for (const TaskStatus *task = job->tasks; task < job->tasks + job->spec->sized.count; task++) {
        if (task->latency_ms > 0 && task->default_ms <= 0)
            return 0;
        ms += task->sized->calls * task->default_ms;
    }
    return ms;
}

const JobStatus *job_status(Job *job) {
    JobStatus *status = &job->status;
    status->timed_tasks = 0;
    status->estimated_ms = 0;
    status->has_all_times = true;
    for (int t = 0, last_timed = -1; t < job->spec->sized.count; t++) {
        const TaskStatus *task = &job->tasks[t];
        if (task->latency_ms > 0 && task->sized->number != last_timed) {
            last_timed = task->sized->number;
            status->timed_tasks++;
        }
        status->has_all_times &= task->latency_ms > 0;
        status->estimated_ms += task->sized->calls * task->latency_ms;
    }
    status->untuned_ms = sum_untuned_ms(job);
    status->gain_of_doubling = allocation_gain_of_doubling(job->progress, job->spec->sized.count);
    return status;
}

const char *job_advice_to_stop(const JobStatus *status) {
    static const double LEAST_USEFUL_GAIN = 0.02;
    return status->has_all_times && status->timed_tasks && status->gain_of_doubling < LEAST_USEFUL_GAIN
               ? "more trials are unlikely to help: twice as many would gain under 2%"
               : NULL;
}

void job_abandon_task(Job *job, int task, const char *problem) {
    job->progress[task].is_closed = true;
    job->tasks[task].problem = arena_printf(job->arena, "%s", problem);
}

tn_status job_store_progress(Job *job, Error *err) {
    TRY(job_update_limits(job, err));
    const JobStatus *status = job_status(job);
    return db_add_progress(job->db, job->id, status->trials_done,
                           job->seconds_before + (machine_now_ms() - job->started_ms) / 1e3,
                           status->has_all_times ? status->estimated_ms : NAN,
                           status->has_all_times && status->untuned_ms > 0 ? status->untuned_ms : NAN, err);
}

tn_status job_store_picks(Job *job, Pick picks[], const int64_t incumbents[], Error *err) {
    for (int t = 0; t < job->spec->workload->task_count; t++)
        picks[t].trials = job->status.trials_done;
    TRY(db_store_picks(job->db, job->id, picks, incumbents, job->spec->workload->task_count, err));

    TRY(job_read_picks(job, err));
    return job_store_progress(job, err);
}

void job_note_selection_problem(Job *job, const char *problem) {
    job->status.selection_problem = arena_printf(job->arena, "%s", problem);
}

void job_note_shortfall(Job *job, const char *shortfall) {
    job->status.shortfall = arena_printf(job->arena, "%s", shortfall);
}

const char *job_end_name(JobEnd end) {
    static const char *const STATES[] = {[JOB_DONE] = "done",           [JOB_EXHAUSTED] = "exhausted",
                                         [JOB_OUT_OF_TIME] = "stopped", [JOB_INTERRUPTED] = "interrupted",
                                         [JOB_CANCELLED] = "cancelled", [JOB_FAILED] = "failed"};
    return STATES[end];
}
