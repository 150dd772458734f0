/* A kernel can hold the weights twice: transformed for a guarded method, and for the direct one. So a group
 * settles on a packing for each of the two. */
#include "tuner/search/size_group_state.h"

#include "schedule/lower/method.h"
#include "tuner/search/size_table.h"

#define ORIGIN "other_size"

typedef struct {
    const TeProgram *task; /* typically at its sizes */
    char *best;            /* or null */
    double best_ms;
} GroupMember;

typedef struct {
    const char *schedule, *packing; /* both null if any packing will do */
} SettledPacking;

struct SizeGroup {
    Arena *arena; /* owns this */
    BySizeRequest request;
    GroupMember members[MAX_WANTED_SIZES];
    int leader;
    BySizeChoice untuned; /* zeros until it is needed */
    bool is_settled;
    SettledPacking settled[2]; /* by whether it is for a guarded method */
};

SizeGroup *size_group_new(const TeProgram *task, const WantedSizes wanted[], int count, int leader,
                          const Target *target, int threads) {
    Arena *arena = arena_new();
    SizeGroup *group = ARENA_NEW(arena, SizeGroup, 1);
    *group = (SizeGroup){.arena = arena,
                         .request = {.task = task,
                                     .target = target,
                                     .threads = threads,
                                     .wanted = arena_copy(arena, wanted, (size_t)count * sizeof *wanted),
                                     .wanted_count = count},
                         .leader = leader};
    for (int s = 0; s < TE_MAX_SYMBOLS; s++)
        group->request.most.items[s] = SHAPE_MAX_ELEMENTS;
    for (int m = 0; m < count; m++)
        group->members[m].task = te_program_typically_at(arena, task, wanted[m].sizes.items);

    /* The best packing for tiny sizes may be useless at large ones, and the untuned one is not. */
    if (te_is_typically_tiny(group->members[leader].task))
        size_group_settle(group);
    return group;
}

void size_group_free(SizeGroup *group) {
    for (int m = 0; m < group->request.wanted_count; m++)
        g_free(group->members[m].best);
    arena_free(group->arena);
}

Space *size_group_space(SizeGroup *group, int member, Arena *arena, GRand *random) {
    return space_for_all_sizes(arena, &group->request, group->members[member].task, MAX_WINOGRAD_VARIANTS,
                               random);
}

const char *size_group_default(SizeGroup *group, int member) {
    if (!group->untuned.schedule)
        group->untuned = choose_by_size(group->arena, &group->request);
    return by_size_schedule_at(&group->untuned, group->request.task, &group->request.wanted[member].sizes);
}

void size_group_note(SizeGroup *group, int member, const char *schedule, double latency_ms) {
    GroupMember *own = &group->members[member];
    if (own->best && own->best_ms <= latency_ms)
        return;
    g_free(own->best);
    own->best = g_strdup(schedule);
    own->best_ms = latency_ms;
}

static void settle_on(SizeGroup *group, const char *schedule) {
    WeightLayout layout = weight_layout_of(group->arena, group->request.task, schedule);
    if (layout.packing)
        group->settled[layout.is_guarded] =
            (SettledPacking){arena_printf(group->arena, "%s", schedule), layout.packing};
}

/* The method that the leader's best does not use keeps the untuned packing, if it is the direct one. */
void size_group_settle(SizeGroup *group) {
    bool has_choice = !group->is_settled && te_has_weights(group->request.task);
    group->is_settled = true;
    if (!has_choice)
        return;

    const char *untuned = size_group_default(group, group->leader),
               *best = group->members[group->leader].best;
    settle_on(group, group->untuned.direct ? group->untuned.direct : group->untuned.schedule);
    settle_on(group, best ? best : untuned);
    for (GroupMember *member = group->members; member < group->members + group->request.wanted_count;
         member++)
        if (member->best && !size_group_allows(group, member->best))
            g_clear_pointer(&member->best, g_free);
}

bool size_group_is_settled(const SizeGroup *group) {
    return group->is_settled;
}

bool size_group_allows(const SizeGroup *group, const char *schedule) {
    if (!group->settled[false].packing)
        return true;
    g_autoptr(Arena) arena = arena_new();
    WeightLayout layout = weight_layout_of(arena, group->request.task, schedule);
    const char *packing = group->settled[layout.is_guarded].packing;
    return !packing || g_strcmp0(layout.packing, packing) == 0;
}

static const SettledPacking *settled_for(const SizeGroup *group, const Space *space, int program) {
    return &group->settled[method_is_guarded(space->task, space->programs[program])];
}

/* -1 for a schedule of a program that the space lacks. */
static int program_of(const Space *space, const char *text) {
    g_autoptr(Arena) arena = arena_new();
    const Schedule *schedule = space_parse(space, arena, text);
    int number = schedule ? space_program_number(space, schedule->program) : -1;
    return number >= 0 && space->programs[number] == schedule->program ? number : -1;
}

bool size_group_allows_program(const SizeGroup *group, const Space *space, int program) {
    const char *settled = settled_for(group, space, program)->schedule;
    return !settled || program_of(space, settled) == program;
}

const char *size_group_packing(const SizeGroup *group, const Space *space, int program) {
    return settled_for(group, space, program)->packing;
}

void size_group_seed(const SizeGroup *group, Pool *pool, int program) {
    const char *settled = settled_for(group, pool->space, program)->schedule;
    if (settled)
        pool_add_fitted(pool, settled, ORIGIN);
    for (const GroupMember *member = group->members; member < group->members + group->request.wanted_count;
         member++)
        if (member->best && program_of(pool->space, member->best) == program)
            pool_add_fitted(pool, member->best, ORIGIN);
}

void size_group_add_others(const SizeGroup *group, int member, Pool *pool) {
    for (int m = 0; m < group->request.wanted_count; m++) {
        const char *best = m == member ? NULL : group->members[m].best;
        const Schedule *schedule = best ? space_parse(pool->space, pool->arena, best) : NULL;
        if (schedule)
            pool_add(pool, schedule, ORIGIN);
    }
}
