/* The check of a plan that comes from another process. A session trusts its plan. */
#pragma once

#include "base/error.h"
#include "runtime/plan.h"

/* Fails unless these bytes are a whole plan in which every index is in range and every buffer lies within its
 * region. It also fails for one that is open or uses teams, since only libraries have those. The bytes must
 * have a plan's alignment. */
MUST_USE tn_status plan_verify(const void *bytes, size_t size, Error *err);
