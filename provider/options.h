/* The provider's options, which a session's configuration holds. */
#pragma once

#include "provider/host.h"

#define PROVIDER_NAME "TunedExecutionProvider"

/* One that was not given is null or 0. */
typedef struct {
    const char *db, *precision;
    const char *export_folder; /* gets each part as an ONNX model, to be tuned */
    int threads;
} ProviderOptions;

/* The texts live in `arena`. */
MUST_USE tn_status provider_options_read(Arena *arena, const OrtSessionOptions *session,
                                         ProviderOptions *options, Error *err);
