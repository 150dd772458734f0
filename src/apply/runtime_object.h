/* The part of a library that comes from src/runtime. */
#pragma once

#include "apply/apply.h"
#include "base/embedded.h"
#include "base/temporary.h"
#include "graph/call_graph.h"

/* A source file or a header, by its name without the folder; null if there is none. */
const EmbeddedFile *runtime_file(const char *name);

/* "library.o", or the stand-in with this SONAME. Null if the build had no compiler for the architecture. */
const EmbeddedFile *runtime_compiled_file(const char *architecture, const char *name);

/* The name that a hidden symbol of the runtime has in the request's library. */
const char *runtime_symbol(Arena *arena, const char *prefix, const char *name);

/* The runtime's name for the function behind the routine at this position in planner_list_routines. */
const char *runtime_routine_name(Arena *arena, const Routine *routine, guint position);

/* The runtime, under the request's prefix. If the request has a compiler, that compiles it, and the sources
 * stay in the folder. The caller unrefs `*object`. */
MUST_USE tn_status runtime_object_make(const ApplyRequest *request, const TemporaryFolder *folder,
                                       GBytes **object, Error *err);
