/* A runner's side of the API: it joins a daemon, measures what it is leased, and outlasts any outage. */
#pragma once

#include "measure/process/forker.h"
#include "measure/process/machine.h"
#include "rpc/client.h"

typedef struct {
    ClientOptions daemon; /* its cancel_fd stops the agent, and is never read */
    MachineInfo machine;
    const char *worker_program;
    Forker *forker;                /* or null, to start the program */
    double idle_exit_seconds;      /* it stops after so long without trials; 0 for never */
    void (*log)(const char *line); /* a line may quote the daemon, and hold any bytes */
} AgentOptions;

/* Returns when it is stopped or has been idle, after telling the daemon. Fails if it cannot confine its
 * worker, or cannot ever join. */
MUST_USE tn_status agent_run(const AgentOptions *options, Error *err);
