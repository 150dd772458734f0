/* apply-best: compiles a model into a library, with the best schedules that the database has. */
#include "apply/apply.h"
#include "apply/setting.h"
#include "base/cpu.h"
#include "cli/apply_summary.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/output.h"
#include "measure/machine.h"

typedef struct {
    char *output, *name, *compiler;
    gboolean require_tuned, json;
} OwnOptions;

static void own_options_clear(OwnOptions *own) {
    g_free(own->output);
    g_free(own->name);
    g_free(own->compiler);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnOptions, own_options_clear)

static tn_status open_database(const Options *options, Database **db, Error *err) {
    if (!options->db && !g_file_test(OPTIONS_DEFAULT_DB, G_FILE_TEST_EXISTS))
        return TN_OK;
    return db_open_read_only(options->db ? options->db : OPTIONS_DEFAULT_DB, db, err);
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

static tn_status apply(const Options *options, const OwnOptions *own, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Database) db = NULL;
    g_autoptr(Model) model = NULL;
    ApplyRequest request = {.require_tuned = own->require_tuned,
                            .path = own->output,
                            .inputs = (const char *[]){options->operands[0],
                                                       options->db ? options->db : OPTIONS_DEFAULT_DB, NULL},
                            .name = own->name ? own->name : "model",
                            .compiler = own->compiler,
                            .jobs = machine_cores()};
    TRY(apply_check_options(&request, err));
    if (options->target)
        TRY(target_resolve(options->target, &request.target, err));
    TRY(open_database(options, &db, err));
    TRY(model_load(options->operands[0], &options->bindings, &model, err));
    request.db = db;
    request.model = model;
    TRY(choose_setting(arena, options, &request, err));
    request.interrupt = interrupt_catch();
    ApplyReport report;
    TRY(apply_model(arena, &request, &report, err));
    if (own->json)
        apply_summary_print_json(&request, &report);
    else
        apply_summary_print(&request, &report);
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
        {"json", 0, 0, G_OPTION_ARG_NONE, &own.json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {"apply-best MODEL -o OUT.so|OUT.a",
                           "Compiles a model into a library and a header, with the best schedules on record.",
                           OPTIONS_BINDINGS | OPTIONS_RECORDS, entries};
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
