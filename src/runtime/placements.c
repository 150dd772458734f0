/* A task cannot store at an index that comes from data. So it writes a state's new rows after the old ones,
 * and a placement moves them to where each sequence wants them. In a growing state they usually are there
 * already, and the placement then costs neither a copy nor a barrier. */
#include "session_state.h"

#include <stdlib.h>
#include <string.h>

/* A larger log is that of a prompt, and is freed after its run. */
enum { MAX_KEPT_UNDO_BYTES = 1 << 20 };

/* In the log, it follows the bytes that it has saved. */
typedef struct {
    unsigned char *address;
    size_t bytes;
    size_t saved_bytes; /* 0 if all were zeros */
} UndoEntry;

/* A state as rows, each with a piece for every sequence. */
typedef struct {
    HeldState *held;
    const unsigned char *starts;
    int64_t old_count, added, count; /* rows: before the run, new, and after it */
    int64_t sequences;
    size_t piece_bytes;
} PlacedRows;

static PlacedRows placed_rows(const tuned_session *session, const tuned_placement *placement) {
    const tuned_plan *plan = session->program.plan;
    const tuned_state *state = &tuned_plan_states(plan)[placement->state];
    const tuned_tensor_info *before =
                                &tuned_session_tensors(session)[tuned_input_of_state(plan, placement->state)],
                            *after = &tuned_session_tensors(
                                session)[tuned_output_of_state(plan, placement->state)];
    if (after->bytes == 0)
        return (PlacedRows){0};

    size_t row_bytes = after->bytes / (size_t)after->shape[state->axis];
    return (PlacedRows){.held = &session->states.items[placement->state],
                        .starts = tuned_session_address(session, placement->starts),
                        .old_count = before->shape[state->axis],
                        .added = (int64_t)(tuned_plan_buffers(plan)[state->rows].bytes / row_bytes),
                        .count = after->shape[state->axis],
                        .sequences = after->shape[0],
                        .piece_bytes = row_bytes / (size_t)after->shape[0]};
}

static int64_t start_of(const PlacedRows *rows, int64_t sequence) {
    int64_t start;
    memcpy(&start, rows->starts + (size_t)sequence * sizeof start, sizeof start);
    return start;
}

static unsigned char *piece_of(const PlacedRows *rows, int64_t row, int64_t sequence) {
    return rows->held->memory.start + (size_t)(row * rows->sequences + sequence) * rows->piece_bytes;
}

bool tuned_placements_are_due(const tuned_session *session, int call) {
    const int32_t *firsts = session->states.first_placements;
    for (int p = firsts[call]; p < firsts[call + 1]; p++) {
        PlacedRows rows = placed_rows(session, &tuned_plan_placements(session->program.plan)[p]);
        for (int64_t sequence = 0; sequence < rows.sequences; sequence++)
            if (start_of(&rows, sequence) != rows.old_count)
                return true;
    }
    return false;
}

static bool is_all_zeros(const unsigned char *address, size_t bytes) {
    return address[0] == 0 && memcmp(address, address + 1, bytes - 1) == 0;
}

static bool save_piece(UndoLog *undo, unsigned char *address, size_t bytes) {
    UndoEntry entry = {address, bytes, is_all_zeros(address, bytes) ? 0 : bytes};
    size_t end = undo->bytes + entry.saved_bytes + sizeof entry;
    if (end > undo->capacity) {
        unsigned char *larger = realloc(undo->entries, 2 * end);
        if (!larger)
            return false;
        undo->entries = larger;
        undo->capacity = 2 * end;
    }
    memcpy(undo->entries + undo->bytes, address, entry.saved_bytes);
    memcpy(undo->entries + end - sizeof entry, &entry, sizeof entry);
    undo->bytes = end;
    return true;
}

/* Rows only move down, so in rising order none is overwritten before it has moved. Those from `start +
 * added` to `cleared_end` become zeros. */
static bool place_sequence(UndoLog *undo, const PlacedRows *rows, int64_t sequence, int64_t cleared_end) {
    int64_t start = start_of(rows, sequence);
    for (int64_t r = 0; r < rows->added; r++) {
        unsigned char *target = piece_of(rows, (start + r) % rows->count, sequence);
        if (!save_piece(undo, target, rows->piece_bytes))
            return false;
        memmove(target, piece_of(rows, rows->old_count + r, sequence), rows->piece_bytes);
    }

    for (int64_t row = start + rows->added; row < cleared_end; row++) {
        unsigned char *target = piece_of(rows, row, sequence);
        if (is_all_zeros(target, rows->piece_bytes))
            continue;
        if (!save_piece(undo, target, rows->piece_bytes))
            return false;
        memset(target, 0, rows->piece_bytes);
    }
    return true;
}

/* The task that checks the starts may have failed, and a run goes on after that. */
static int make_placement(tuned_session *session, const tuned_placement *placement) {
    PlacedRows rows = placed_rows(session, placement);
    if (rows.sequences == 0)
        return TUNED_OK;
    int64_t latest = rows.count - (placement->kind == TUNED_PLACE_WRAPPING ? 1 : rows.added), written = 0;
    int64_t dirty_end = rows.count > rows.old_count ? rows.count : rows.held->written_rows;

    for (int64_t sequence = 0; sequence < rows.sequences; sequence++) {
        int64_t start = start_of(&rows, sequence);
        if (start < 0 || start > latest)
            return TUNED_INDEX_OUT_OF_RANGE;
        written = start + rows.added > written ? start + rows.added : written;
        if (start != rows.old_count &&
            !place_sequence(&session->states.undo, &rows, sequence,
                            placement->kind == TUNED_PLACE_CLEARING ? dirty_end : 0))
            return tuned_refusal("there is not enough memory to write into a state");
    }
    rows.held->written_rows = written;
    return TUNED_OK;
}

int tuned_placements_make(tuned_session *session, int call) {
    const int32_t *firsts = session->states.first_placements;
    int status = TUNED_OK;
    for (int p = firsts[call]; p < firsts[call + 1] && status == TUNED_OK; p++)
        status = make_placement(session, &tuned_plan_placements(session->program.plan)[p]);
    return status;
}

void tuned_placements_end(UndoLog *undo, bool restores) {
    while (restores && undo->bytes > 0) {
        UndoEntry entry;
        memcpy(&entry, undo->entries + undo->bytes - sizeof entry, sizeof entry);
        undo->bytes -= sizeof entry + entry.saved_bytes;
        memset(entry.address, 0, entry.bytes);
        memcpy(entry.address, undo->entries + undo->bytes, entry.saved_bytes);
    }

    undo->bytes = 0;
    if (undo->capacity > MAX_KEPT_UNDO_BYTES) {
        free(undo->entries);
        *undo = (UndoLog){0};
    }
}
