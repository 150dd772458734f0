/* The next fastest records are mostly near duplicates of the best, and would fare as it does. So each
 * candidate is the one that differs most from those before it, with a penalty for being slower. */
#include "scheduler/selection/shortlist.h"

#include <math.h>

enum { CONSIDERED = 48 };
#define SLOWEST_RATIO 1.15
#define PRICE_OF_SLOWNESS 2.0 /* in shares of words that differ, for each share of time */

/* Loops, places and numbers, mostly. */
static GHashTable *words_of(const char *schedule) {
    GHashTable *words = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char **parts = g_strsplit_set(schedule, " \",", -1);
    for (char **part = parts; *part; part++)
        g_hash_table_add(words, *part);
    return words;
}

/* The share of their words that only one has. */
static double difference(const char *one, const char *other) {
    g_autoptr(GHashTable) ours = words_of(one), theirs = words_of(other);
    g_autofree void **words = g_hash_table_get_keys_as_array(ours, NULL);
    double shared = 0;
    for (void **word = words; *word; word++)
        shared += g_hash_table_contains(theirs, *word);
    return 1 - shared / (g_hash_table_size(ours) + g_hash_table_size(theirs) - shared);
}

tn_status shortlist_find(Database *db, Arena *arena, TaskIn task, const BestRecord *best,
                         const char *schedules[], int *count, Error *err) {
    Record *records = NULL;
    int record_count = 0, most = *count;
    TRY(db_fastest_records(db, arena, task, CONSIDERED, &records, &record_count, err));
    double novelties[CONSIDERED];
    for (int r = 0; r < record_count; r++)
        novelties[r] = 1;
    const char *last = best->schedule;
    for (*count = 0; *count < most; schedules[(*count)++] = last) {
        const char *chosen = NULL;
        double best_worth = -INFINITY;
        for (int r = 0; r < record_count; r++) {
            double ratio = records[r].comparable_ms / best->comparable_ms;
            novelties[r] = g_str_equal(records[r].schedule, last)
                               ? -INFINITY
                               : fmin(novelties[r], difference(records[r].schedule, last));
            double worth = novelties[r] - PRICE_OF_SLOWNESS * ratio;
            if (ratio <= SLOWEST_RATIO && worth > best_worth) {
                best_worth = worth;
                chosen = records[r].schedule;
            }
        }
        if (!(last = chosen))
            break;
    }
    return TN_OK;
}
