/* The ONNX Runtime that is installed for Python, running a model in a process of its own. */
#pragma once

#include "base/temporary.h"
#include "loader/loaded_library.h"

typedef struct Peer Peer;

/* Fails, with what to try, unless this interpreter has the package. */
MUST_USE tn_status peer_check_installed(const char *python, Error *err);

typedef struct {
    const char *python, *model;
    int threads;
    const NamedTensors *inputs;
    const TemporaryFolder *folder;
} PeerRequest;

/* Returns once the model has run. `*peer` needs peer_free even after a failure. */
MUST_USE tn_status peer_start(const PeerRequest *request, Peer **peer, Error *err);
void peer_free(Peer *peer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Peer, peer_free)

const char *peer_version(const Peer *peer);
MUST_USE tn_status peer_read_output(Arena *arena, const Peer *peer, int index, Tensor *tensor, Error *err);

/* Runs the model for so long, and at least once. */
MUST_USE tn_status peer_time(Peer *peer, int duration_ms, double *median_ms, Error *err);
