#include "cli/shared/interrupt.h"

#include "cli/shared/output.h"

#include <signal.h>

static atomic_bool interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

const atomic_bool *interrupt_catch(void) {
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* nohup's choice stands */
        sigaction(SIGHUP, &action, NULL);
    output_survive_failed_writes();
    return &interrupted;
}
