/* The operators that can be built, for people. */
#pragma once

#include "base/arena.h"

/* A Markdown table by first letter. docs/operators.md holds a copy. */
const char *operator_list_table(Arena *arena);
