#include "costmodel/feature_vector.h"

#include <assert.h>
#include <math.h>

typedef struct {
    float *values;
    int count;
} FeatureWriter;

static void put(FeatureWriter *writer, double value) {
    assert(writer->count < FEATURE_COUNT);
    writer->values[writer->count++] = (float)value;
}

static void put_tile(FeatureWriter *writer, const NestCost *cost, const Target *target) {
    const Nest *nest = cost->nest;
    const StepCost *step = &cost->step;
    int rank = nest->tensor->shape.rank, axis = nest->tile.vector_axis;
    put(writer, (double)nest->tile.lanes * nest->body.lane_bytes / target->vector_bytes);
    put(writer, axis < 0 ? -1 : axis < rank ? rank - axis : 0);
    put(writer, axis < 0 ? 0 : (double)nest->tile.sizes[axis] / nest->tile.lanes);
    put(writer, (double)nest->tile.accumulators / target->vector_registers);
    put(writer, cost->registers.registers - target->vector_registers);
    put(writer, (double)nest->tile.unrolled_points / nest->tile.accumulators);
    put(writer, nest->tile.unrolled_points);
    put(writer, cost->instructions);
    put(writer, (double)cost->registers.fence_period / nest->tile.unrolled_points);
    put(writer, step->loads / (step->arithmetic + 1));
    put(writer, step->arithmetic / step->cycles);
    put(writer, step->shuffles / step->cycles);
    put(writer, step->guards / step->cycles);
    put(writer, step->spills / step->cycles);
    put(writer, nest->indexing.guard_count);
    /* Which axes the unrolled loops run over, counted from the last dimension. */
    int end = stage_first_loop(nest->stage, LOOP_VECTOR);
    put(writer,
        end > nest->tile.first_unrolled ? nest->stage->loops[nest->tile.first_unrolled].axis - rank : NAN);
    put(writer, end > nest->tile.first_unrolled ? nest->stage->loops[end - 1].axis - rank : NAN);
    for (int d = 2; d <= 3; d++)
        put(writer, rank >= d ? (double)nest->tile.sizes[rank - d] : 0);
}

static void put_loops(FeatureWriter *writer, const NestCost *cost, const Target *target) {
    const Nest *nest = cost->nest;
    const StageSchedule *stage = nest->stage;
    int rank = nest->tensor->shape.rank, entry = nest->tile.entry, inner = nest->tile.first_unrolled;
    put(writer, cost->iterations[inner] / cost->iterations[entry]);
    put(writer, inner > 0 ? (double)stage->loops[inner - 1].extent : 0);
    put(writer, inner > 0 ? stage->loops[inner - 1].axis - rank : NAN);
    put(writer, inner > entry ? stage->loops[entry].axis - rank : NAN);
    put(writer, inner - entry);
    put(writer, entry);
    put(writer, entry > 0 ? stage->loops[0].axis - rank : NAN);
    put(writer, nest->tile.first_outer_reduction >= 0);
    put(writer, cost->footprints[entry] / target->l1_bytes);
    for (int up = 1; up <= 3; up++) {
        put(writer, entry >= up ? stage->loops[entry - up].axis - rank : NAN);
        put(writer, entry >= up ? (double)stage->loops[entry - up].extent : 0);
        put(writer, cost->footprints[MAX(entry - up, 0)] / target->l1_bytes);
    }
    put(writer, cost->footprints[MIN(1, inner)] / target->l2_bytes);
    put(writer, cost->share);
    put(writer, cost->iterations[stage_first_loop(stage, LOOP_SERIAL)]);
    put(writer, cost->runs);
}

static void put_operands(FeatureWriter *writer, const LoopTree *tree, const NestCost *cost) {
    const Nest *nest = cost->nest;
    double prepared = 0, copied = 0, prefetch = 0, block = 0, unpacked = 0, row_stride = 0;
    for (int a = 0; a < nest->body.access_count; a++) {
        const NestAccess *access = &nest->body.accesses[a];
        if (access->packed) {
            *(access->packed->pack->level == PACK_IN_PREPARE ? &prepared : &copied) += 1;
            prefetch = MAX(prefetch, access->packed->pack->prefetch_bytes);
            block = MAX(block, (double)access->packed->block_elements);
        } else if (access->in_host) {
            unpacked += tree->tensors[access->load->index].is_constant;
            for (int position = nest->tile.first_unrolled; position < nest->stage->loop_count; position++)
                row_stride =
                    MAX(row_stride, pattern_stride(&cost->patterns[a], nest->stage->loops[position].axis));
        }
    }
    put(writer, prepared);
    put(writer, copied);
    put(writer, prefetch);
    put(writer, block);
    put(writer, unpacked);
    put(writer, row_stride);
    put(writer, cost->shortest_run_bytes);
    put(writer, cost->cold_passes);
}

static void put_costs(FeatureWriter *writer, const Estimate *estimate, const NestCost *heaviest) {
    NestCost sum = {0};
    double roots = 0, producer_runs = 0, producer_cycles = 0, moving = 0, stalled = 0;
    for (const NestCost *cost = estimate->nests; cost < estimate->nests + estimate->count; cost++) {
        sum.step_cycles += cost->step_cycles;
        sum.finish_cycles += cost->finish_cycles;
        sum.loop_cycles += cost->loop_cycles;
        sum.pack_cycles += cost->pack_cycles;
        moving += cost->demand.near + cost->demand.far + cost->demand.streamed;
        sum.l1_miss_bytes += cost->l1_miss_bytes;
        sum.l2_miss_bytes += cost->l2_miss_bytes;
        sum.cold_bytes += cost->cold_bytes;
        stalled += cost->demand.stalled;
        roots += !cost->nest->region.parent && !cost->nest->region.in_prepare;
        producer_runs += cost->nest->region.parent ? cost->runs : 0;
        producer_cycles += cost->nest->region.parent ? cost->cycles : 0;
    }
    const double parts[] = {sum.step_cycles, sum.finish_cycles, sum.loop_cycles,   sum.pack_cycles,
                            moving,          stalled,           sum.l1_miss_bytes, sum.l2_miss_bytes,
                            sum.cold_bytes,  producer_cycles,   heaviest->cycles};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        put(writer, parts[i] / estimate->cycles);
    put(writer, roots);
    put(writer, producer_runs);
    put(writer, estimate->cycles);
}

/* These are the same for most of a task's candidates, and let the model tell tasks apart. */
static void put_task(FeatureWriter *writer, const LoopTree *tree, const Nest *nest, const Target *target) {
    const Shape typical = sym_shape_typical(&nest->tensor->shape), *shape = &typical;
    double points = te_stage_points(nest->tensor), elements = (double)shape_elements(shape);
    put(writer, points);
    put(writer, points / elements);
    put(writer, shape->rank > 0 ? (double)shape->dims[shape->rank - 1] : 1);
    put(writer, shape->rank > 0 ? elements / (double)shape->dims[shape->rank - 1] : 1);
    put(writer, nest->tensor->reduce_count);
    put(writer, nest->body.member_count);
    put(writer, nest->body.access_count);
    put(writer, te_argument_bytes(tree->program) / target->l2_bytes);
}

void features_extract(LoopTree *tree, const Target *target, int threads, Features *features) {
    Estimate estimate = estimate_loop_tree(tree, target, threads);
    const NestCost *heaviest = estimate.nests;
    for (int n = 1; n < estimate.count; n++)
        if (estimate.nests[n].cycles > heaviest->cycles)
            heaviest = &estimate.nests[n];
    FeatureWriter writer = {features->values, 0};
    put_tile(&writer, heaviest, target);
    put_loops(&writer, heaviest, target);
    put_operands(&writer, tree, heaviest);
    put_costs(&writer, &estimate, heaviest);
    put_task(&writer, tree, heaviest->nest, target);
    put(&writer, (double)size_typical(tree->info.thread_scratch_bytes) / target->l1_bytes);
    put(&writer, (double)size_typical(tree->info.shared_scratch_bytes) / target->l2_bytes);
    put(&writer, (double)tree->info.prepared_bytes / target->l2_bytes);
    assert(writer.count == FEATURE_COUNT);
    features->demands = estimate.demands;
    features->estimated_ms = estimate.ms;
    features->correction = 0;
    features->is_unfamiliar = false;
    for (int t = 0; t < tree->program->count; t++)
        features->is_unfamiliar |= tree->program->tensors[t].is_in_place || tree->program->tensors[t].is_cold;
}

double features_ms(const Features *features, const Rates *rates) {
    return demands_ms(&features->demands, rates) * exp(features->correction);
}
