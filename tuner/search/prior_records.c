#include "tuner/search/prior_records.h"

#include "schedule/data/text.h"
#include "te/text.h"
#include "tuner/search/transfer.h"

#include <math.h>
#include <stdlib.h>

/* Added to the program_distance of a record for another target, thread count or device. */
#define OTHER_SETTING_DISTANCE 0.5

typedef struct {
    const TeProgram *task;
    const char *schedule;
    double distance;
    int position; /* settles ties */
} Neighbour;

static int compare_neighbours(const void *a, const void *b) {
    const Neighbour *one = a, *other = b;
    if (one->distance == other->distance)
        return one->position - other->position;
    return one->distance < other->distance ? -1 : 1;
}

static const SearchCandidate *transfer(Pool *pool, Arena *arena, const Neighbour *neighbour) {
    Schedule *foreign;
    if (schedule_parse(arena, neighbour->task, neighbour->schedule, &foreign, &(Error){0}) != TN_OK)
        return NULL;
    return pool_add_transfer(pool, foreign, 0, "transfer");
}

int transfer_prior_records(Pool *pool, const PriorRecord prior_records[], int count,
                           const SearchCandidate *transfers[MAX_TRANSFERS]) {
    g_autoptr(Arena) arena = arena_new();
    Neighbour *neighbours = ARENA_NEW(arena, Neighbour, count);
    int alike = 0, found = 0;
    for (int p = 0; p < count; p++) {
        const PriorRecord *prior_record = &prior_records[p];
        TeProgram *parsed;
        const TeProgram *task;
        if (te_parse(arena, prior_record->task, "task", &parsed, &(Error){0}) != TN_OK ||
            size_values_apply(arena, parsed, prior_record->sizes, &task, &(Error){0}) != TN_OK)
            continue;
        double distance = program_distance(pool->space->task, task);
        distance += prior_record->is_of_other_setting * OTHER_SETTING_DISTANCE;
        neighbours[alike] = (Neighbour){task, prior_record->schedule, distance, alike};
        alike += isfinite(distance);
    }
    if (alike > 0)
        qsort(neighbours, (size_t)alike, sizeof *neighbours, compare_neighbours);
    for (int n = 0; n < MIN(alike, 2 * MAX_TRANSFERS) && found < MAX_TRANSFERS; n++)
        found += (transfers[found] = transfer(pool, arena, &neighbours[n])) != NULL;
    return found;
}
