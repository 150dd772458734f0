/* Starting a search, and what it learns from results. proposals.c makes its batches. */
#include "base/digest.h"
#include "tuner/search/search_state.h"

#include <string.h>

static Search *begin_search(CostModel *model, const SearchOptions *options, uint64_t seed) {
    Search *search = g_new0(Search, 1);
    search->arena = arena_new();
    search->random = g_rand_new_with_seed_array((guint32[]){(guint32)seed, (guint32)(seed >> 32)}, 2);
    search->model = model;
    search->group = cost_model_add_group(model);
    search->options = *options;
    search->seen = g_hash_table_new(NULL, NULL);
    return search;
}

static Search *set_space(Search *search, Space *space) {
    if (!(search->options.without & PART_FAST_PRODUCTS))
        space_add_fast_products(space, search->arena);
    space->ignores_pretraining = search->options.without & PART_PRETRAINING;
    search->space = space;
    for (int p = 0; p < space->program_count; p++)
        search->programs[p].carried = g_ptr_array_new_with_free_func(g_free);
    return search;
}

Search *search_new(const TeProgram *task, const Target *target, int threads, CostModel *model,
                   const SearchOptions *options, uint64_t seed) {
    Search *search = begin_search(model, options, seed);
    Space *space = space_new(search->arena, task, target, threads, search->random);
    space->serves_own_sizes = true;
    return set_space(search, space);
}

Search *search_new_in_group(SizeGroup *group, int member, CostModel *model, const SearchOptions *options,
                            uint64_t seed) {
    Search *search = begin_search(model, options, seed);
    search->sizes = group;
    search->member = member;
    return set_space(search, size_group_space(group, member, search->arena, search->random));
}

void search_set_sibling(Search *search, const TeProgram *sibling) {
    search->sibling = sibling;
}

void search_set_prior_records(Search *search, const PriorRecord prior_records[], int count) {
    search->prior_records = prior_records;
    search->prior_record_count = count;
}

void search_free(Search *search) {
    if (!search)
        return;
    for (ProgramSearch *state = search->programs; state < search->programs + search->space->program_count;
         state++) {
        g_ptr_array_unref(state->carried);
        for (int l = 0; l < MAX_ELITES; l++)
            g_free(state->elites[l].text);
    }
    g_hash_table_unref(search->seen);
    g_rand_free(search->random);
    arena_free(search->arena);
    g_free(search);
}

bool search_exclude(Search *search, uint64_t digest) {
    return g_hash_table_add(search->seen, GSIZE_TO_POINTER(digest));
}

bool search_mark_seen(Search *search, const char *text) {
    return search_exclude(search, digest_of(text, strlen(text)));
}

bool search_allows_packing(const Search *search, const char *text) {
    return !search->sizes || size_group_allows(search->sizes, text);
}

static void rank(ProgramSearch *state, const char *text, double latency_ms) {
    MeasuredSchedule *elites = state->elites;
    int place = MAX_ELITES;
    for (; place > 0 && (!elites[place - 1].text || latency_ms < elites[place - 1].latency_ms); place--)
        elites[place] = elites[place - 1];
    elites[place] = (MeasuredSchedule){g_strdup(text), latency_ms};
    g_clear_pointer(&elites[MAX_ELITES].text, g_free);
}

void search_observe(Search *search, const char *schedule, double latency_ms) {
    bool is_new = search_mark_seen(search, schedule);
    if (!(latency_ms > 0))
        return;
    g_autoptr(Arena) arena = arena_new();
    const Schedule *parsed = space_parse(search->space, arena, schedule);
    LoopTree *tree;
    Error err;
    if (!parsed || loop_tree_build(arena, parsed, &tree, &err) != TN_OK)
        return;
    Features features;
    space_describe(search->space, tree, &features);
    cost_model_add(search->model, search->group, &features, latency_ms);
    ProgramSearch *state = &search->programs[space_program_number(search->space, parsed->program)];
    state->trials += is_new;
    if (!search_allows_packing(search, schedule))
        return;

    rank(state, schedule, latency_ms);
    if (search->sizes)
        size_group_note(search->sizes, search->member, schedule, latency_ms);
}

void search_follow_packing(Search *search) {
    for (ProgramSearch *state = search->programs; state < search->programs + search->space->program_count;
         state++) {
        int kept = 0;
        for (int e = 0; e < MAX_ELITES && state->elites[e].text; e++) {
            MeasuredSchedule elite = state->elites[e];
            state->elites[e].text = NULL;
            if (search_allows_packing(search, elite.text))
                state->elites[kept++] = elite;
            else
                g_free(elite.text);
        }
        state->trials = kept ? state->trials : 0;
    }
    search->keeps_packing = true;
}
