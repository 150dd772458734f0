/* A target: an instruction set, and the sizes that schedules for it are fitted to. Plain data. */
#pragma once

#include "schedule/target/dots.h"

#include <stdbool.h>

enum { CACHE_LINE_BYTES = 64 }; /* of every target */

typedef struct {
    char name[96];   /* with its extensions in a fixed order, such as "llvm-avx512+vnni"; keys the records */
    char triple[64]; /* for LLVM */
    char tune[32];   /* the processor that LLVM orders instructions for; it adds no features */
    char features[256]; /* what the processor needs, comma-separated, in the names of base/cpu.h */
    int vector_bytes, vector_registers;
    int l1_bytes, l2_bytes; /* of a typical core: the build machine must not decide a default schedule */
    DotRow dots[DOT_KIND_COUNT];
} Target;

/* `text` is "native", a built-in name with optional extensions, or the path of a JSON file. */
MUST_USE tn_status target_resolve(const char *text, Target *target, Error *err);

/* Turns what target_resolve takes into text that means the same on every machine: a built-in name with its
 * extensions, or a file's JSON. */
MUST_USE tn_status target_describe(Arena *arena, const char *text, const char **description, Error *err);

/* Reads such a description. It opens no file, and refuses "native". */
MUST_USE tn_status target_from_description(const char *description, Target *target, Error *err);

/* Code that every processor of the architecture runs. Fails on an architecture that has no targets. */
MUST_USE tn_status target_baseline(const char *architecture, Target *target, Error *err);

/* The start of its triple: "x86_64" or "aarch64". */
const char *target_architecture(Arena *arena, const Target *target);

/* Whether a processor with this architecture and these comma-separated features runs the target's code. */
bool target_runs_on(const Target *target, const char *architecture, const char *features);

/* Fails, naming the architecture or the missing features, unless this processor runs the target's code. */
MUST_USE tn_status target_check_host(const Target *target, Error *err);

/* The same vectors and registers in instructions that this processor has. Code compiled for the result
 * computes the same values, at no particular speed. */
Target target_on_host(const Target *target);
