#include "cli/shared/task_table.h"

#include "cli/shared/output.h"
#include "cli/shared/wording.h"
#include "te/shape_text.h"

#include <string.h>

enum {
    MIN_NAME_COLUMNS = 4,
    FIGURE_COLUMNS = 55, /* of a line, all but the name and the optional columns */
    /* The optional ones, each with its gap. A narrow terminal loses them from the last to the first. */
    LIMIT_COLUMNS = 12,
    OUTPUT_COLUMNS = 14,
    UNTUNED_COLUMNS = 12,
    MIN_NODES_COLUMNS = 16,
    /* A name is cut to this for the limit's sake, and to that for the others'. */
    NAME_COLUMNS_BEFORE_LIMIT = 12,
    NAME_COLUMNS_BEFORE_OUTPUT = 20,
};

/* 0 for a column that is left out. */
typedef struct {
    int name, limit, output, untuned, nodes;
} ColumnWidths;

typedef struct {
    const char *number, *name, *output, *weight, *untuned, *latency, *gflops, *share, *trials, *failed,
        *limit, *nodes;
} TaskCells;

int task_name_width(const Task tasks[], int count) {
    int width = MIN_NAME_COLUMNS;
    for (int t = 0; t < count; t++)
        width = MAX(width, (int)strlen(tasks[t].name));
    return width;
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

/* Takes `width` from the room that the name has, if that leaves it `name_width`. */
static int take_columns(int *room, int width, int name_width) {
    if (*room - width < name_width)
        return 0;
    *room -= width;
    return width;
}

static ColumnWidths fit_columns(const Workload *workload, int columns) {
    int longest = task_name_width(workload->tasks, workload->task_count), room = columns - FIGURE_COLUMNS;
    ColumnWidths widths = {0};
    widths.limit = take_columns(&room, LIMIT_COLUMNS, MIN(longest, NAME_COLUMNS_BEFORE_LIMIT));
    widths.output = take_columns(&room, OUTPUT_COLUMNS, MIN(longest, NAME_COLUMNS_BEFORE_OUTPUT));
    widths.untuned = take_columns(&room, UNTUNED_COLUMNS, MIN(longest, NAME_COLUMNS_BEFORE_OUTPUT));
    widths.name = MIN(longest, MAX(room, MIN_NAME_COLUMNS));
    widths.nodes = room - widths.name >= MIN_NODES_COLUMNS ? MIN(room - widths.name, NODES_COLUMNS) : 0;
    return widths;
}

/* The live display cuts its lines by bytes, so they are ASCII. */
static char *ascii_text(const char *text) {
    g_autofree char *safe = printable(text);
    return g_str_to_ascii(safe, "C");
}

static void append_cells(GString *text, const ColumnWidths *widths, const TaskCells *cells) {
    g_autofree char *name = ascii_text(cells->name), *all_nodes = ascii_text(cells->nodes);
    g_autofree char *nodes = shortened_text(all_nodes, widths->nodes - 2);
    g_string_append_printf(text, "%3s  %-*.*s %-*.*s%6s%*.*s %11s %8s %6s %6s %7s", cells->number,
                           widths->name, widths->name, name, widths->output, widths->output, cells->output,
                           cells->weight, widths->untuned, widths->untuned, cells->untuned, cells->latency,
                           cells->gflops, cells->share, cells->trials, cells->failed);
    bool has_nodes = widths->nodes && *all_nodes;
    if (widths->limit)
        g_string_append_printf(text, "  %-*s", has_nodes ? widths->limit - 2 : 0, cells->limit);
    g_string_append_printf(text, "%s%s\n", has_nodes ? "  " : "", has_nodes ? nodes : "");
}

static void append_row(GString *text, const JobStatus *status, int t, const ColumnWidths *widths) {
    g_autoptr(Arena) arena = arena_new();
    const TaskStatus *task = &status->tasks[t];
    const SizedTask *sized = task->sized;
    const char *const *nodes = status->spec->workload->nodes;
    g_autofree char *latency = latency_text(task->latency_ms), *untuned = latency_text(task->default_ms);
    bool is_timed = task->latency_ms > 0;
    TaskCells cells = {
        .number = arena_printf(arena, "%d", sized->number),
        .name = sized->task.name,
        .output = te_output_shape_text(arena, sized_task_program(arena, sized)),
        .weight = arena_printf(arena, "%.*f", sized->sizes.count ? 2 : 0, sized->calls),
        .untuned = task->default_ms > 0 ? untuned : "-",
        .latency = is_timed ? latency : "-",
        .gflops = is_timed ? arena_printf(arena, "%.1f", sized->task.flops / task->latency_ms / 1e6) : "-",
        .share = is_timed ? arena_printf(arena, "%.1f%%", 100 * total_ms(task) / status->estimated_ms) : "-",
        .trials = arena_printf(arena, "%d", task->trials),
        .failed = arena_printf(arena, "%d", task->failures),
        .limit = task->limit ? task->limit : "-",
        .nodes = nodes ? nodes[sized->number] : ""};
    append_cells(text, widths, &cells);
}

void task_table_append(GString *text, const JobStatus *status, int rows, int columns) {
    ColumnWidths widths = fit_columns(status->spec->workload, columns);
    append_cells(text, &widths,
                 &(TaskCells){"#", "task", "output", "weight", "untuned", "latency", "GFLOP/s", "share",
                              "trials", "failed", "limit", "nodes"});
    int count = status->spec->sized.count, shown = count < rows ? count : MAX(rows - 2, 0);
    double hidden_ms = 0;
    for (int t = 0; t < count; t++) {
        if (shown == count || rank_of(status, &status->tasks[t]) < shown)
            append_row(text, status, t, &widths);
        else
            hidden_ms += total_ms(&status->tasks[t]);
    }
    g_autofree char *hidden = latency_text(hidden_ms);
    if (shown < count)
        g_string_append_printf(text, "     and %d more, %s together\n", count - shown, hidden);
}
