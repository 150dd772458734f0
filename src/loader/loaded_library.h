/* A shared library that apply-best wrote, loaded into this process with one session. */
#pragma once

#include "runtime/inspector.h"
#include "tensor/tensor.h"

typedef struct LoadedLibrary LoadedLibrary;

/* The tensors of one side of the model. Their memory is the library's, aligned, and zero at first. */
typedef struct {
    int count;
    const char **names;
    Tensor *tensors;
} NamedTensors;

/* Finds the library's --name by itself. 0 threads means the library's default. */
MUST_USE tn_status library_load(const char *path, int threads, LoadedLibrary **library, Error *err);
void library_free(LoadedLibrary *library);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LoadedLibrary, library_free)

/* How a tool runs a library with states. Until this is called, it sees none, and each run advances them. */
typedef enum {
    STATES_HIDDEN,
    STATES_TIMED,  /* they follow the inputs and the outputs, hold zeros, and keep their shapes */
    STATES_COPIED, /* the same, and each run takes their values from those inputs and leaves them in those
                      outputs */
} StateAccess;

MUST_USE tn_status library_show_states(LoadedLibrary *library, StateAccess access, Error *err);
/* Of those that are shown. */
int library_state_count(const LoadedLibrary *library);

int library_variant_count(const LoadedLibrary *library);
int library_variant(const LoadedLibrary *library);

/* Replaces the tensors below by the variant's. They have no memory until library_allocate. */
MUST_USE tn_status library_select(LoadedLibrary *library, int variant, Error *err);
/* The same for a library with open sizes, which are -1 until then. It takes a shape for each input. */
MUST_USE tn_status library_set_shapes(LoadedLibrary *library, const Shape shapes[], Error *err);
MUST_USE tn_status library_allocate(LoadedLibrary *library, Error *err);

const NamedTensors *library_inputs(const LoadedLibrary *library);
const NamedTensors *library_outputs(const LoadedLibrary *library);

void library_seed(LoadedLibrary *library, uint64_t seed);
/* An output whose shape depends on data gets that, and its memory, until the next run. */
MUST_USE tn_status library_run(LoadedLibrary *library, Error *err);

/* Fails for a library of a version that has none, or another. */
MUST_USE tn_status library_inspector(const LoadedLibrary *library, const tuned_inspector **inspector,
                                     Error *err);
/* For a library that has one. */
MUST_USE tn_status library_observe(LoadedLibrary *library, tuned_call_listener *hear, void *context,
                                   Error *err);
/* A run on threads that `run_threads` provides, as in a tuned_observer. Fails for a library that is too old
 * for that. */
MUST_USE tn_status library_run_on(LoadedLibrary *library, tuned_thread_runner *run_threads,
                                  tuned_call_listener *hear_start, void *context, Error *err);
/* During a run or after it: brings the two functions below up to the dynamic sizes that it has found. Returns
 * the value of each symbol and then of each of those. */
const int64_t *library_follow_run(LoadedLibrary *library);
/* At the library's shapes: of a call, and of a dimension or a row length in a tuned_result_note. */
double library_call_flops(const LoadedLibrary *library, int call);
int64_t library_noted_size(const LoadedLibrary *library, int64_t size);

/* Null unless the library has open sizes, as the functions below need. */
const tuned_open_note *library_open_note(const LoadedLibrary *library);
/* The value of each symbol at the shapes that were set. */
const int64_t *library_symbols(const LoadedLibrary *library);
/* Gives each symbol whose value is negative the one that these shapes imply, if they imply one. They are by
 * input, and null where unknown. */
void library_find_symbols(const LoadedLibrary *library, const Shape *const shapes[], int64_t values[]);
