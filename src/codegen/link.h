/* Links objects into a shared library for dlopen, in a process that has libc and libm loaded. */
#pragma once

#include "base/arena.h"

/* Runs ld.lld and waits for it. The caller unrefs `*library`. */
MUST_USE tn_status codegen_link(GBytes *const objects[], int count, GBytes **library, Error *err);
