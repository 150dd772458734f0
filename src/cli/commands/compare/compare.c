/* tuned compare: a model's results and its speed, in our library and in the ONNX Runtime that is installed.
 */
#include "base/program.h"
#include "cli/commands/commands.h"
#include "cli/commands/compare/race.h"
#include "cli/commands/verify/comparison.h"
#include "cli/shared/library_shapes.h"
#include "cli/shared/output.h"
#include "cli/shared/wording.h"
#include "measure/process/machine.h"
#include "onnx/load_te.h"

#include <math.h>

enum { DEFAULT_ROUNDS = 9, MAX_ROUNDS = 1000 };
/* Both sides round, so this is wider than that of `tuned verify`. It is that of ONNX's own tests. */
static const double MIN_TOLERANCE = 1e-3;

typedef struct {
    char *python, *tolerance, *rounds;
    gboolean as_json;
} OwnOptions;

static void own_options_clear(OwnOptions *own) {
    g_free(own->python);
    g_free(own->tolerance);
    g_free(own->rounds);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnOptions, own_options_clear)

typedef struct {
    int threads, tasks, tuned_tasks;
} Build;

typedef struct {
    Build build;
    const char *version;
    Finding *findings; /* by output */
    double tolerance;
    RaceResult race;
} Verdict;

static void add_options(Arena *arena, GStrvBuilder *command, const char *name, char *const values[]) {
    for (; values && *values; values++)
        g_strv_builder_add(command, arena_printf(arena, "--%s=%s", name, *values));
}

static tn_status build_library(const Invocation *call, const char *path, Build *build, Error *err) {
    const Options *options = &call->shared;
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    add_options(call->arena, command, "out", (char *[]){(char *)path, NULL});
    add_options(call->arena, command, "db", (char *[]){options->db, NULL});
    add_options(call->arena, command, "threads", (char *[]){call->threads, NULL});
    add_options(call->arena, command, "shape", options->bindings.shapes);
    add_options(call->arena, command, "dim", options->bindings.dims);
    g_strv_builder_add_many(command, "--json", "--", options->operands[0], NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(command);

    g_autofree char *text = NULL;
    g_autoptr(cJSON) report = NULL;
    TRY(program_run_beside("apply-best", arguments, &text, err));
    TRY(json_parse_object(text, &report, err));
    build->tasks = cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(report, "tasks"));
    TRY(json_integer(report, "exact", 0, G_MAXINT, &build->tuned_tasks, err));
    return json_integer(report, "threads", 1, G_MAXINT, &build->threads, err);
}

static tn_status choose_tolerance(const Options *options, const char *given, double *tolerance, Error *err) {
    TRY(comparison_parse_tolerance(given, tolerance, err));
    if (given)
        return TN_OK;
    g_autoptr(Model) model = NULL;
    TRY(model_load_plain(options->operands[0], &options->bindings, &model, err));
    *tolerance = fmax(comparison_default_tolerance(model, "f32"), MIN_TOLERANCE);
    return TN_OK;
}

static tn_status check_outputs(const Invocation *call, const Peer *peer, Verdict *verdict, Error *err) {
    TRY(library_run(call->library, err));
    const NamedTensors *outputs = library_outputs(call->library);
    verdict->findings = ARENA_NEW(call->arena, Finding, outputs->count);
    for (int o = 0; o < outputs->count; o++) {
        Tensor theirs;
        TRY(peer_read_output(call->arena, peer, o, &theirs, err));
        verdict->findings[o] =
            comparison_of_tensors(call->arena, &outputs->tensors[o], &theirs, true, verdict->tolerance);
        verdict->findings[o].tensor = outputs->names[o];
    }
    return TN_OK;
}

static int count_made_up_inputs(const Invocation *call) {
    int count = 0;
    for (int i = 0; i < library_inputs(call->library)->count; i++)
        count += !call->is_given[i];
    return count;
}

static void print_verdict(const Invocation *call, const char *model, const Verdict *verdict) {
    const Build *build = &verdict->build;
    const RaceResult *race = &verdict->race;
    output_line("%s on %d thread%s%s%s, with %s inputs; %d of its %d tasks are tuned", model, build->threads,
                plural(build->threads), library_open_note(call->library) ? " at " : "",
                library_open_note(call->library) ? library_shapes_text(call) : "",
                count_made_up_inputs(call) ? "made-up" : "your", build->tuned_tasks, build->tasks);
    for (const Finding *own = verdict->findings;
         own < verdict->findings + library_outputs(call->library)->count; own++)
        output_line("  %s: %s, by %.2g of its largest value%s%s", own->tensor,
                    own->agrees ? "agrees" : "DIFFERS", own->error, own->agrees ? "" : "; ",
                    own->agrees ? "" : own->detail);

    output_line("ONNX Runtime %-8s %9.4g ms", verdict->version, race->theirs_ms);
    output_line("tuned %-15s %9.4g ms", TUNED_VERSION, race->ours_ms);
    output_line("%.2f times as fast (%.2f to %.2f in single rounds)", race->speedup, race->least, race->most);
}

static void print_json(const Invocation *call, const Verdict *verdict) {
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "onnxruntime", verdict->version);
    cJSON_AddNumberToObject(root, "threads", verdict->build.threads);
    cJSON_AddNumberToObject(root, "tasks", verdict->build.tasks);
    cJSON_AddNumberToObject(root, "exact", verdict->build.tuned_tasks);
    library_shapes_add_json(call, root);
    cJSON_AddNumberToObject(root, "tolerance", verdict->tolerance);
    cJSON *outputs = cJSON_AddArrayToObject(root, "outputs");
    for (const Finding *own = verdict->findings;
         own < verdict->findings + library_outputs(call->library)->count; own++) {
        cJSON *output = cJSON_CreateObject();
        cJSON_AddItemToArray(outputs, output);
        cJSON_AddStringToObject(output, "name", own->tensor);
        cJSON_AddBoolToObject(output, "agrees", own->agrees);
        cJSON_AddNumberToObject(output, "error", own->error);
    }

    cJSON_AddNumberToObject(root, "onnxruntime_ms", verdict->race.theirs_ms);
    cJSON_AddNumberToObject(root, "tuned_ms", verdict->race.ours_ms);
    cJSON_AddNumberToObject(root, "speedup", verdict->race.speedup);
    cJSON_AddNumberToObject(root, "least_speedup", verdict->race.least);
    cJSON_AddNumberToObject(root, "most_speedup", verdict->race.most);
    output_json(root);
}

static tn_status require_agreement(const Invocation *call, const Verdict *verdict, Error *err) {
    for (int o = 0; o < library_outputs(call->library)->count; o++) {
        if (verdict->findings[o].agrees)
            continue;
        error_format(err, "output \"%s\" differs from ONNX Runtime's by more than the tolerance of %g",
                     verdict->findings[o].tensor, verdict->tolerance);
        return error_hint(
            err, "real inputs, with --input; or `tuned verify`, which checks us against the model itself");
    }
    return TN_OK;
}

static tn_status compare(Invocation *call, const OwnOptions *own, int rounds, Error *err) {
    const char *model = call->shared.operands[0];
    g_autofree char *beside =
        program_find_beside("python3"); /* that of the environment which has the wheel */
    const char *python = own->python                                      ? own->python
                         : g_file_test(beside, G_FILE_TEST_IS_EXECUTABLE) ? beside
                                                                          : "python3";
    Verdict verdict = {0};
    TRY(peer_check_installed(python, err));
    TRY(choose_tolerance(&call->shared, own->tolerance, &verdict.tolerance, err));

    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new(&folder, err));
    const char *library = temporary_path(folder, "model.so");
    TRY(build_library(call, library, &verdict.build, err));
    if (!call->threads)
        call->threads = g_strdup_printf("%d", MIN(verdict.build.threads, machine_cores()));
    verdict.build.threads = (int)g_ascii_strtoll(call->threads, NULL, 10);
    TRY(invocation_load_file(call, library, err));

    g_autoptr(Peer) peer = NULL;
    TRY(peer_start(
        &(PeerRequest){python, model, verdict.build.threads, library_inputs(call->library), folder}, &peer,
        err));
    verdict.version = peer_version(peer);
    TRY(check_outputs(call, peer, &verdict, err));
    TRY(race_run(call->library, peer, rounds, &verdict.race, err));
    if (own->as_json)
        print_json(call, &verdict);
    else
        print_verdict(call, model, &verdict);
    return require_agreement(call, &verdict, err);
}

tn_status command_compare(int argc, char **argv, Error *err) {
    g_auto(Invocation) call = {.arena = arena_new(), .is_lenient = true, .file_count = 1};
    g_auto(OwnOptions) own = {0};
    const GOptionEntry entries[] = {
        invocation_option(&call, 0),
        invocation_option(&call, 1),
        {"rounds", 0, 0, G_OPTION_ARG_FILENAME, (void *)&own.rounds, "Turns that each side has (9)", "N"},
        {"tolerance", 0, 0, G_OPTION_ARG_FILENAME, (void *)&own.tolerance,
         "Of a difference, over the output's largest value (0.001; 0.02 with narrow types)", "X"},
        {"python", 0, 0, G_OPTION_ARG_FILENAME, (void *)&own.python,
         "The interpreter that has onnxruntime (python3 beside tuned, or on the PATH)", "PROGRAM"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &own.as_json, "Report as JSON", NULL},
        {0},
    };
    CommandLine command = {
        "tuned compare MODEL",
        "Compiles an ONNX model with the records that there are, and checks and times it against\n"
        "the ONNX Runtime that is installed. Inputs that are not given are made up.",
        OPTIONS_SHAPES | OPTIONS_DATABASE, entries,
        "tuned compare model.onnx\n"
        "tuned compare model.onnx --threads 1 --input x=picture.npy"};
    int rounds = DEFAULT_ROUNDS;
    TRY(options_parse(&command, argc, argv, &call.shared, err));
    int count = call.shared.operand_count;
    if (count == 0 || (count > 1 && !call.inputs) || is_te_path(call.shared.operands[0]))
        return options_refuse("expected one ONNX model", err);
    TRY(options_integer("rounds", own.rounds, 1, MAX_ROUNDS, &rounds, err));

    output_survive_failed_writes();
    return compare(&call, &own, rounds, err);
}
