/* What the searches of one open task share. Each works at other sizes, and is a member of the group. They
 * start from each other's best schedules, and in the end keep to one packing of the weights, since a library
 * holds only one. */
#pragma once

#include "tuner/search/by_size.h"

typedef struct SizeGroup SizeGroup;

/* There is a member for each of `wanted`. The `leader` finds the packing. Borrows `task` and `target`. */
SizeGroup *size_group_new(const TeProgram *task, const WantedSizes wanted[], int count, int leader,
                          const Target *target, int threads);
void size_group_free(SizeGroup *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SizeGroup, size_group_free)

/* From now on, the members propose only schedules that pack the weights as the leader's best one does.
 * Further calls change nothing. */
void size_group_settle(SizeGroup *group);

/* What an untuned library runs at the member's sizes. It lives as long as the group. */
const char *size_group_default(SizeGroup *group, int member);
