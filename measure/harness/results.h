/* The memory that a candidate writes: before its run, and after. */
#pragma once

#include "measure/bundle/bundle.h"

/* Fills `data` with values that would fail the check. */
void results_poison(const BundleBuffer *buffer, char *data);

/* Fails if a gap was written, or a value differs from one that is expected. `argument` is for the message. */
MUST_USE tn_status results_check(const BundleBuffer *buffer, int argument, const char *data, Error *err);
