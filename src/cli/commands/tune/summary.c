#include "cli/commands/tune/summary.h"

#include "cli/shared/output.h"
#include "cli/shared/task_table.h"
#include "cli/shared/wording.h"

#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void print_table(const JobStatus *status) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    g_autoptr(GString) table = g_string_new(NULL);
    task_table_append(table, status, INT_MAX, size.ws_col ? size.ws_col : INT_MAX);
    puts(table->str);
}

static const char *reason(const JobStatus *status, JobEnd end) {
    bool has_problem = false;
    for (int t = 0; t < status->spec->sized.count; t++)
        has_problem |= status->tasks[t].problem != NULL;
    switch (end) {
    case JOB_EXHAUSTED:
        return has_problem
                   ? "; ended early: the tasks that can be measured have exhausted their search spaces"
                   : "; ended early: the search space of every task is exhausted";
    case JOB_OUT_OF_TIME: return "; ended early: the time limit was reached";
    case JOB_INTERRUPTED: return "; interrupted";
    case JOB_CANCELLED: return "; cancelled";
    case JOB_FAILED: return "";
    case JOB_DONE: break;
    }
    return status->trials_done == status->trials_before
               ? "; nothing was left to do, and a larger --trials tunes on"
               : "";
}

static void print_gain(const JobStatus *status) {
    g_autofree char *before = latency_text(status->untuned_ms), *after = latency_text(status->estimated_ms);
    if (status->untuned_ms > 0) {
        printf("estimated latency: %s before, %s after (%.2fx)\n", before, after,
               status->untuned_ms / status->estimated_ms);
        return;
    }

    const TaskStatus *task = status->tasks;
    while (task + 1 < status->tasks + status->spec->sized.count &&
           (task->latency_ms <= 0 || task->default_ms > 0))
        task++;
    printf("estimated latency: %s\n"
           "  the untuned latency is not known: the default schedule of task %d has no time to compare\n",
           after, task->sized->number);
}

static void print_latency(const JobStatus *status) {
    int count = status->spec->workload->task_count;
    print_gain(status);
    bool is_open = sized_tasks_are_open(status->spec->sized);
    if (is_open)
        puts("  for the average request");
    g_autofree char *problem = status->selection_problem ? printable(status->selection_problem) : NULL;
    if (status->has_picks)
        puts(is_open ? "  measured on the whole model at its most common sizes"
                     : "  measured on the whole model");
    if (problem)
        printf("  the whole model could not be timed: %s\n", problem);
    if (status->timed_tasks < count)
        printf("  this covers %d of %d tasks; the others keep their default schedules\n", status->timed_tasks,
               count);
    else if (!status->has_all_times)
        puts("  this covers only some of the tasks' sizes");
}

static void print_prospects(const JobStatus *status) {
    if (job_advice_to_stop(status))
        printf("  %s\n", job_advice_to_stop(status));
    else
        printf("  twice as many trials might gain %.0f%%\n", 100 * status->gain_of_doubling);
}

static void print_durations(const JobStatus *status, const Durations *spent) {
    int made = status->trials_done - status->trials_before;
    g_autofree char *total = duration_text(spent->total_ms), *timing = duration_text(spent->timing_ms);
    g_autofree char *build = duration_text(spent->build_ms), *search = duration_text(spent->search_ms);
    printf("time: %s for %d trial%s: measuring %s, building %s, searching %s (while building)\n", total, made,
           plural(made), timing, build, search);
}

static void print_failures(const JobStatus *status) {
    bool has_any = false;
    for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        const FailureTally *tally = &status->failures[outcome];
        if (!tally->count)
            continue;
        g_autofree char *example = printable(tally->example);
        printf("%s  %d %s, such as: %s\n", has_any ? "" : "failures:\n", tally->count, outcome_name(outcome),
               example);
        has_any = true;
    }
    if (!has_any && status->timed_tasks)
        puts("failures: none");
    for (int t = 0; t < status->spec->sized.count; t++) {
        g_autofree char *problem = status->tasks[t].problem ? printable(status->tasks[t].problem) : NULL;
        const SizedTask *sized = status->tasks[t].sized;
        if (problem)
            printf("task %d could not be measured%s%s: %s\n", sized->number, *sized->sizes_text ? " at " : "",
                   sized->sizes_text, problem);
    }
}

void summary_print(const JobStatus *status, JobEnd end, const Durations *spent) {
    g_autofree char *model = printable(status->spec->workload->name);
    if (!status->spec->sized.count) {
        printf("%s: nothing to tune\n", model);
        return;
    }
    print_table(status);
    printf("%s: %d of %d trials%s\n", model, status->trials_done,
           MAX(status->spec->trials, status->trials_done), reason(status, end));
    g_autofree char *shortfall = status->shortfall ? printable(status->shortfall) : NULL;
    if (shortfall)
        printf("  %s\n", shortfall);
    if (status->timed_tasks)
        print_latency(status);
    if (status->timed_tasks && status->has_all_times && (end == JOB_DONE || end == JOB_OUT_OF_TIME))
        print_prospects(status);
    if (status->trials_done > status->trials_before)
        print_durations(status, spent);
    print_failures(status);
    (void)fflush(stdout);
}
