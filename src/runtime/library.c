/* The code of a generated library, but for its kernels. It is the same for every model, so it is compiled
 * when apply-best is built. apply-best then renames the symbols: `model` becomes the library's prefix, and
 * the hidden ones get that prefix too, so that several libraries can be linked into one program. */
#include "contents.h"

#pragma GCC visibility push(default)
#include "library_interface.h"
#pragma GCC visibility pop

/* NOLINTBEGIN(bugprone-suspicious-include): one object is all that apply-best carries */
#include "blocks.c"
#include "control.c"
#include "cores.c"
#include "huge_pages.c"
#include "mapping.c"
#include "placements.c"
#include "pool.c"
#include "routines/fourier.c"
#include "routines/pool_regions.c"
#include "routines/positions.c"
#include "routines/running_totals.c"
#include "routines/scatter.c"
#include "routines/suppress.c"
#include "routines/top_k.c"
#include "routines/unique.c"
#include "session.c"
#include "shapes.c"
#include "states.c"
#include "status.c"
/* NOLINTEND(bugprone-suspicious-include) */

static const tuned_contents *const contents = &tuned_library_contents;
static const tuned_target_code *code_for_processor;

static bool runs_here(const tuned_target_code *code) {
    for (size_t f = 0; f < code->feature_count; f++)
        if (!tuned_has_feature(&code->features[f]))
            return false;
    return true;
}

static void choose_code(void) {
    for (int t = 0; t < contents->target_count && !code_for_processor; t++)
        if (runs_here(&contents->targets[t]))
            code_for_processor = &contents->targets[t];
}

/* That of the first target that this processor can run, or null. It is chosen once, since cpuid is slow in a
 * virtual machine. */
static const tuned_target_code *chosen_code(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_code);
    return code_for_processor;
}

/* The inspector's functions. */

const tuned_code_note *tuned_library_code(void) {
    return chosen_code() ? &chosen_code()->note : NULL;
}

static int run_with(tuned_session *session, const void *const inputs[], void *const outputs[],
                    tuned_observer observer) {
    tuned_session_observe(session, &observer);
    int status = tuned_session_run(session, inputs, outputs);
    tuned_session_observe(session, NULL);
    return status;
}

int tuned_library_run_on(tuned_session *session, const void *const inputs[], void *const outputs[],
                         tuned_thread_runner *run_threads, tuned_call_listener *hear_start, void *context) {
    return run_with(session, inputs, outputs,
                    (tuned_observer){NULL, context, false, run_threads, hear_start});
}

int tuned_library_observe(tuned_session *session, const void *const inputs[], void *const outputs[],
                          tuned_call_listener *hear, void *context) {
    return run_with(session, inputs, outputs,
                    (tuned_observer){.hear = hear, .context = context, .pauses_threads = true});
}

void tuned_library_evaluate_notes(const int64_t symbols[], int64_t sizes[]) {
    tuned_steps_evaluate(contents->note_steps, contents->note_step_count, &symbols, sizes);
}

/* The exported functions. */

int model_supported(void) {
    return chosen_code() != NULL;
}

static void settle_weights(void) {
    const char *share = getenv("TUNED_SHARE_WEIGHTS");
    const tuned_target_code *code = chosen_code();
    if (!share || strcmp(share, "1") != 0)
        tuned_move_to_huge_pages(code->program.weights, code->hot_weight_bytes);
}

model_session *model_create(int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const tuned_target_code *code = chosen_code();
    if (!code)
        return NULL;
    pthread_once(&once, settle_weights);
    return (model_session *)tuned_session_create(&code->program, threads);
}

void model_destroy(model_session *session) {
    tuned_session_destroy((tuned_session *)session);
}

int model_run(model_session *session, const void *const inputs[], void *const outputs[]) {
    return tuned_session_run((tuned_session *)session, inputs, outputs);
}

int model_set_shapes(model_session *session, const int64_t *const shapes[]) {
    return tuned_session_set_shapes((tuned_session *)session, shapes);
}

const void *model_output_data(const model_session *session, int index) {
    return tuned_session_output_data((const tuned_session *)session, index);
}

int model_state_count(void) {
    return contents->state_count;
}

int model_reset_state(model_session *session) {
    return tuned_session_reset_state((tuned_session *)session);
}

int model_truncate_state(model_session *session, int64_t length) {
    return tuned_session_truncate_state((tuned_session *)session, length);
}

void model_seed(model_session *session, uint64_t seed) {
    tuned_session_seed((tuned_session *)session, seed);
}

void model_set_stop(model_session *session, int stop) {
    tuned_session_set_stop((tuned_session *)session, stop != 0);
}

void model_idle(model_session *session) {
    tuned_session_idle((tuned_session *)session);
}

const char *model_strerror(int code) {
    return tuned_status_text(code);
}

int model_variant_count(void) {
    return contents->variant_count;
}

int model_select_variant(model_session *session, int variant) {
    return tuned_session_select((tuned_session *)session, variant);
}

int model_input_count(void) {
    return contents->input_count;
}

int model_output_count(void) {
    return contents->output_count;
}

static const tuned_tensor_info *current_tensors(const void *session) {
    return session ? tuned_session_tensors(session) : contents->targets->program.tensors;
}

const tuned_tensor_info *model_input(const model_session *session, int index) {
    return index >= 0 && index < contents->input_count ? &current_tensors(session)[index] : NULL;
}

const tuned_tensor_info *model_output(const model_session *session, int index) {
    int first = contents->input_count + contents->state_count;
    return index >= 0 && index < contents->output_count ? &current_tensors(session)[first + index] : NULL;
}
