/* The memory of tensors whose sizes are known only during a run. Tensors that are not alive together share a
 * block, which only ever grows, so a session soon stops allocating. A dynamic output has two blocks, N and
 * N + 1, since one may hold an input of the next run. */
#include "session_state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A larger bound is as good as none. Room that is never touched takes no memory. */
#define MAX_RESERVED_BYTES (INT64_C(1) << 30)

/* Growing by a fraction keeps the copying linear in a tensor that gains a row at a time. */
static bool grow_block(Block *block, size_t bytes) {
    tuned_mapping larger;
    if (bytes > SIZE_MAX / 4 ||
        !(tuned_map(&larger, bytes + bytes / 2, false) || tuned_map(&larger, bytes, false)))
        return false;
    memcpy(larger.start, block->mapping.start, block->used_bytes);
    tuned_unmap(&block->mapping);
    block->mapping = larger;
    return true;
}

/* Sets `has_moved` if the block has. */
static int provide(Block *block, int64_t bytes, bool *has_moved) {
    if (bytes <= (int64_t)block->used_bytes)
        return TUNED_OK;
    if ((size_t)bytes > block->mapping.bytes) {
        if (!grow_block(block, (size_t)bytes))
            return tuned_refusal("there is not enough memory for a tensor of %" PRId64
                                 " bytes, whose size depends on data",
                                 bytes);
        *has_moved = true;
    }
    block->used_bytes = (size_t)bytes;
    return TUNED_OK;
}

int tuned_blocks_provide(tuned_session *session, int block, int64_t bytes) {
    bool has_moved = false;
    int status = provide(&session->control.blocks[block], bytes, &has_moved);
    if (has_moved)
        tuned_session_resolve(session);
    return status;
}

static int64_t needed_bytes(const tuned_session *session, const tuned_need *need, const int64_t values[]) {
    bool saturates = false;
    int64_t all_own =
        tuned_step_apply(TUNED_STEP_PRODUCT, values[need->thread_bytes], session->threads, &saturates);
    return tuned_step_apply(TUNED_STEP_SUM, values[need->bytes], all_own, &saturates);
}

int tuned_blocks_meet_needs(tuned_session *session, int level) {
    const tuned_plan *plan = session->program.plan;
    const tuned_level *first = &tuned_plan_levels(plan)[level];
    const tuned_need *needs = tuned_plan_needs(plan);
    bool has_moved = false;
    int status = TUNED_OK;
    for (int n = first->need; n < first[1].need && status == TUNED_OK; n++)
        status = provide(&session->control.blocks[needs[n].block],
                         needed_bytes(session, &needs[n], session->own.values), &has_moved);
    if (has_moved)
        tuned_session_resolve(session);
    return status;
}

/* Changes the blocks of each dynamic output in whose first one this address lies. Returns whether any did. */
static bool move_outputs_from(tuned_session *session, const void *address) {
    const tuned_plan *plan = session->program.plan;
    bool has_moved = false;
    for (const tuned_variant *variant = tuned_plan_variants(plan);
         variant < tuned_plan_variants(plan) + plan->variant_count; variant++) {
        const tuned_buffer *outputs = &tuned_plan_buffers(plan)[variant->first_buffer + plan->input_count];
        for (int o = 0; o < plan->output_count; o++) {
            if (outputs[o].region != TUNED_IN_BLOCK)
                continue;
            Block *pair = &session->control.blocks[outputs[o].tensor], first = pair[0];
            if ((uintptr_t)address - (uintptr_t)first.mapping.start >= first.mapping.bytes)
                continue;
            pair[0] = pair[1];
            pair[1] = first;
            has_moved = true;
        }
    }
    return has_moved;
}

void tuned_blocks_spare_inputs(tuned_session *session, const void *const inputs[]) {
    bool has_moved = false;
    for (int i = 0; i < session->program.plan->input_count; i++)
        has_moved |= move_outputs_from(session, inputs[i]);
    if (has_moved)
        tuned_session_resolve(session);
}

/* The blocks' `used_bytes` hold the bounds meanwhile, since nothing in them is alive but the last outputs. */
void tuned_blocks_reserve(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    Block *blocks = session->control.blocks;
    for (int o = 0; o < plan->output_count; o++)
        move_outputs_from(session, session->outputs[o]);
    for (int b = 0; b < plan->block_count; b++)
        blocks[b].used_bytes = 0;

    for (int level = 1; level <= plan->control_count; level++)
        tuned_control_evaluate(plan, level, NULL, session->own.values);
    for (const tuned_need *need = tuned_plan_needs(plan); need < tuned_plan_needs(plan) + plan->need_count;
         need++) {
        int64_t bytes = needed_bytes(session, need, session->own.values);
        if (bytes <= MAX_RESERVED_BYTES && bytes > (int64_t)blocks[need->block].used_bytes)
            blocks[need->block].used_bytes = (size_t)bytes;
    }

    for (Block *block = blocks; block < blocks + plan->block_count; block++) {
        tuned_mapping larger;
        if (block->used_bytes > block->mapping.bytes && tuned_map(&larger, block->used_bytes, true)) {
            tuned_unmap(&block->mapping);
            block->mapping = larger;
        }
        block->used_bytes = 0;
    }
    tuned_session_resolve(session);
}

void tuned_blocks_free(tuned_session *session) {
    for (int b = 0; session->control.blocks && b < session->program.plan->block_count; b++)
        tuned_unmap(&session->control.blocks[b].mapping);
    free(session->control.blocks);
}
