/* Private to runner.c and worker.c: what the one asks of the other. */
#pragma once

enum { REQUEST_START, REQUEST_LOAD, REQUEST_TRIAL, REQUEST_RUN, REQUEST_BUFFER, REQUEST_MODEL };
