#include "cli/shared/task_table.h"

#include "cli/shared/output.h"
#include "cli/shared/wording.h"

#include <string.h>

enum {
    MIN_NAME_COLUMNS = 4,
    FIGURE_COLUMNS = 55, /* of a line, all but the name and the output */
    OUTPUT_COLUMNS = 14,
    NAME_COLUMNS_BEFORE_OUTPUT = 20, /* a narrow terminal loses the output before the name gets shorter */
};

int task_name_width(const Task tasks[], int count) {
    int width = MIN_NAME_COLUMNS;
    for (int t = 0; t < count; t++)
        width = MAX(width, (int)strlen(tasks[t].name));
    return width;
}

char *task_output_text(const Task *task) {
    g_autoptr(Arena) arena = arena_new();
    const SymShape *shape = &task->program->tensors[task->program->count - 1].shape;
    GString *text = g_string_new(shape->rank ? "" : "1");
    for (int d = 0; d < shape->rank; d++)
        g_string_append_printf(text, size_is_fixed(shape->dims[d]) ? "%s%s" : "%s(%s)", d ? "x" : "",
                               size_text(arena, shape->dims[d]));
    return g_string_free(text, FALSE);
}

static char *sized_output_text(const SizedTask *sized) {
    g_autoptr(Arena) arena = arena_new();
    return task_output_text(
        &(Task){.program = te_program_at(arena, sized->task.program, sized->sizes.items)});
}

static double total_ms(const TaskStatus *task) {
    return task->sized->calls * task->latency_ms;
}

/* How many tasks take more of the model's time than this one. */
static int rank_of(const JobStatus *status, const TaskStatus *own) {
    int rank = 0;
    for (const TaskStatus *other = status->tasks; other < status->tasks + status->spec->sized.count; other++)
        rank += total_ms(other) > total_ms(own) || (total_ms(other) == total_ms(own) && other < own);
    return rank;
}

static void append_row(GString *text, const JobStatus *status, int t, int name_width, int output_width) {
    const TaskStatus *task = &status->tasks[t];
    g_autofree char *safe = printable(task->sized->task.name), *name = g_str_to_ascii(safe, "C");
    g_autofree char *output = sized_output_text(task->sized), *latency = latency_text(task->latency_ms);
    g_string_append_printf(text, "%3d  %-*.*s %-*.*s%6.*f ", task->sized->number, name_width, name_width,
                           name, output_width, output_width, output, task->sized->sizes.count ? 2 : 0,
                           task->sized->calls);
    if (task->latency_ms > 0)
        g_string_append_printf(text, "%11s %8.1f %5.1f%%", latency,
                               task->sized->task.flops / task->latency_ms / 1e6,
                               100 * total_ms(task) / status->estimated_ms);
    else
        g_string_append_printf(text, "%11s %8s %6s", "-", "-", "-");
    g_string_append_printf(text, " %6d %7d\n", task->trials, task->failures);
}

void task_table_append(GString *text, const JobStatus *status, int rows, int columns) {
    const Workload *workload = status->spec->workload;
    int longest = task_name_width(workload->tasks, workload->task_count), room = columns - FIGURE_COLUMNS;
    int output_width = room - OUTPUT_COLUMNS >= MIN(longest, NAME_COLUMNS_BEFORE_OUTPUT) ? OUTPUT_COLUMNS : 0;
    int name_width = MIN(longest, MAX(room - output_width, MIN_NAME_COLUMNS));
    g_string_append_printf(text, "%3s  %-*s %-*.*s%6s %11s %8s %6s %6s %7s\n", "#", name_width, "task",
                           output_width, output_width, "output", "weight", "latency", "GFLOP/s", "share",
                           "trials", "failed");
    int count = status->spec->sized.count, shown = count < rows ? count : MAX(rows - 2, 0);
    double hidden_ms = 0;
    for (int t = 0; t < count; t++) {
        if (shown == count || rank_of(status, &status->tasks[t]) < shown)
            append_row(text, status, t, name_width, output_width);
        else
            hidden_ms += total_ms(&status->tasks[t]);
    }
    g_autofree char *hidden = latency_text(hidden_ms);
    if (shown < count)
        g_string_append_printf(text, "     and %d more, %s together\n", count - shown, hidden);
}
