#include "base/file.h"
#include "schedule/target.h"
#include "tests/support/suite.h"

#include <unistd.h>

/* Resolves the built-in AVX2 target's file with one piece of it replaced. */
static tn_status resolve_edited(const char *old, const char *new, Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *original;
    TRY(file_read_text(arena, SOURCE_ROOT "/configs/targets/llvm-avx2.json", &original, err));
    g_autoptr(GString) text = g_string_new(original);
    ck_assert_uint_gt(g_string_replace(text, old, new, 1), 0);
    g_autofree char *path = NULL;
    close(g_file_open_tmp("target-XXXXXX.json", &path, NULL));
    TRY(file_write(path, text->str, text->len, err));
    tn_status status = target_resolve(path, target, err);
    unlink(path);
    return status;
}

START_TEST(extensions_come_in_one_order) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve("llvm-avx512+bf16+vnni", &target, &err));
    ck_assert_str_eq(target.name, "llvm-avx512+vnni+bf16");
    ck_assert(g_str_has_suffix(target.features, ",avx512vnni,avx512bf16"));
    ASSERT_FAILS(target_resolve("llvm-avx2+bf16", &target, &err), "no extension \"+bf16\"");
    ASSERT_FAILS(target_resolve("avx9", &target, &err), "neither a built-in target nor a file");
    ck_assert_ptr_nonnull(strstr(err.hint, "llvm-avx512, llvm-avx2"));
}

START_TEST(native_runs_here_and_has_a_name_that_resolves) {
    Target native, named;
    Error err;
    ASSERT_OK(target_resolve("native", &native, &err));
    ASSERT_OK(target_check_host(&native, &err));
    ASSERT_OK(target_resolve(native.name, &named, &err));
    ck_assert_str_eq(named.features, native.features);
}

START_TEST(a_file_is_checked) {
    Target target;
    Error err;
    ASSERT_OK(resolve_edited("{\n", "\xEF\xBB\xBF{\r\n", &target, &err));
    ck_assert_str_eq(target.name, "llvm-avx2");
    ASSERT_OK(resolve_edited("\"vector_bytes\": 32", "\"vector_bytes\": 16", &target, &err));
    ck_assert_int_eq(target.vector_bytes, 16);
    ck_assert(g_regex_match_simple("^llvm-avx2-[0-9a-f]{8}$", target.name, 0, 0));
    ASSERT_FAILS(resolve_edited("f16c", "f17c", &target, &err), "\"f17c\", which tuned does not know");
    ASSERT_FAILS(resolve_edited("\"vector_bytes\": 32", "\"vector_bytes\": 48", &target, &err),
                 "16, 32 or 64");
    ASSERT_FAILS(resolve_edited("f16c", "f16c\\\")", &target, &err), "letters, digits");
    ASSERT_FAILS(resolve_edited("\"tune\"", "\"tuning\"", &target, &err), "unknown key");
}

START_TEST(missing_features_are_named) {
    Target target;
    Error err;
    ASSERT_OK(resolve_edited("f16c", "f16c,xop", &target, &err));
    ASSERT_FAILS(target_check_host(&target, &err), "lacks xop");
    target = target_on_host(&target);
    ASSERT_OK(target_check_host(&target, &err));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, extensions_come_in_one_order);
    tcase_add_test(tests, native_runs_here_and_has_a_name_that_resolves);
    tcase_add_test(tests, a_file_is_checked);
    tcase_add_test(tests, missing_features_are_named);
}
