#include "cache/limit.h"
#include "tests/db/folder.h"

#include <string.h>
#include <sys/wait.h>
#include <utime.h>

enum { ENTRY_BYTES = 4000, BLOCK_BYTES = 4096, MANY_BYTES = 1 << 30 };

static Cache *open_with(uint64_t limit_bytes) {
    Cache *cache = NULL;
    Error err;
    ASSERT_OK(cache_open(&(CacheSettings){"cache", limit_bytes}, &cache, &err));
    return cache;
}

static CacheKey *key_of(int number) {
    CacheKey *key = cache_key_new("test");
    cache_key_add_number(key, number);
    return key;
}

static GBytes *content_of(int number) {
    return g_bytes_new_take(memset(g_malloc(ENTRY_BYTES), number, ENTRY_BYTES), ENTRY_BYTES);
}

static void put(Cache *cache, int number) {
    g_autoptr(CacheKey) key = key_of(number);
    g_autoptr(GBytes) content = content_of(number);
    cache_put(cache, key, content);
}

static bool has(const Cache *cache, int number) {
    g_autoptr(CacheKey) key = key_of(number);
    g_autoptr(GBytes) found = cache_get(cache, key), content = content_of(number);
    ck_assert(!found || g_bytes_equal(found, content));
    return found != NULL;
}

static const char *path_of(Arena *arena, const Cache *cache, int number) {
    g_autoptr(CacheKey) key = key_of(number);
    return cache_entry_path(arena, cache, key);
}

START_TEST(parts_of_a_key_do_not_run_together) {
    static const char *const PAIRS[][2] = {
        {"ab", "c"}, {"a", "bc"}, {"abc", ""}, {"abc", NULL}, {NULL, "abc"}};
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t p = 0; p < G_N_ELEMENTS(PAIRS); p++) {
        g_autoptr(CacheKey) key = cache_key_new("test");
        cache_key_add_text(key, PAIRS[p][0]);
        cache_key_add_text(key, PAIRS[p][1]);
        ck_assert(g_hash_table_add(names, g_strdup(cache_key_name(key).text)));
    }
}
END_TEST

START_TEST(a_damaged_or_misplaced_entry_is_missing) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Cache) cache = open_with(MANY_BYTES);
    put(cache, 1);
    ck_assert(has(cache, 1) && !has(cache, 2));

    g_autofree char *sound = NULL;
    size_t bytes;
    ck_assert(g_file_get_contents(path_of(arena, cache, 1), &sound, &bytes, NULL));
    for (size_t at = 0; at < bytes; at += at < ENTRY_BYTES ? 500 : 1) {
        ck_assert(g_file_set_contents(path_of(arena, cache, 1), sound, (gssize)at, NULL));
        ck_assert(!has(cache, 1));
        sound[at] ^= 1;
        ck_assert(g_file_set_contents(path_of(arena, cache, 1), sound, (gssize)bytes, NULL));
        ck_assert(!has(cache, 1));
        sound[at] ^= 1;
    }

    put(cache, 1);
    ck_assert(has(cache, 1));
    ck_assert_int_eq(g_rename(path_of(arena, cache, 1), path_of(arena, cache, 2)), 0);
    ck_assert(!has(cache, 2));
}
END_TEST

START_TEST(the_limit_removes_what_was_used_longest_ago_and_no_other_file) {
    enum { ROOM = 5 };
    g_autoptr(Arena) arena = arena_new();
    Cache *cache = open_with((uint64_t)ROOM * BLOCK_BYTES);
    ck_assert(g_file_set_contents("cache/entries/mine.txt", "mine", -1, NULL));
    for (int n = 0; n < ROOM; n++) {
        put(cache, n);
        ck_assert_int_eq(g_utime(path_of(arena, cache, n), &(struct utimbuf){n + 1, n + 1}), 0);
    }
    cache_close(cache);

    cache = open_with((uint64_t)ROOM * BLOCK_BYTES);
    ck_assert(has(cache, 0));
    put(cache, ROOM);
    cache_close(cache);
    cache = open_with(BLOCK_BYTES - 1);
    for (int n = 0; n <= ROOM; n++)
        ck_assert_int_eq(has(cache, n), n != 1 && n != 2);

    put(cache, ROOM + 1);
    ck_assert(!has(cache, ROOM + 1));
    cache_close(cache);
    ck_assert_uint_eq(cache_clear(&(CacheSettings){"cache", 0}).count, 0);
    ck_assert(g_file_test("cache/entries/mine.txt", G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(processes_share_a_small_cache) {
    enum { PROCESSES = 4, ROUNDS = 40, KEYS = 23, LIMIT_BYTES = 10 * BLOCK_BYTES };
    for (int p = 0; p < PROCESSES; p++) {
        if (fork() != 0)
            continue;
        for (int round = 0; round < ROUNDS; round++) {
            g_autoptr(Cache) cache = open_with(LIMIT_BYTES);
            for (int n = round * (p + 1); n < round * (p + 1) + 3; n++)
                if (!has(cache, n % KEYS))
                    put(cache, n % KEYS);
        }
        _exit(0);
    }
    for (int p = 0, status; p < PROCESSES; p++)
        ck_assert(wait(&status) > 0 && status == 0);
    CacheUse use = cache_measure(&(CacheSettings){"cache", LIMIT_BYTES});
    ck_assert(use.count > 0 && use.bytes <= LIMIT_BYTES);
}
END_TEST

START_TEST(a_folder_that_others_can_write_to_is_not_used) {
    cache_close(open_with(MANY_BYTES));
    ck_assert_int_eq(g_chmod(_i ? "cache" : "cache/entries", 0777), 0);
    Cache *cache;
    Error err;
    ASSERT_FAILS(cache_open(&(CacheSettings){"cache", MANY_BYTES}, &cache, &err), "other users can write");
}
END_TEST

START_TEST(sizes_are_read_as_people_write_them) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } SIZES[] = {{"0", 0}, {"123", 123}, {"500M", 500000000}, {"1.5 gb", 1500000000}, {"", 5000000000}};
    g_autoptr(Arena) arena = arena_new();
    CacheSettings settings;
    Error err;
    for (size_t s = 0; s < G_N_ELEMENTS(SIZES); s++) {
        g_setenv("TUNED_CACHE_SIZE", SIZES[s].text, true);
        ASSERT_OK(cache_read_settings(arena, &settings, &err));
        ck_assert_uint_eq(settings.limit_bytes, SIZES[s].bytes);
    }
    g_setenv("TUNED_CACHE_SIZE", "-1G", true);
    ASSERT_FAILS(cache_read_settings(arena, &settings, &err), "TUNED_CACHE_SIZE=-1G");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_test(tests, parts_of_a_key_do_not_run_together);
    tcase_add_test(tests, a_damaged_or_misplaced_entry_is_missing);
    tcase_add_test(tests, the_limit_removes_what_was_used_longest_ago_and_no_other_file);
    tcase_add_test(tests, processes_share_a_small_cache);
    tcase_add_loop_test(tests, a_folder_that_others_can_write_to_is_not_used, 0, 2);
    tcase_add_test(tests, sizes_are_read_as_people_write_them);
}
