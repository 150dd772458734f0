/* For commands that have files to remove before they end. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* The first SIGINT, SIGTERM or SIGHUP sets the flag; a second ends the process at once. */
const atomic_bool *interrupt_catch(void);
