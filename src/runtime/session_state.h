/* What the files of a session share. Private to this folder. */
#pragma once

#include "session.h"

#include <stdatomic.h>

/* An argument that is one of the caller's tensors. */
typedef struct {
    int32_t argument;
    uint32_t tensor;
} CallerArgument;

/* What a session with an open plan has of its own. Its program points to the first two. */
typedef struct {
    tuned_plan *plan;
    tuned_tensor_info *tensors;
    int64_t *dimensions; /* behind those tensors */
    /* By step: at the session's shapes, and at those that are being tried. */
    int64_t *values, *tried_values;
    bool has_fixed_inputs; /* it is open for its controls alone */
} OwnShapes;

typedef struct {
    tuned_mapping mapping;
    size_t used_bytes; /* the most that was needed of it, and that it keeps when it grows */
} Block;

/* The next call and the next control of a run. */
typedef struct {
    int32_t call, control;
} RunPosition;

/* What a session whose plan has controls has of its own. */
typedef struct {
    int64_t *variables;
    Block *blocks;
    RunPosition next;    /* which thread 0 tells the others */
    _Atomic int failure; /* a tuned_status of this run, from any thread */
    bool has_failed;     /* as thread 0 has seen that */
} ControlState;

typedef struct {
    tuned_mapping memory;
    tuned_mapping next;   /* where a run writes a state that it replaces */
    int64_t *shape;       /* of what `memory` holds */
    int64_t written_rows; /* of a state of fixed capacity: all later ones are zeros */
} HeldState;

/* What placements have overwritten in the run in progress. */
typedef struct {
    unsigned char *entries;
    size_t bytes, capacity;
} UndoLog;

/* What a session whose plan has states has of its own. */
typedef struct {
    HeldState *items;
    const int64_t **shapes;    /* of the inputs and then the states */
    size_t *output_bytes;      /* as the caller knows them */
    int32_t *first_placements; /* by call, and then their number */
    UndoLog undo;
    bool has_history; /* a run has succeeded since they were reset */
    bool is_stale;    /* the plan is patched for other shapes than theirs */
    bool is_frozen;
    size_t memory_peak, room_peak; /* the most that runs have used, since the rest was last given back */
    int small_runs;                /* successive ones that needed far less */
} SessionStates;

struct tuned_session {
    tuned_program program;
    const tuned_variant *variant;
    tuned_pool *pool;
    int threads;
    bool has_shapes;
    OwnShapes own;
    ControlState control;
    SessionStates states;
    uint64_t seed, draws;
    _Atomic bool stops;

    tuned_mapping memory;
    tuned_mapping output_room;     /* for the outputs that a run leaves in the session */
    tuned_mapping old_output_room; /* one that was outgrown while it held the last run's outputs */
    bool holds_outputs;            /* whether `output_room` does so */
    void **outputs;                /* where the last run put each */
    const void **inputs;           /* of the run in progress */

    void **arguments;                 /* the address of each of the plan's */
    CallerArgument *caller_arguments; /* in the order of the calls */
    int32_t *first_caller_arguments;  /* by call, and then their number */
    tuned_observer observer;          /* without `hear` if there is none */
};

/* Those that are no states. */
static inline int tuned_caller_inputs(const tuned_plan *plan) {
    return plan->input_count - plan->state_count;
}

static inline int tuned_caller_outputs(const tuned_plan *plan) {
    return plan->output_count - plan->state_count;
}

/* The positions of a state's two tensors, among the inputs and then the outputs. */
static inline int tuned_input_of_state(const tuned_plan *plan, int state) {
    return tuned_caller_inputs(plan) + state;
}

static inline int tuned_output_of_state(const tuned_plan *plan, int state) {
    return plan->input_count + tuned_caller_outputs(plan) + state;
}

/* Of one of the selected variant's inputs and outputs. */
static inline const tuned_buffer *tuned_session_buffer(const tuned_session *session, int tensor) {
    return &tuned_plan_buffers(session->program.plan)[session->variant->first_buffer + tensor];
}

/* During a run: of one of the plan's buffers. */
unsigned char *tuned_session_address(const tuned_session *session, int buffer);

/* The working memory that the session's plan needs for its threads. */
size_t tuned_session_memory_bytes(const tuned_session *session);

/* Grows the memory to what the plan now needs, and points the calls at it. On failure, nothing has changed.
 */
bool tuned_session_follow_plan(tuned_session *session);

/* Points the calls at the memory and the blocks where they are now. */
void tuned_session_resolve(tuned_session *session);

/* shapes.c. */

/* For an open plan. The second also frees what a failure of the first leaves. */
bool tuned_session_own_shapes(tuned_session *session);
void tuned_session_free_shapes(tuned_session *session);
/* Makes the checks of a level, and then its patches. Returns a tuned_status. */
int tuned_session_apply_level(tuned_session *session, int level, const int64_t values[]);
/* Gives the outputs' dynamic dimensions the values that a run has left, or else -1. */
void tuned_session_note_outputs(tuned_session *session, bool has_run);

/* Before a run: fits the plan to the states' shapes, if they have changed. Returns a tuned_status. */
int tuned_session_follow_states(tuned_session *session, void *const outputs[]);

/* states.c. Those that return an int return a tuned_status. */

/* The second also frees what a failure of the first leaves. */
bool tuned_states_start(tuned_session *session);
void tuned_states_free(tuned_session *session);
/* Fails if, at these values of the steps, the inputs would change a dimension of what a state holds. */
int tuned_states_check(const tuned_session *session, const int64_t values[]);
/* Makes room for a run of the plan as it is patched. The states keep their content. */
bool tuned_states_grow(tuned_session *session);
/* Gives their addresses to the session's `inputs` and `outputs`. */
void tuned_states_bind(tuned_session *session);
/* After a run with this status: advances the states, or restores them. */
int tuned_states_finish(tuned_session *session, int status);

/* placements.c. */

/* Whether the placements after this call have anything to move. Any thread may ask. */
bool tuned_placements_are_due(const tuned_session *session, int call);
/* Makes them, while the other threads wait. Returns a tuned_status. */
int tuned_placements_make(tuned_session *session, int call);
/* Forgets what they have overwritten in a run, after putting it back if `restores` is set. */
void tuned_placements_end(UndoLog *undo, bool restores);

/* blocks.c. */

/* Makes a block hold so many bytes. It keeps its content, and may move. Returns a tuned_status. */
int tuned_blocks_provide(tuned_session *session, int block, int64_t bytes);
/* The same for each of a level's needs. */
int tuned_blocks_meet_needs(tuned_session *session, int level);
/* Between runs: makes room for the most that can be needed, where that has a bound. */
void tuned_blocks_reserve(tuned_session *session);
/* Before a run: lets it write its dynamic outputs where none of these inputs lies. */
void tuned_blocks_spare_inputs(tuned_session *session, const void *const inputs[]);
void tuned_blocks_free(tuned_session *session);

/* control.c. */

/* Evaluates the dynamic steps of a level. With null `variables`, each counts as its bound. Returns false if
 * one overflows. */
bool tuned_control_evaluate(const tuned_plan *plan, int level, const int64_t variables[], int64_t values[]);
/* Performs the controls from `at` on, up to the next call or the variant's end, and moves `at` there. No
 * other thread may be in a call. Returns a tuned_status. */
int tuned_control_perform(tuned_session *session, RunPosition *at);
