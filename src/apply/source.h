/* The text that a library is compiled from. */
#pragma once

#include "apply/kernels.h"
#include "base/embedded.h"

/* src/runtime, which the C source includes by these names. */
extern const EmbeddedFile runtime_files[];

const char *source_header(Arena *arena, const ApplyRequest *request);

/* Includes the header as "library.h". The report tells what was compiled for each target. */
const char *source_library(Arena *arena, const ApplyRequest *request, const ApplyReport *report);

/* Assembly that defines one target's plan and weights as the bytes of two files. */
const char *source_data(Arena *arena, const ApplyRequest *request, const char *plan_path,
                        const char *weights_path);
