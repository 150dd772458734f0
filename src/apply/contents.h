/* The data of a library (runtime/contents.h), as an object. */
#pragma once

#include "apply/target_code.h"

/* On x86-64, code reaches data within 2 GiB. Linkers put a section of this name after all else, so that
 * weights of any size do not come between the two. */
#define WEIGHTS_SECTION ".lrodata"

/* That section holds only the padding that follows the weights, which are to be spliced in. The caller unrefs
 * the result. */
GBytes *contents_object(const TargetCode *code);
