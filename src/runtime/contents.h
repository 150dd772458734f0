/* What a generated library holds besides the runtime. apply-best writes it as data, and library.c reads it.
 * The layouts are the same on every architecture. */
#pragma once

#include "cpu_features.h"
#include "inspector.h"

typedef struct {
    tuned_program program;
    size_t hot_weight_bytes; /* from the first on; ordinary data reads no others */
    const tuned_feature *features;
    size_t feature_count;
    tuned_code_note note;
} tuned_target_code;

typedef struct {
    int variant_count, input_count, output_count, state_count;
    int target_count, note_step_count;
    const tuned_target_code *targets; /* the most demanding first */
    const tuned_step *note_steps;     /* behind a tuned_open_note's `evaluate` */
    const tuned_inspector *inspector;
} tuned_contents;

extern const tuned_contents tuned_library_contents;

/* The runtime's functions and data to which the inspector points. */
const tuned_code_note *tuned_library_code(void);
int tuned_library_observe(tuned_session *session, const void *const inputs[], void *const outputs[],
                          tuned_call_listener *hear, void *context);
int tuned_library_run_on(tuned_session *session, const void *const inputs[], void *const outputs[],
                         tuned_thread_runner *run_threads, tuned_call_listener *hear_start, void *context);
void tuned_library_evaluate_notes(const int64_t symbols[], int64_t sizes[]);
