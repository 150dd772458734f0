#include "base/cpu.h"
#include "base/file.h"
#include "schedule/target/target.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

/* Resolves the built-in AVX2 target's file with one piece of it replaced. */
static tn_status resolve_edited(const char *old, const char *new, Target *target, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    const char *original;
    TRY(file_read_text(arena, SOURCE_ROOT "/configs/targets/llvm-avx2.json", &original, err));
    g_autoptr(GString) text = g_string_new(original);
    ck_assert_uint_gt(g_string_replace(text, old, new, 1), 0);
    g_auto(Scratch) file = scratch_file("target.json");
    TRY(file_write(file.path, text->str, text->len, err));
    return target_resolve(file.path, target, err);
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
    ASSERT_FAILS(resolve_edited("f16c", "neon", &target, &err), "does not know on x86_64");
    ASSERT_FAILS(resolve_edited("x86_64", "riscv64", &target, &err), "only Linux on x86_64 and aarch64");
    ASSERT_FAILS(resolve_edited("linux-gnu", "darwin", &target, &err), "only Linux on x86_64 and aarch64");
    ASSERT_FAILS(resolve_edited("\"tune\"", "\"tuning\"", &target, &err), "unknown key");
}

START_TEST(dot_instructions_are_rows_that_need_their_features) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve("llvm-avx2+vnni", &target, &err));
    ck_assert_int_eq(target.dots[DOT_VPDPBUSD].bytes, 32);
    ASSERT_OK(resolve_edited("\"vpmaddwd\": 2", "\"vpmaddwd\": 3", &target, &err));
    ck_assert_int_eq(target.dots[DOT_VPDPBUSD].bytes, 0);
    ck_assert_int_eq(target.dots[DOT_VPMADDWD].cost, 3);
    ck_assert_str_ne(target.name, "llvm-avx2");
    ASSERT_FAILS(resolve_edited("vpmaddwd", "vpmaddubsw", &target, &err), "unknown key");
    ASSERT_FAILS(resolve_edited("\"vpmaddwd\": 2", "\"vpmaddwd\": 0", &target, &err), "vpmaddwd");
}

START_TEST(missing_features_are_named) {
    Target target;
    Error err;
    ASSERT_OK(resolve_edited("f16c", "f16c,xop", &target, &err));
    ASSERT_FAILS(target_check_host(&target, &err),
                 g_str_equal(CPU_ARCHITECTURE, "x86_64") ? "xop" : "it is aarch64, not x86_64");
}

START_TEST(any_target_can_be_brought_to_this_processor) {
    static const char *const NAMES[] = {"llvm-avx512+bf16", "llvm-avx2+vnni", "llvm-neon+dotprod"};
    Target target;
    Error err;
    ASSERT_OK(target_resolve(NAMES[_i], &target, &err));
    Target host = target_on_host(&target);
    ASSERT_OK(target_check_host(&host, &err));
    ck_assert_int_eq(host.vector_bytes, target.vector_bytes);
    ck_assert_int_eq(host.vector_registers, target.vector_registers);
}

START_TEST(a_processor_needs_the_architecture_and_every_feature) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve("llvm-neon+dotprod", &target, &err));
    ck_assert(target_runs_on(&target, "aarch64", "dotprod,bf16,neon"));
    ck_assert(!target_runs_on(&target, "aarch64", "neon,dotprod2"));
    ck_assert(!target_runs_on(&target, "aarch64", ""));
    ck_assert(!target_runs_on(&target, "aarch", "neon,dotprod"));
    ck_assert(!target_runs_on(&target, "x86_64", "neon,dotprod"));
    ASSERT_OK(target_baseline("aarch64", &target, &err));
    ck_assert(target_runs_on(&target, "aarch64", "neon"));
    ASSERT_OK(target_baseline(CPU_ARCHITECTURE, &target, &err));
    ASSERT_OK(target_check_host(&target, &err));
    ASSERT_FAILS(target_baseline("riscv64", &target, &err), "none for riscv64");
}

START_TEST(a_description_means_the_same_without_the_machine_or_the_file) {
    static const char *const TEXTS[] = {"native", "llvm-neon+bf16+dotprod",
                                        SOURCE_ROOT "/configs/targets/llvm-neon.json"};
    g_autoptr(Arena) arena = arena_new();
    const char *description;
    Target resolved, described;
    Error err;
    ASSERT_OK(target_resolve(TEXTS[_i], &resolved, &err));
    ASSERT_OK(target_describe(arena, TEXTS[_i], &description, &err));
    ASSERT_OK(target_from_description(description, &described, &err));
    ck_assert_mem_eq(&described, &resolved, sizeof resolved);
    if (_i != 1)
        ASSERT_FAILS(target_from_description(TEXTS[_i], &described, &err),
                     "neither a built-in one nor a JSON");
}

START_TEST(a_description_cannot_pose_as_a_built_in_target) {
    g_autoptr(Arena) arena = arena_new();
    const char *description;
    Target target;
    Error err;
    ASSERT_OK(target_describe(arena, SOURCE_ROOT "/configs/targets/llvm-neon.json", &description, &err));
    g_autoptr(GString) text = g_string_new(description);
    ck_assert_uint_eq(g_string_replace(text, "llvm-neon", "llvm-avx2", 1), 1);
    ASSERT_OK(target_from_description(text->str, &target, &err));
    ck_assert(g_regex_match_simple("^llvm-avx2-[0-9a-f]{8}$", target.name, 0, 0));
    g_string_replace(text, "llvm-avx2", "llvm-avx2+vnni", 1);
    ASSERT_FAILS(target_from_description(text->str, &target, &err), "letters, digits");
    ASSERT_FAILS(target_from_description("", &target, &err), "neither");
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, extensions_come_in_one_order);
    tcase_add_test(tests, native_runs_here_and_has_a_name_that_resolves);
    tcase_add_test(tests, a_file_is_checked);
    tcase_add_test(tests, dot_instructions_are_rows_that_need_their_features);
    tcase_add_test(tests, missing_features_are_named);
    tcase_add_loop_test(tests, any_target_can_be_brought_to_this_processor, 0, 3);
    tcase_add_test(tests, a_processor_needs_the_architecture_and_every_feature);
    tcase_add_loop_test(tests, a_description_means_the_same_without_the_machine_or_the_file, 0, 3);
    tcase_add_test(tests, a_description_cannot_pose_as_a_built_in_target);
}
