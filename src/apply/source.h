/* The text that a library is compiled from. */
#pragma once

#include "apply/layout.h"
#include "base/embedded.h"

/* src/runtime, which the C source includes by these names. */
extern const EmbeddedFile runtime_files[];

const char *source_header(Arena *arena, const ApplyRequest *request);

/* Includes the header as "library.h". `layouts` has one for the request, and one for each fallback. */
const char *source_library(Arena *arena, const ApplyRequest *request, const Layout layouts[]);

/* Assembly that defines the weights as the bytes of a file. */
const char *source_weights(Arena *arena, const ApplyRequest *request, const char *path);

/* For the inside of a string in C or assembly, or of a comment. It cannot hold a placeholder either. */
const char *source_escape(Arena *arena, const char *text);
