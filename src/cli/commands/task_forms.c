#include "cli/commands/task_forms.h"

#include "base/file.h"
#include "cli/shared/output.h"
#include "codegen/compile.h"
#include "measure/process/machine.h"
#include "schedule/data/text.h"
#include "schedule/loops/outline.h"
#include "te/text.h"
#include "tuner/search/default.h"

#include <stdio.h>

static const char *const FORM_NAMES[TASK_FORM_COUNT + 1] = {
    [TASK_FORM_TE] = "te",      [TASK_FORM_SCHEDULE] = "schedule", [TASK_FORM_LOOPS] = "loops",
    [TASK_FORM_LOOP_IR] = "ir", [TASK_FORM_LLVM_IR] = "llvm",      [TASK_FORM_ASSEMBLY] = "asm",
};

tn_status task_form_parse(const char *name, TaskForm *form, Error *err) {
    if (!name)
        return TN_OK;
    for (TaskForm known = 0; known < TASK_FORM_COUNT; known++) {
        if (g_str_equal(name, FORM_NAMES[known])) {
            *form = known;
            return TN_OK;
        }
    }

    g_autofree char *names = g_strjoinv(", ", (char **)FORM_NAMES);
    error_format(err, "--as: there is no form \"%s\"", name);
    error_format_hint(err, "one of %s", names);
    return TN_USAGE;
}

static void print_expression(const Task *task) {
    g_autoptr(Arena) arena = arena_new();
    g_autofree char *name = printable(task->name);
    printf("# %s, key %s\n%s", name, task->key, te_print(arena, task->program));
}

static tn_status print_code(const Task *task, const char *schedule, const Target *target,
                            CompileFormat format, Error *err) {
    CompileRequest request = {.task = task->program,
                              .schedule = schedule,
                              .target = target,
                              .kernel_symbol = "kernel",
                              .prepare_symbol = "prepare",
                              .format = format};
    g_autoptr(GBytes) code = NULL;
    KernelInfo info;
    TRY(codegen_compile(&request, &code, &info, err));

    size_t bytes = 0;
    const void *text = g_bytes_get_data(code, &bytes);
    (void)fwrite(text, 1, bytes, stdout);
    return TN_OK;
}

/* Building the loop tree checks the schedule, so an illegal one is refused in every form. */
static tn_status print_scheduled(const Task *task, TaskForm form, const char *text, const Target *target,
                                 Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Schedule *schedule;
    LoopTree *tree;
    if (schedule_parse(arena, task->program, text, &schedule, err) != TN_OK ||
        loop_tree_build(arena, schedule, &tree, err) != TN_OK) {
        error_format_hint(err,
                          "start from the default schedule, which --as schedule prints without --schedule");
        return error_context(err, "schedule");
    }

    switch (form) {
    case TASK_FORM_SCHEDULE: puts(schedule_print(arena, schedule)); return TN_OK;
    case TASK_FORM_LOOPS: (void)fputs(outline_loop_tree(tree), stdout); return TN_OK;
    case TASK_FORM_LOOP_IR: return print_code(task, text, target, COMPILE_LOOP_IR, err);
    case TASK_FORM_LLVM_IR: return print_code(task, text, target, COMPILE_LLVM_IR, err);
    default: return print_code(task, text, target, COMPILE_ASSEMBLY, err);
    }
}

tn_status task_form_print(const Task *task, TaskForm form, const char *schedule_path, const Options *options,
                          Error *err) {
    if (form == TASK_FORM_TE) {
        print_expression(task);
        return TN_OK;
    }

    g_autoptr(Arena) arena = arena_new();
    const char *given = NULL;
    if (schedule_path)
        TRY(file_read_text(arena, schedule_path, &given, err));

    char *native[] = {"native", NULL};
    int threads = options->threads ? options->threads : machine_cores();
    for (char **name = options->targets ? options->targets : native; *name; name++) {
        Target target;
        TRY(target_resolve(*name, &target, err));
        const char *schedule = given ? given : default_schedule(arena, task->program, &target, threads, NULL);
        TRY(print_scheduled(task, form, schedule, &target, err));
    }
    return TN_OK;
}
