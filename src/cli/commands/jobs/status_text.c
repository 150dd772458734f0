#include "cli/commands/jobs/status_text.h"

#include "cli/shared/output.h"
#include "cli/shared/remote.h"
#include "cli/shared/wording.h"

#include <string.h>

enum { MAX_COLUMNS = 11 };

/* Cells are added row by row, the headings first. */
typedef struct {
    const char *alignment; /* for each column, '<' or '>' */
    GPtrArray *cells;
} Table;

/* Takes `cell`. */
static void add_cell(Table *table, char *cell) {
    g_ptr_array_add(table->cells, printable(*cell ? cell : "-"));
    g_free(cell);
}

static Table table_new(const char *alignment, const char *headings) {
    Table table = {alignment, g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) names = g_strsplit(headings, " ", -1);
    g_assert(g_strv_length(names) == strlen(alignment) && strlen(alignment) <= MAX_COLUMNS);
    for (char **name = names; *name; name++)
        add_cell(&table, g_strdup(*name));
    return table;
}

static void table_finish(Table *table, GString *text) {
    size_t columns = strlen(table->alignment);
    int widths[MAX_COLUMNS] = {0};
    for (size_t c = 0; c < table->cells->len; c++)
        widths[c % columns] = MAX(widths[c % columns], (int)g_utf8_strlen(table->cells->pdata[c], -1));
    for (size_t c = 0; c < table->cells->len; c++) {
        const char *cell = table->cells->pdata[c];
        bool is_last = c % columns == columns - 1, is_right = table->alignment[c % columns] == '>';
        int padding = widths[c % columns] - (int)g_utf8_strlen(cell, -1);
        g_string_append_printf(text, "%*s%s%*s%s", is_right ? padding : 0, "", cell,
                               is_right || is_last ? 0 : padding, "", is_last ? "\n" : "  ");
    }
    g_ptr_array_unref(table->cells);
}

static void add_text(Table *table, const cJSON *object, const char *key) {
    add_cell(table, g_strdup(reply_text(object, key)));
}

static void add_count(Table *table, const cJSON *object, const char *key) {
    add_cell(table, g_strdup_printf("%.0f", reply_number(object, key)));
}

/* For a number whose 0 means that there is none. */
static void add_optional(Table *table, const cJSON *object, const char *key) {
    double number = reply_number(object, key);
    add_cell(table, number > 0 ? g_strdup_printf("%.0f", number) : g_strdup(""));
}

static void add_latency(Table *table, const cJSON *object, const char *key) {
    double ms = reply_number(object, key);
    add_cell(table, ms > 0 ? latency_text(ms) : g_strdup(""));
}

/* Takes `line`. */
static void append_line(GString *text, char *line) {
    g_autofree char *safe = printable(line);
    g_string_append_printf(text, "%s\n", safe);
    g_free(line);
}

/* The job's message; or else what it has been busy with for a while; or null. */
static char *remark_on(const cJSON *job) {
    if (*reply_text(job, "message"))
        return g_strdup(reply_text(job, "message"));
    return activity_text(reply_text(job, "activity"), reply_number(job, "activity_seconds") * 1e3);
}

void status_append_jobs(GString *text, const cJSON *jobs) {
    if (!jobs->child) {
        g_string_append(text, "no jobs\n");
        return;
    }

    Table table = table_new("><<>>><><", "job model state trials untuned latency target threads device");
    for (const cJSON *job = jobs->child; job; job = job->next) {
        add_count(&table, job, "id");
        add_text(&table, job, "model");
        add_text(&table, job, "state");
        add_cell(&table, g_strdup_printf("%.0f/%.0f", reply_number(job, "trials_done"),
                                         reply_number(job, "trials_wanted")));
        add_latency(&table, job, "untuned_ms");
        add_latency(&table, job, "estimated_ms");
        add_text(&table, job, "target");
        add_optional(&table, job, "threads");
        add_text(&table, job, "device");
    }
    table_finish(&table, text);

    for (const cJSON *job = jobs->child; job; job = job->next) {
        g_autofree char *remark = remark_on(job);
        if (remark)
            append_line(text, g_strdup_printf("job %.0f: %s", reply_number(job, "id"), remark));
    }
}

void status_append_runners(GString *text, const cJSON *runners) {
    if (!runners->child) {
        g_string_append(text, "no runners\n");
        return;
    }

    Table table = table_new("<<>>><><", "runner state job trials calibration device cores processor");
    for (const cJSON *runner = runners->child; runner; runner = runner->next) {
        const char *name = reply_text(runner, "name");
        bool needs_mark = reply_flag(runner, "emulated") && !strstr(name, "(emulated)");
        add_cell(&table, g_strconcat(name, needs_mark ? " (emulated)" : "", NULL));
        add_text(&table, runner, "state");
        add_optional(&table, runner, "job");
        add_count(&table, runner, "trials");
        add_latency(&table, runner, "calibration_ms");
        add_text(&table, runner, "device");
        add_count(&table, runner, "cores");
        add_text(&table, runner, "processor");
    }
    table_finish(&table, text);

    for (const cJSON *runner = runners->child; runner; runner = runner->next)
        if (*reply_text(runner, "problem"))
            append_line(text, g_strdup_printf("runner %s: %s", reply_text(runner, "name"),
                                              reply_text(runner, "problem")));
}

static char *progress_text(const cJSON *job) {
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%s, %.0f/%.0f trials", reply_text(job, "state"),
                           reply_number(job, "trials_done"), reply_number(job, "trials_wanted"));
    double seconds = reply_number(job, "seconds"), estimated_ms = reply_number(job, "estimated_ms");
    double runners = reply_number(job, "runners");
    g_autofree char *duration = duration_text(seconds * 1e3), *latency = latency_text(estimated_ms);
    if (seconds > 0)
        g_string_append_printf(text, " in %s", duration);
    if (runners > 0 && !reply_flag(job, "ended"))
        g_string_append_printf(text, ", %.0f runner%s", runners, runners == 1 ? "" : "s");
    g_autofree char *untuned = untuned_text(reply_number(job, "untuned_ms"), estimated_ms);
    if (estimated_ms > 0)
        g_string_append_printf(text, ", estimated latency %s, %s", latency, untuned);
    return g_string_free(text, FALSE);
}

void status_append_brief(GString *text, const cJSON *job) {
    g_autofree char *progress = progress_text(job);
    g_autofree char *remark = remark_on(job);
    append_line(text, g_strdup_printf("job %.0f: %s%s%s", reply_number(job, "id"), progress,
                                      remark ? ": " : "", remark ? remark : ""));
}

static char *title_text(const cJSON *job) {
    GString *text = g_string_new(NULL);
    double threads = reply_number(job, "threads");
    g_string_append_printf(text, "job %.0f: %s for %s", reply_number(job, "id"), reply_text(job, "model"),
                           reply_text(job, "target"));
    if (threads > 0)
        g_string_append_printf(text, ", %.0f thread%s", threads, threads == 1 ? "" : "s");
    if (*reply_text(job, "device"))
        g_string_append_printf(text, ", device %s", reply_text(job, "device"));
    return g_string_free(text, FALSE);
}

/* Only a task with open sizes needs "calls", which an older daemon does not send. */
static double calls_of(const cJSON *task) {
    return reply_number(task, *reply_text(task, "sizes") ? "calls" : "weight");
}

static double total_ms(const cJSON *task) {
    return calls_of(task) * reply_number(task, "latency_ms");
}

typedef struct {
    const cJSON *task;
    double number; /* as `tuned tasks` has it */
} NumberedTask;

static int compare_slowest_first(const void *left, const void *right) {
    double a = total_ms(((const NumberedTask *)left)->task),
           b = total_ms(((const NumberedTask *)right)->task);
    return (a < b) - (a > b);
}

static void add_task(Table *table, NumberedTask numbered, double all_ms) {
    const cJSON *task = numbered.task;
    const char *sizes = reply_text(task, "sizes"), *last_shape = strrchr(reply_text(task, "shapes"), ' ');
    add_cell(table, g_strdup_printf("%.0f", numbered.number));
    add_cell(table, g_strconcat(reply_text(task, "name"), *sizes ? " at " : "", sizes, NULL));
    add_cell(table, g_strdup(last_shape ? last_shape + 1 : ""));
    add_cell(table, g_strdup_printf("%.*f", *sizes ? 2 : 0, calls_of(task)));

    double ms = reply_number(task, "latency_ms");
    add_latency(table, task, "untuned_ms");
    add_latency(table, task, "latency_ms");
    add_cell(table, ms > 0 ? g_strdup_printf("%.1f", reply_number(task, "flops") / ms / 1e6) : g_strdup(""));
    add_cell(table, ms > 0 ? g_strdup_printf("%.1f%%", 100 * total_ms(task) / all_ms) : g_strdup(""));
    add_count(table, task, "trials");
    add_text(table, task, "limit");
    add_cell(table, shortened_text(reply_text(task, "nodes"), NODES_COLUMNS));
}

static void append_tasks(GString *text, const cJSON *tasks, int max_tasks) {
    g_autoptr(GArray) sorted = g_array_new(FALSE, FALSE, sizeof(NumberedTask));
    double all_ms = 0;
    int counted = 0; /* an older daemon sends no numbers */
    for (const cJSON *task = tasks->child; task; task = task->next) {
        bool is_same = task != tasks->child && *reply_text(task, "sizes") &&
                       g_str_equal(reply_text(task, "key"), reply_text(task->prev, "key"));
        counted += task != tasks->child && !is_same;
        double number = cJSON_HasObjectItem(task, "number") ? reply_number(task, "number") : counted;
        g_array_append_vals(sorted, &(NumberedTask){task, number}, 1);
        all_ms += total_ms(task);
    }
    g_array_sort(sorted, compare_slowest_first);

    int count = (int)sorted->len, shown = CLAMP(max_tasks, 0, count);
    Table table =
        table_new("><<>>>>>><<", "# task output weight untuned latency GFLOP/s share trials limit nodes");
    for (int t = 0; t < shown; t++)
        add_task(&table, g_array_index(sorted, NumberedTask, t), all_ms);
    table_finish(&table, text);
    if (shown < count)
        g_string_append_printf(text, "and %d more\n", count - shown);
}

void status_append_job(GString *text, const cJSON *job, int max_tasks) {
    append_line(text, title_text(job));
    append_line(text, progress_text(job));
    char *remark = remark_on(job);
    if (remark)
        append_line(text, remark);
    const cJSON *tasks = cJSON_GetObjectItemCaseSensitive(job, "tasks");
    if (cJSON_GetArraySize(tasks) == 0 || max_tasks < 1)
        return;
    g_string_append_c(text, '\n');
    append_tasks(text, tasks, max_tasks);
}
