/* A part, run by the host's own kernels in a session of its own. A claimed part cannot be handed back, so
 * this stands in where its library could not be built, or refuses what the host would accept. */
#pragma once

#include "provider/part_file.h"

typedef struct HostSession HostSession;

/* Maps the part's file of weights, which may then be removed. The host's session is made for the first run.
 * With 0 threads it has the host's default. */
MUST_USE tn_status host_session_new(const Part *part, const TemporaryFolder *folder, int threads,
                                    HostSession **session, Error *err);
/* Accepts null. */
void host_session_free(HostSession *session);

/* Several threads may call it at once. */
MUST_USE tn_status host_session_run(HostSession *session, OrtKernelContext *context, Error *err);
