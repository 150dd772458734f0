/* The shapes at which a command runs a library: from its input files, --shape and --dim. */
#pragma once

#include "base/json.h"
#include "cli/shared/invocation.h"

typedef struct {
    const Shape **shapes; /* by input; null where neither a file nor --shape gives one */
    int64_t *named_sizes; /* by symbol of the library, and then by alias; -1 where --dim gives none */
    Bindings unused;      /* those that name nothing in the library, where the command allows such */
} ShapeRequest;

/* The invocation has its library and its given inputs. The result lives in its arena. */
MUST_USE tn_status library_shapes_read(const Invocation *call, ShapeRequest *request, Error *err);

/* For a library with open sizes. Those that the request does not settle take their typical values. */
MUST_USE tn_status library_shapes_set(const Invocation *call, const ShapeRequest *request, Error *err);

/* "batch=1,seq=24", for such a library. */
const char *library_shapes_text(const Invocation *call);
/* Adds the member "sizes", which is empty if none are open. */
void library_shapes_add_json(const Invocation *call, cJSON *object);
