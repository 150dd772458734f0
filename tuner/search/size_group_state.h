/* What a member's search asks of its SizeGroup. Private to this folder. */
#pragma once

#include "tuner/search/refit.h"
#include "tuner/search/size_group.h"

/* The member's space, in `arena`. All members have the same variants of Winograd's method. */
Space *size_group_space(SizeGroup *group, int member, Arena *arena, GRand *random);

/* Takes note of a trial that worked. */
void size_group_note(SizeGroup *group, int member, const char *schedule, double latency_ms);

bool size_group_is_settled(const SizeGroup *group);
bool size_group_allows(const SizeGroup *group, const char *schedule);
bool size_group_allows_program(const SizeGroup *group, const Space *space, int program);
/* That the program's schedules must have, or null. */
const char *size_group_packing(const SizeGroup *group, const Space *space, int program);

/* Adds the members' best schedules of one program to a pool, and the one that settled the packing. */
void size_group_seed(const SizeGroup *group, Pool *pool, int program);
/* Adds the other members' best schedules as they are. */
void size_group_add_others(const SizeGroup *group, int member, Pool *pool);
