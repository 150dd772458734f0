/* A target without libFuzzer. Each seed must be taken, and some seeded damage to it must do no harm. With a
 * folder as its argument, it writes the seeds there instead. */
#include "base/file.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

enum { DAMAGED_COPIES = 20 };

static int count_refused_copies(GBytes *seed, GRand *random) {
    int size = (int)g_bytes_get_size(seed), refused = 0;
    for (int i = 0; i < DAMAGED_COPIES; i++) {
        g_autofree unsigned char *copy = g_memdup2(g_bytes_get_data(seed, NULL), (size_t)size);
        int place = g_rand_int_range(random, 0, size);
        copy[place] ^= 1U << g_rand_int_range(random, 0, 8);
        Error err;
        refused += !fuzz_once(copy, (size_t)(i % 4 ? size : place), &err);
    }
    return refused;
}

static tn_status replay(const GPtrArray *seeds, Error *err) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int refused = 0;
    for (guint i = 0; i < seeds->len; i++) {
        GBytes *seed = seeds->pdata[i];
        if (!fuzz_once(g_bytes_get_data(seed, NULL), g_bytes_get_size(seed), err))
            return error_context(err, "seed %u", i);
        refused += count_refused_copies(seed, random);
    }
    printf("%u seeds taken, %d damaged copies refused\n", seeds->len, refused);
    return refused ? TN_OK : error_set(err, "no damage was noticed");
}

static tn_status write_seeds(const GPtrArray *seeds, const char *folder, Error *err) {
    for (guint i = 0; i < seeds->len; i++) {
        g_autofree char *path = g_strdup_printf("%s/seed-%u", folder, i);
        TRY(file_write(path, g_bytes_get_data(seeds->pdata[i], NULL), g_bytes_get_size(seeds->pdata[i]),
                       err));
    }
    return TN_OK;
}

int main(int argc, char **argv) {
    g_autoptr(GPtrArray) seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    fuzz_seeds(seeds);
    Error err;
    tn_status status = argc > 1 ? write_seeds(seeds, argv[1], &err) : replay(seeds, &err);
    if (status != TN_OK)
        (void)fprintf(stderr, "error: %s\n", err.message);
    return (int)status;
}
