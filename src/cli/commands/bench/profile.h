/* Where a library's time goes: by kernel, and by the type of operator. */
#pragma once

#include "base/json.h"
#include "loader/loaded_library.h"

typedef struct {
    const tuned_call_note *note; /* for a type of operator, that of its first call */
    int calls;
    double ms, flops;
    int number; /* of its task, as `tuned tasks` has it; -1 for a routine or a type of operator */
} ProfileRow;

typedef struct {
    ProfileRow *kernels, *operators; /* in running order; the slowest first */
    int kernel_count, operator_count;
    double total_ms;
} Profile;

/* Takes each kernel's median over up to `runs` runs. The result lives in `arena` and the library. */
MUST_USE tn_status profile_take(Arena *arena, LoadedLibrary *library, int runs, Profile *profile, Error *err);
/* The same from times by call that were found in another way. It lengthens the array with zeros if need be.
 */
MUST_USE tn_status profile_with_times(Arena *arena, LoadedLibrary *library, GArray *call_ms, Profile *profile,
                                      Error *err);

void profile_print(const Profile *profile);
void profile_add_json(const Profile *profile, cJSON *object);
