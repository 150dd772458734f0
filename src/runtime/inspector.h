/* What `tuned bench` and `tuned verify` see of a library. It is no export, but the content of the section
 * ".tuned.NAME", by which a library also tells its prefix (docs/library.md).
 *
 * The tools read libraries that other versions wrote, so these layouts change only with
 * TUNED_INSPECTOR_VERSION, and show nothing of the plan. */
#pragma once

#include "session.h"

#define TUNED_SECTION_PREFIX ".tuned."
/* A tensor of a higher rank has no tuned_result_note. */
enum { TUNED_INSPECTOR_MAX_RANK = 8 };

/* The version that libraries get, and the oldest in which all that the tools read is in the same place. */
enum { TUNED_INSPECTOR_VERSION = 9, TUNED_OLDEST_INSPECTOR_VERSION = 3 };

typedef struct {
    uint64_t reserved[10]; /* not read: version 3 has its plan here */
    const char *target;
} tuned_code_note;

/* An argument that a call writes, and that holds a tensor of the model's file. A negative dimension or row
 * length N is open: it is the size -1 - N of the tuned_open_note. */
typedef struct {
    int argument;
    const char *name;
    int type, rank;
    int64_t shape[TUNED_INSPECTOR_MAX_RANK];
    int order[TUNED_INSPECTOR_MAX_RANK]; /* the tensor's dimensions, outermost in memory first */
    int64_t row_length, pitch; /* in elements, if its rows lie apart in memory; otherwise the pitch is 0 */
} tuned_result_note;

typedef struct {
    const char *task, *key, *nodes, *operator_type;
    double flops; /* unless the model has open sizes */
    int first_result, result_count;
} tuned_call_note;

typedef struct {
    const char *name;
    int64_t typical;
} tuned_symbol_note;

typedef struct {
    int size;
    int symbol; /* unless this is -1, the dimension is factor * symbol + offset, with a factor above 0 */
    int64_t factor, offset;
} tuned_dimension_note;

/* Another name for a size. */
typedef struct {
    const char *name;
    tuned_dimension_note dimension;
} tuned_alias_note;

/* A model's open sizes. `evaluate` takes a value for each symbol and then for each variable, and gives
 * `size_count` sizes, which the notes name by their positions. */
typedef struct {
    int symbol_count, size_count;
    const tuned_symbol_note *symbols;
    const tuned_alias_note *aliases;        /* the last has no name */
    const tuned_dimension_note *dimensions; /* of the inputs, one after another */
    const int *flops;                       /* by call: a size */
    void (*evaluate)(const int64_t symbols[], int64_t sizes[]);
} tuned_open_note;

/* The states follow the inputs, and the outputs, among the `tensors` and in the tuned_open_note. The
 * functions are those of session.h. */
typedef struct {
    int count;
    const tuned_tensor_info *(*tensors)(const tuned_session *session);
    int (*freeze)(tuned_session *session, const int64_t *const shapes[]);
    void *(*data)(const tuned_session *session, int state, bool is_result, int *axis);
} tuned_state_note;

enum {
    TUNED_FIRST_VERSION_WITH_OPEN_NOTE = 6,
    TUNED_FIRST_VERSION_WITH_STATE_NOTE = 7,
    TUNED_FIRST_VERSION_WITH_RUN_ON = 9
};

typedef struct {
    int version;
    const tuned_code_note *(*code)(void); /* that this processor runs */
    const tuned_call_note *calls;
    const tuned_result_note *results;
    /* A run in which `hear` observes each call, while the threads pause. */
    int (*observe)(tuned_session *session, const void *const inputs[], void *const outputs[],
                   tuned_call_listener *hear, void *context);
    const char *precision;       /* of its contractions */
    const tuned_open_note *open; /* null if all sizes are fixed; older versions end before it */
    int variable_count;          /* one for each dynamic size */
    const int64_t *(*variables)(const tuned_session *session);
    const tuned_state_note *states; /* null if there are none; older versions end before it */
    /* A run on the caller's own threads, as in a tuned_observer. Older versions end before it. */
    int (*run_on)(tuned_session *session, const void *const inputs[], void *const outputs[],
                  tuned_thread_runner *run_threads, tuned_call_listener *hear_start, void *context);
} tuned_inspector;
