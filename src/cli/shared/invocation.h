/* What the commands that call a library share: its options, its variant, and its inputs. */
#pragma once

#include "cli/shared/options.h"
#include "loader/loaded_library.h"

typedef struct {
    Arena *arena;
    Options shared;
    char **inputs;
    char *threads, *variant;
    int file_count; /* operands that are no inputs; the library is the first */
    LoadedLibrary *library;
    /* Set by a command that shares --shape and --dim with apply-best, and ignores those that cannot apply. */
    bool is_lenient;
    StateAccess state_access;
    NamedTensors declared; /* the inputs before any shapes are set */
    bool *is_given;        /* by input */
    Tensor *given;
    const char **input_paths; /* by input, with a null for one that is not given, and one at the end */
} Invocation;

void invocation_clear(Invocation *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Invocation, invocation_clear)

GOptionEntry invocation_option(Invocation *call, int number);
#define INVOCATION_OPTIONS(call)                                                                             \
    invocation_option(call, 0), invocation_option(call, 1), invocation_option(call, 2)

/* Further operands go on with --input, as in `--input a=a.npy b=b.npy`. */
MUST_USE tn_status invocation_parse(Invocation *call, const CommandLine *command, int file_count, int argc,
                                    char **argv, Error *err);

/* Loads the library, selects the first variant that the given inputs fit or sets its open sizes, and fills
 * its inputs. */
MUST_USE tn_status invocation_load(Invocation *call, Error *err);
/* The same with a library that is not the first operand. */
MUST_USE tn_status invocation_load_file(Invocation *call, const char *library, Error *err);

/* Selects this variant instead. Inputs that are not given are made up. */
MUST_USE tn_status invocation_select(Invocation *call, int variant, Error *err);

MUST_USE tn_status invocation_require_inputs(const Invocation *call, Error *err);

/* "f32[1, 3]". */
const char *tensor_summary(Arena *arena, const Tensor *tensor);
