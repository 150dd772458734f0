#include "tuner/graft.h"

/* The tensor of `to` that stands for tensor `t` of `from`, or -1. */
static int namesake(const TeProgram *from, int t, const TeProgram *to) {
    const TeTensor *tensor = &from->tensors[t];
    int found = te_program_find(to, tensor->name);
    const TeTensor *other = found < 0 ? NULL : &to->tensors[found];
    bool is_alike = other && other->kind == tensor->kind && other->shape.rank == tensor->shape.rank &&
                    other->reduce_count == tensor->reduce_count;
    return is_alike ? found : -1;
}

static bool graft_stage(const Schedule *foreign, int source, const TeProgram *program, StageSchedule *stage) {
    const StageSchedule *theirs = foreign->stages[source];
    *stage = *theirs;
    stage->pack_count = 0;
    for (const Pack *pack = theirs->packs; pack < theirs->packs + theirs->pack_count; pack++) {
        stage->packs[stage->pack_count] = *pack;
        stage->packs[stage->pack_count].tensor = namesake(foreign->program, pack->tensor, program);
        stage->pack_count += stage->packs[stage->pack_count].tensor >= 0;
    }
    if (stage->place == PLACE_EPILOGUE || stage->place == PLACE_INSIDE)
        stage->host = namesake(foreign->program, stage->host, program);
    return stage->host >= 0;
}

Schedule *schedule_graft(Arena *arena, const Schedule *foreign, const TeProgram *program) {
    for (int t = 0; t < foreign->program->count; t++)
        if (foreign->program->tensors[t].reduce_count > 0 && namesake(foreign->program, t, program) < 0)
            return NULL;
    Schedule *schedule = schedule_new(arena, program, false);
    for (int t = 0; t < program->count; t++) {
        int source = namesake(program, t, foreign->program);
        if (!schedule->stages[t])
            continue;
        if (source < 0 ? program->tensors[t].reduce_count > 0
                       : !graft_stage(foreign, source, program, schedule->stages[t]))
            return NULL;
        if (source < 0)
            schedule->stages[t]->place = PLACE_INLINE;
    }
    return schedule;
}
