#include "graph/moments.h"

Moment *moments_of(Arena *arena, const CallGraph *graph) {
    Moment *moments = ARENA_NEW(arena, Moment, moment_count(graph));
    for (int c = 0, k = 0; c + k < moment_count(graph);) {
        Moment *moment = &moments[c + k];
        if (k < graph->control_count && graph->controls[k].call == c) {
            const Control *control = &graph->controls[k++];
            *moment = (Moment){NULL, control, control->buffers, control->buffer_count};
            moment->call = control->kind == CONTROL_ROUTINE ? &control->routine.call : NULL;
        } else {
            moment->call = &graph->calls[c++];
        }

        if (moment->call) {
            moment->buffers = moment->call->buffers;
            moment->buffer_count = moment->call->buffer_count;
        }
    }
    return moments;
}

static void find_in_variant(const CallGraph *graph, const Moment moments[], int variant,
                            Lifetime lifetimes[]) {
    int first = moment_of_variant(graph, variant), end = moment_of_variant(graph, variant + 1);
    for (int m = first; m < end; m++) {
        for (int a = 0; a < moments[m].buffer_count; a++) {
            int whole = call_graph_whole(graph, moments[m].buffers[a]);
            BufferKind kind = graph->buffers[whole].kind;
            Lifetime *own = &lifetimes[whole];
            *own = (Lifetime){true,
                              own->is_used           ? own->first
                              : kind == BUFFER_INPUT ? first
                                                     : m,
                              kind == BUFFER_OUTPUT ? end - 1 : m};
        }
    }
}

static void extend_over_loop(const CallGraph *graph, const Moment moments[], int head, int end,
                             Lifetime lifetimes[]) {
    for (int m = head; m < end; m++) {
        for (int a = 0; a < moments[m].buffer_count; a++) {
            int whole = call_graph_whole(graph, moments[m].buffers[a]);
            Lifetime *own = &lifetimes[whole];
            if (own->first < head || own->last > end)
                *own = (Lifetime){true, MIN(own->first, head), MAX(own->last, end)};
        }
    }
}

Lifetime *moments_find_lifetimes(Arena *arena, const CallGraph *graph, const Moment moments[]) {
    Lifetime *lifetimes = ARENA_NEW(arena, Lifetime, graph->buffer_count);
    for (int v = 0; v < graph->variant_count; v++)
        find_in_variant(graph, moments, v, lifetimes);

    for (int k = 0; k < graph->control_count; k++) {
        const Control *control = &graph->controls[k];
        if (control->kind == CONTROL_JUMP && control->jump.target < k)
            extend_over_loop(graph, moments, moment_of_control(graph, control->jump.target),
                             moment_of_control(graph, k), lifetimes);
    }

    /* Threads may still read a placement's starts when others have begun the next call. */
    for (int s = 0; s < graph->state_count; s++)
        if (graph->states[s].starts >= 0)
            lifetimes[graph->states[s].starts].last = moment_count(graph) - 1;
    return lifetimes;
}
