/* What a library needs to be at home on other systems: a SONAME, CET notes, and no more than glibc 2.17. */
#pragma once

#include "apply/apply.h"

/* The compiler's option for Intel's control-flow enforcement (CET), or null if the target is not x86. The
 * linker marks a library as fit for CET only if every object is, so the kernels and the weights say so too.
 */
const char *linking_cet_option(const Target *target);

/* Runs the request's compiler. The last argument is null. */
typedef tn_status CompilerCall(const ApplyRequest *request, const char *const arguments[], Error *err);

/* Adds what follows the objects in the command that links a shared library. `folder` holds the runtime's
 * files, and gets the stand-ins for the system's libraries. */
MUST_USE tn_status linking_add_options(const ApplyRequest *request, const char *folder, CompilerCall *compile,
                                       GStrvBuilder *command, Error *err);
