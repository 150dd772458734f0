/* All nodes are hoped to compile. A round groups the hopeful ones, asks what is in the way of each group, and
 * gives those nodes to the host. What lies behind an obstacle is checked only in the next round, when the
 * host's shapes stand in for it. */
#include "provider/partition.h"

#include "tensor/proto.h"

/* Parts that still have obstacles after so many rounds stay with the host. */
enum { MAX_ROUNDS = 100 };
enum { IN_HOST = -1 };

typedef struct {
    const HostGraph *graph;
    bool *is_refused;   /* by node */
    GArray **followers; /* by node: those that read from it, once for each such value */
    int *part_of;       /* by node, in this round */
    GArray *parts;      /* of Part */
} Partitioner;

/* Whether a library can give this value, or take it. */
static bool can_be_output(const HostValue *value) {
    const Onnx__TensorType *type = value->proto->type ? value->proto->type->tensor_type : NULL;
    return type && tensor_proto_type(type->elem_type, &(DType){0}, &(Error){0}) == TN_OK;
}

static bool can_be_input(const HostValue *value) {
    return can_be_output(value) && value->proto->type->tensor_type->shape;
}

static bool comes_from_outside(const Partitioner *partitioner, const HostValue *value, int part) {
    return !value->constant && (value->producer < 0 || partitioner->part_of[value->producer] != part);
}

static bool can_join(const Partitioner *partitioner, int node, int part) {
    HostValues reads = partitioner->graph->nodes[node].reads;
    for (int r = 0; r < reads.count; r++)
        if (comes_from_outside(partitioner, reads.items[r], part) && !can_be_input(reads.items[r]))
            return false;
    return !partitioner->is_refused[node];
}

/* The nodes whose inputs are all there, by who is to have them. */
typedef struct {
    GQueue ours, hosts;
    int *missing; /* by node: inputs that are not yet there */
} ReadyNodes;

static void release_followers(const Partitioner *partitioner, int node, ReadyNodes *ready) {
    const GArray *followers = partitioner->followers[node];
    for (guint f = 0; f < followers->len; f++) {
        int follower = g_array_index(followers, int, f);
        if (--ready->missing[follower] == 0)
            g_queue_push_tail(&ready->ours, GINT_TO_POINTER(follower));
    }
}

/* Takes every node that it can, and leaves the others for the host. */
static void grow_part(Partitioner *partitioner, ReadyNodes *ready) {
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(int));
    int number = (int)partitioner->parts->len;
    while (ready->ours.length > 0) {
        int node = GPOINTER_TO_INT(g_queue_pop_head(&ready->ours));
        if (!can_join(partitioner, node, number)) {
            g_queue_push_tail(&ready->hosts, GINT_TO_POINTER(node));
            continue;
        }
        partitioner->part_of[node] = number;
        g_array_append_val(nodes, node);
        release_followers(partitioner, node, ready);
    }

    Part part = {.graph = partitioner->graph,
                 .nodes = arena_copy(partitioner->graph->arena, nodes->data, nodes->len * sizeof(int)),
                 .node_count = (int)nodes->len};
    if (part.node_count > 0)
        g_array_append_val(partitioner->parts, part);
}

/* The host then takes all that it must, so that the next part starts as late, and as wide, as it can. */
static void pass_through_host(const Partitioner *partitioner, ReadyNodes *ready) {
    GQueue waiting = G_QUEUE_INIT;
    while (ready->hosts.length > 0) {
        release_followers(partitioner, GPOINTER_TO_INT(g_queue_pop_head(&ready->hosts)), ready);
        while (ready->ours.length > 0) {
            void *node = g_queue_pop_head(&ready->ours);
            bool is_ours = can_join(partitioner, GPOINTER_TO_INT(node), (int)partitioner->parts->len);
            g_queue_push_tail(is_ours ? &waiting : &ready->hosts, node);
        }
    }
    ready->ours = waiting;
}

static void group_nodes(Partitioner *partitioner) {
    const HostGraph *graph = partitioner->graph;
    g_autofree int *missing = g_new0(int, graph->node_count);
    ReadyNodes ready = {G_QUEUE_INIT, G_QUEUE_INIT, missing};
    for (int n = 0; n < graph->node_count; n++) {
        partitioner->part_of[n] = IN_HOST;
        for (int r = 0; r < graph->nodes[n].reads.count; r++)
            missing[n] += graph->nodes[n].reads.items[r]->producer >= 0;
        if (missing[n] == 0)
            g_queue_push_tail(&ready.ours, GINT_TO_POINTER(n));
    }

    g_array_set_size(partitioner->parts, 0);
    while (ready.ours.length > 0) {
        grow_part(partitioner, &ready);
        pass_through_host(partitioner, &ready);
    }
}

/* The values that a node reads from a part that it is not in. */
static GHashTable *find_leaving_values(const Partitioner *partitioner) {
    GHashTable *leaving = g_hash_table_new(NULL, NULL);
    for (int n = 0; n < partitioner->graph->node_count; n++) {
        HostValues reads = partitioner->graph->nodes[n].reads;
        for (int r = 0; r < reads.count; r++)
            if (comes_from_outside(partitioner, reads.items[r], partitioner->part_of[n]))
                g_hash_table_add(leaving, reads.items[r]);
    }
    return leaving;
}

static HostValues keep_values(Arena *arena, const GPtrArray *values) {
    return (HostValues){(int)values->len, (HostValue **)arena_copy(arena, (const void *)values->pdata,
                                                                   values->len * sizeof(HostValue *))};
}

/* Refuses the nodes whose results cannot leave the part, and returns false if there are any. */
static bool find_borders(Partitioner *partitioner, int number, GHashTable *leaving) {
    Part *part = &g_array_index(partitioner->parts, Part, number);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new(), outputs = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    bool can_all_leave = true;
    for (const int *n = part->nodes; n < part->nodes + part->node_count; n++) {
        const HostNode *node = &part->graph->nodes[*n];
        for (HostValue **read = node->reads.items; read < node->reads.items + node->reads.count; read++)
            if (comes_from_outside(partitioner, *read, number) && g_hash_table_add(seen, *read))
                g_ptr_array_add(inputs, *read);

        for (HostValue **own = node->writes.items; own < node->writes.items + node->writes.count; own++) {
            if (!(*own)->is_graph_output && !g_hash_table_contains(leaving, *own))
                continue;
            g_ptr_array_add(outputs, *own);
            partitioner->is_refused[*n] |= !can_be_output(*own);
        }
        can_all_leave &= !partitioner->is_refused[*n];
    }
    part->inputs = keep_values(part->graph->arena, inputs);
    part->outputs = keep_values(part->graph->arena, outputs);
    return can_all_leave;
}

/* An obstacle that is in no node, such as too many open sizes, is met by cutting the part in the middle. */
static void refuse_nodes(Partitioner *partitioner, const Part *part, const Obstacles *obstacles) {
    for (int n = 0; n < obstacles->node_count; n++)
        partitioner->is_refused[obstacles->nodes[n]] = true;
    if (obstacles->node_count == 0)
        partitioner->is_refused[part->nodes[part->node_count / 2]] = true;
}

/* `sound` gets the parts that have no obstacle. */
static void make_round(Partitioner *partitioner, const Programs *programs, const OrtLogger *logger,
                       Parts *sound) {
    Arena *arena = partitioner->graph->arena;
    group_nodes(partitioner);
    g_autoptr(GHashTable) leaving = find_leaving_values(partitioner);
    *sound = (Parts){ARENA_NEW(arena, Part, partitioner->parts->len), 0};
    for (int p = 0; p < (int)partitioner->parts->len; p++) {
        const Part *part = &g_array_index(partitioner->parts, Part, p);
        Obstacles obstacles;
        if (!find_borders(partitioner, p, leaving))
            continue;
        Error cause = {0};
        if (obstacles_find(arena, programs, part, &obstacles, &cause) != TN_OK) {
            host_log(logger, ORT_LOGGING_LEVEL_WARNING, "%d nodes are left to ONNX Runtime: %s",
                     part->node_count, cause.message);
            obstacles = (Obstacles){"they could not be checked", part->nodes, part->node_count};
        }
        if (!obstacles.first) {
            sound->items[sound->count++] = *part;
            continue;
        }
        host_log(logger, ORT_LOGGING_LEVEL_INFO, "leaving nodes to ONNX Runtime: %s", obstacles.first);
        refuse_nodes(partitioner, part, &obstacles);
    }
}

static Partitioner partitioner_new(const HostGraph *graph) {
    Partitioner partitioner = {graph, ARENA_NEW(graph->arena, bool, graph->node_count),
                               ARENA_NEW(graph->arena, GArray *, graph->node_count),
                               ARENA_NEW(graph->arena, int, graph->node_count),
                               g_array_new(false, false, sizeof(Part))};
    for (int n = 0; n < graph->node_count; n++) {
        partitioner.is_refused[n] = !graph->nodes[n].proto;
        partitioner.followers[n] = g_array_new(false, false, sizeof(int));
    }
    for (int n = 0; n < graph->node_count; n++)
        for (int r = 0; r < graph->nodes[n].reads.count; r++)
            if (graph->nodes[n].reads.items[r]->producer >= 0)
                g_array_append_val(partitioner.followers[graph->nodes[n].reads.items[r]->producer], n);
    return partitioner;
}

static void partitioner_clear(Partitioner *partitioner) {
    for (int n = 0; n < partitioner->graph->node_count; n++)
        g_array_unref(partitioner->followers[n]);
    g_array_unref(partitioner->parts);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Partitioner, partitioner_clear)

Parts partition_graph(const HostGraph *graph, const Programs *programs, const OrtLogger *logger) {
    g_auto(Partitioner) partitioner = partitioner_new(graph);
    Parts parts;
    int round = 0;
    do
        make_round(&partitioner, programs, logger, &parts);
    while (parts.count < (int)partitioner.parts->len && ++round < MAX_ROUNDS);
    return parts;
}
