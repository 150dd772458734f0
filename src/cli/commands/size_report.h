/* A model's open sizes, as `tuned info` and `tuned tasks` show them. */
#pragma once

#include "base/json.h"
#include "graph/call_graph.h"

/* Each prints a paragraph, or nothing if there is nothing to say. */
void size_report_print_limits(const OpenSizes *open);
void size_report_print_typical(const OpenSizes *open);

/* " at batch=1, seq=45", the sizes for which FLOPs are counted; or "". */
const char *size_report_counted_at(Arena *arena, const OpenSizes *open);

/* Adds the members "sizes", "conditions" and "typical". */
void size_report_add_json(cJSON *object, const OpenSizes *open);
