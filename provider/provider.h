/* The execution provider of one session. */
#pragma once

#include "provider/host.h"

MUST_USE tn_status provider_new(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **provider,
                                Error *err);
void provider_free(OrtEp *provider);
