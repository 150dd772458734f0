/* Links objects into a shared library, with ld.lld. */
#pragma once

#include "base/arena.h"

/* A library for dlopen, in a process that has libc and libm loaded. The caller unrefs `*library`. */
MUST_USE tn_status linker_link(GBytes *const objects[], int count, GBytes **library, Error *err);

/* The same with options, and with further inputs, such as scripts and shared libraries. Both lists end with
 * null. */
MUST_USE tn_status linker_link_with(GBytes *const objects[], int count, const char *const options[],
                                    GBytes *const inputs[], GBytes **library, Error *err);
