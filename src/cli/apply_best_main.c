/* apply-best: compiles a model into a library, with the best schedules that the database has. */
#include "apply/apply.h"
#include "apply/setting.h"
#include "base/cpu.h"
#include "cli/apply_summary.h"
#include "cli/depfile.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/output.h"
#include "measure/machine.h"

typedef struct {
    char *output, *name, *compiler, *depfile;
    gboolean require_tuned, json;
} OwnOptions;

static void own_options_clear(OwnOptions *own) {
    g_free(own->output);
    g_free(own->name);
    g_free(own->compiler);
    g_free(own->depfile);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnOptions, own_options_clear)

static tn_status open_database(const Options *options, Database **db, Error *err) {
    if (!options->db && !g_file_test(OPTIONS_DEFAULT_DB, G_FILE_TEST_EXISTS))
        return TN_OK;
    return db_open_read_only(options_database(options), db, err);
}

static tn_status choose_setting(Arena *arena, const Options *options, ApplyRequest *request, Error *err) {
    Setting *setting = &request->setting;
    *setting = (Setting){options->target ? request->target.name : NULL, options->threads, options->device,
                         options->precision};
    if (request->db)
        TRY(apply_complete_setting(arena, request->db, request->model, setting, err));
    if (!options->target && !setting->target) {
        TRY(target_resolve("native", &request->target, err));
    } else if (!options->target && target_resolve(setting->target, &request->target, err) != TN_OK) {
        error_format(err, "the model's records are for target \"%s\", which is not built in",
                     setting->target);
        return error_hint(err, "name its file with --target");
    }
    setting->target = request->target.name;
    setting->threads = setting->threads ? setting->threads : machine_cores();
    bool is_foreign = !g_str_equal(target_architecture(arena, &request->target), CPU_ARCHITECTURE);
    if (!setting->device)
        setting->device = is_foreign ? "unknown" : machine_device_key(arena);
    return TN_OK;
}

/* Wider vectors, and then more features. */
static int more_demanding_first(const void *left, const void *right) {
    const Target *a = left, *b = right;
    int features = 0;
    for (const char *c = a->features; *c; c++)
        features -= *c == ',';
    for (const char *c = b->features; *c; c++)
        features += *c == ',';
    return a->vector_bytes != b->vector_bytes ? b->vector_bytes - a->vector_bytes
           : features                         ? features
                                              : strcmp(a->name, b->name);
}

/* In the order in which a processor tries them. With no --target, there is one that is still open. */
static tn_status resolve_targets(Arena *arena, const Options *options, GArray *targets, Error *err) {
    g_array_set_size(targets, options->target ? g_strv_length(options->targets) : 1);
    Target *all = &g_array_index(targets, Target, 0);
    for (guint t = 0; options->target && t < targets->len; t++) {
        TRY(target_resolve(options->targets[t], &all[t], err));
        if (!g_str_equal(target_architecture(arena, all), target_architecture(arena, &all[t])))
            return error_usage(err, "%s and %s are for different architectures, which cannot share a library",
                               all->name, all[t].name);
    }
    g_array_sort(targets, more_demanding_first);
    for (guint t = targets->len - 1; t > 0; t--)
        if (g_str_equal(all[t].name, all[t - 1].name))
            g_array_remove_index(targets, t);
    return TN_OK;
}

static tn_status make_requests(Arena *arena, const Options *options, const GArray *targets,
                               ApplyRequest common, ApplyRequest **first, Error *err) {
    ApplyRequest *requests = *first = ARENA_NEW(arena, ApplyRequest, targets->len);
    for (guint t = 0; t < targets->len; t++) {
        requests[t] = common;
        requests[t].target = g_array_index(targets, Target, t);
        requests[t].position = (int)t;
        requests[t].fallback = t + 1 < targets->len ? &requests[t + 1] : NULL;
        TRY(choose_setting(arena, options, &requests[t], err));
    }
    return TN_OK;
}

static tn_status apply(const Options *options, const OwnOptions *own, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Database) db = NULL;
    g_autoptr(Model) model = NULL;
    g_autoptr(GArray) targets = g_array_new(false, true, sizeof(Target));
    ApplyRequest common = {.require_tuned = own->require_tuned,
                           .path = own->output,
                           .name = own->name ? own->name : "model",
                           .compiler = own->compiler,
                           .jobs = machine_cores()},
                 *request;
    TRY(apply_check_options(&common, err));
    TRY(resolve_targets(arena, options, targets, err));
    TRY(open_database(options, &db, err));
    TRY(model_load(options->operands[0], &options->bindings, &model, err));
    common.db = db;
    common.model = model;
    common.inputs = depfile_list_inputs(arena, options, model);
    common.interrupt = interrupt_catch();
    TRY(make_requests(arena, options, targets, common, &request, err));
    TRY(own->depfile ? depfile_write(own->depfile, request, err) : TN_OK);
    ApplyReport report;
    TRY(apply_model(arena, request, &report, err));
    (own->json ? apply_summary_print_json : apply_summary_print)(request, &report);
    return TN_OK;
}

static tn_status parse_and_apply(int argc, char **argv, Error *err) {
    g_auto(OwnOptions) own = {0};
    const GOptionEntry entries[] = {
        {"out", 'o', 0, G_OPTION_ARG_FILENAME, &own.output, "The library; its header goes beside it",
         "OUT.so|OUT.a"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &own.name, "Prefix of the library's functions (model)",
         "PREFIX"},
        {"require-tuned", 0, 0, G_OPTION_ARG_NONE, &own.require_tuned,
         "Fail unless every task has an exact record", NULL},
        {"cc", 0, 0, G_OPTION_ARG_FILENAME, &own.compiler,
         "C compiler for the runtime and for linking (cc, or aarch64-linux-gnu-gcc for arm64 on x86)",
         "COMMAND"},
        {"depfile", 0, 0, G_OPTION_ARG_FILENAME, &own.depfile,
         "List the files that were read, as a rule for Make", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &own.json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {
        "apply-best MODEL -o OUT.so|OUT.a",
        "Compiles a model into a library and a header, with the best schedules on record.",
        OPTIONS_BINDINGS | OPTIONS_RECORDS | OPTIONS_TARGETS, entries,
        "apply-best model.onnx -o model.so\n"
        "apply-best model.onnx -o model.a --name ocr --target llvm-avx512 --target llvm-avx2"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count == 1 && own.output)
        return apply(&options, &own, err);
    if (options.operand_count == 1)
        error_format(err, "no library is named with -o");
    else
        error_format(err, "expected one model, and got %d", options.operand_count);
    error_format_hint(err, "%s", command.usage);
    return TN_USAGE;
}

int main(int argc, char **argv) {
    Error err = {0};
    return report_status(parse_and_apply(argc, argv, &err), &err);
}
