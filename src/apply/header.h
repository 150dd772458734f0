/* The C header of a generated library. */
#pragma once

#include "apply/apply.h"

const char *header_path(Arena *arena, const char *library_path);
const char *header_text(Arena *arena, const ApplyRequest *request);

/* The prototypes of the functions that --call names; "" if there are none. */
const char *header_user_functions(Arena *arena, const Model *model);
