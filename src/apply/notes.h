/* The part of a library's data that tells `tuned bench --profile` and `tuned verify` what its calls are. */
#pragma once

#include "apply/apply.h"
#include "link/data_object.h"
#include "runtime/contents.h"

/* Adds the inspector and all that it points to. `contents` is a block of the object. */
void notes_add(DataObject *object, const ApplyRequest *request, tuned_contents *contents);
