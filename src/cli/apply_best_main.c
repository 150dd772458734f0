/* apply-best: compiles a model into a library, with the best schedules that the database has. */
#include "apply/apply.h"
#include "cli/commands/apply_best/depfile.h"
#include "cli/commands/apply_best/progress.h"
#include "cli/commands/apply_best/summary.h"
#include "cli/commands/apply_best/targets.h"
#include "cli/commands/sampled_model.h"
#include "cli/shared/input_files.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/options.h"
#include "cli/shared/output.h"
#include "measure/process/machine.h"

typedef struct {
    char *output, *name, *compiler, *depfile;
    char **linked;
    gboolean require_tuned, json;
} OwnOptions;

static void own_options_clear(OwnOptions *own) {
    g_free(own->output);
    g_free(own->name);
    g_free(own->compiler);
    g_free(own->depfile);
    g_strfreev(own->linked);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnOptions, own_options_clear)

static tn_status open_database(const Options *options, Database **db, Error *err) {
    if (!options->db && !g_file_test(OPTIONS_DEFAULT_DB, G_FILE_TEST_EXISTS))
        return TN_OK;
    return db_open_read_only(options_database(options), db, err);
}

static tn_status apply(const Options *options, const OwnOptions *own, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Database) db = NULL;
    g_autoptr(Model) model = NULL;
    g_autoptr(GArray) targets = g_array_new(false, true, sizeof(Target));
    BuildProgress progress = build_progress_begin();
    ApplyRequest common = {.require_tuned = own->require_tuned,
                           .path = own->output,
                           .name = own->name ? own->name : "model",
                           .compiler = own->compiler,
                           .linked = own->linked,
                           .jobs = machine_cpus(),
                           .progress = {build_progress_hear, &progress}};
    TRY(apply_check_options(&common, err));
    if (own->depfile && g_regex_match_simple("\\.(a|so|h)\\z", own->depfile, G_REGEX_RAW, 0))
        return error_usage(err, "--depfile %s: such a name is for a library or a header", own->depfile);
    g_autoptr(BuildCache) cache = NULL;
    TRY(build_cache_open(&cache, err));
    TRY(targets_resolve(arena, options, targets, err));
    TRY(open_database(options, &db, err));
    TRY(sampled_model_load(options->operands[0], options, &model, err));
    common.cache = cache;
    common.db = db;
    common.model = model;
    common.overwriting = (Overwriting){input_files_list(arena, options, model, own->linked), options->force};
    common.interrupt = interrupt_catch();

    g_autoptr(TemporaryFolder) depfile = NULL;
    if (own->depfile)
        TRY(depfile_prepare(own->depfile, &common, &depfile, err));

    ApplyRequest *request = NULL;
    TRY(targets_make_requests(arena, options, targets, common, &request, err));
    ApplyReport report;
    tn_status status = apply_model(arena, request, &report, err);
    build_progress_end(&progress);
    TRY(status);
    if (depfile)
        TRY(depfile_deliver(depfile, own->depfile, err));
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
         "Compile the runtime and link with this C compiler (none is needed)", "COMMAND"},
        {"link", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&own.linked,
         "A .c, .o, .a or .so with the functions of --call", "FILE"},
        {"depfile", 0, 0, G_OPTION_ARG_FILENAME, &own.depfile,
         "List the files that were read, as a rule for Make", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &own.json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {
        "apply-best MODEL -o OUT.so|OUT.a",
        "Compiles a model into a library and a header, with the best schedules on record.",
        OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_SAMPLES | OPTIONS_RECORDS | OPTIONS_TARGETS |
            OPTIONS_FORCE,
        entries,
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
