/* What a search remembers between batches; private to search.c and proposals.c. */
#pragma once

#include "tuner/search/search.h"
#include "tuner/search/size_group_state.h"

enum { MAX_ELITES = 12 }; /* the fastest measured schedules of a program, which seed its pool */

typedef struct {
    char *text;
    double latency_ms;
} MeasuredSchedule;

/* The state of the search for one of the space's programs. */
typedef struct {
    MeasuredSchedule elites[MAX_ELITES + 1]; /* the fastest first */
    GPtrArray *carried;                      /* texts */
    int trials;                              /* proposed or observed */
    int restarted_at;                        /* trials */
    Features static_best;                    /* of its best schedule by the estimate; zeros if it has none */
} ProgramSearch;

struct Search {
    Arena *arena;
    GRand *random;
    const Space *space;
    CostModel *model;
    int group;
    SearchOptions options;
    GHashTable *seen; /* digests of all that were proposed or observed; their texts would fill a daemon */
    ProgramSearch programs[SPACE_MAX_PROGRAMS];
    const TeProgram *sibling; /* or null */
    const PriorRecord *prior_records;
    int prior_record_count;
    bool has_default, has_fast_products, descends;

    SizeGroup *sizes; /* null for a task with fixed sizes */
    int member;
    bool keeps_packing; /* it has taken note that the group's packing is settled */
};

/* Returns whether the schedule is new. */
bool search_mark_seen(Search *search, const char *text);
bool search_allows_packing(const Search *search, const char *text);
/* Forgets the schedules that pack their weights in another way than the group has settled on. A program that
 * is left with none starts afresh. */
void search_follow_packing(Search *search);
