#include "cli/commands/runner.h"

#include "base/cpu.h"
#include "cli/shared/options.h"
#include "cli/shared/output.h"
#include "measure/runner/runner.h"
#include "rpc/agent.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

typedef struct {
    char *cpus, *name, *idle_exit;
} RunnerOptions;

static void runner_options_clear(RunnerOptions *own) {
    g_free(own->cpus);
    g_free(own->name);
    g_free(own->idle_exit);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RunnerOptions, runner_options_clear)

static void log_line(const char *line) {
    output_log("%s", line);
}

static bool add_range(const char *text, cpu_set_t *cpus) {
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    guint64 first = 0, last = 0;
    if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, CPU_SETSIZE - 1, &first, NULL) ||
        !g_ascii_string_to_unsigned(ends[1] ? ends[1] : ends[0], 10, first, CPU_SETSIZE - 1, &last, NULL))
        return false;
    for (guint64 cpu = first; cpu <= last; cpu++)
        CPU_SET(cpu, cpus);
    return true;
}

static tn_status parse_cpus(const char *text, cpu_set_t *cpus, Error *err) {
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);
    bool is_sound = *ranges != NULL;
    CPU_ZERO(cpus);
    for (char **range = ranges; is_sound && *range; range++)
        is_sound = add_range(g_strstrip(*range), cpus);
    if (is_sound)
        return TN_OK;
    error_format(err, "--cpus takes numbers from 0 to %d and ranges of them, not \"%s\"", CPU_SETSIZE - 1,
                 text);
    error_format_hint(err, "--cpus 0-3,6");
    return TN_USAGE;
}

/* The kernel decides, since isolated processors are outside the affinity that a process starts with. It drops
 * those that it does not grant without a word. */
static tn_status use_cpus(const char *text, Error *err) {
    cpu_set_t wanted, granted;
    TRY(parse_cpus(text, &wanted, err));
    if (sched_setaffinity(0, sizeof wanted, &wanted) != 0 ||
        sched_getaffinity(0, sizeof granted, &granted) != 0)
        CPU_ZERO(&granted);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &wanted) && !CPU_ISSET(cpu, &granted)) {
            error_format(err, "--cpus %s: this process may not use CPU %d", text, cpu);
            error_format_hint(err,
                              "CPUs that lscpu lists as on-line, and that its container or allocation has");
            return TN_USAGE;
        }
    return TN_OK;
}

/* Whatever the user calls an emulated machine, its name keeps the mark, and so do its records. */
static tn_status rename_machine(MachineInfo *machine, const char *name, const char *device, Error *err) {
    enum { MAX_BYTES = 100 };
    const char *given[] = {name, device}, *options[] = {"name", "device"};
    for (size_t g = 0; g < G_N_ELEMENTS(given); g++)
        if (given[g] && (!*given[g] || strlen(given[g]) > MAX_BYTES || !g_utf8_validate(given[g], -1, NULL)))
            return error_usage(err, "--%s takes 1 to %d bytes of UTF-8 text", options[g], MAX_BYTES);
    if (name)
        g_snprintf(machine->name, sizeof machine->name, "%s%s", name,
                   machine->is_emulated ? MACHINE_EMULATED_SUFFIX : "");
    if (device)
        g_strlcpy(machine->device, device, sizeof machine->device);
    return TN_OK;
}

/* Workers inherit the blocked signals. So when a service manager signals every process, no candidate is
 * blamed for its worker's end. */
static tn_status run_until_signal(AgentOptions *agent, Error *err) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    agent->daemon.cancel_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    if (agent->daemon.cancel_fd < 0)
        return error_set(err, "cannot watch for signals: %s", g_strerror(errno));
    tn_status status = agent_run(agent, err);
    struct signalfd_siginfo caught;
    bool is_interrupted =
        read(agent->daemon.cancel_fd, &caught, sizeof caught) > 0 && caught.ssi_signo == SIGINT;
    close(agent->daemon.cancel_fd);
    if (!is_interrupted)
        return status;
    error_format(err, "interrupted");
    return TN_INTERRUPTED;
}

tn_status command_runner(int argc, char **argv, Error *err) {
    g_autoptr(Forker) forker = NULL;
    if (cpu_is_emulated())
        TRY(forker_new(runner_serve, &forker, err));
    g_auto(RunnerOptions) own = {0};
    const GOptionEntry entries[] = {
        {"cpus", 0, 0, G_OPTION_ARG_FILENAME, &own.cpus, "Measure on these CPUs only, such as 0-3,6", "LIST"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &own.name, "What status and records call it (the host's name)",
         "NAME"},
        {"idle-exit", 0, 0, G_OPTION_ARG_FILENAME, &own.idle_exit, "Exit after so long without trials",
         "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    CommandLine command = {"tuned-runner --server URL",
                           "Measures candidates on this machine for a daemon, until it is stopped.\n\n"
                           "Other commands, each with its own --help:\n"
                           "  tuned-runner run      run a library that apply-best wrote\n"
                           "  tuned-runner bench    time one",
                           OPTIONS_CLIENT | OPTIONS_DEVICE, entries,
                           "tuned-runner --server http://127.0.0.1:9190 --cpus 2-3\n"
                           "tuned-runner bench model.so"};
    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count > 0 || !options.server) {
        if (options.operand_count > 0)
            error_format(err, "unknown command \"%s\"", options.operands[0]);
        else
            error_format(err, "expected --server or a command");
        error_format_hint(err, "tuned-runner --server URL, or tuned-runner run|bench LIB");
        return TN_USAGE;
    }
    AgentOptions agent = {.daemon = {options.server, options.token, options.ca_file, -1},
                          .worker_program = "/proc/self/exe",
                          .forker = forker,
                          .log = log_line};
    TRY(options_time("idle-exit", own.idle_exit, &agent.idle_exit_seconds, err));
    if (own.cpus)
        TRY(use_cpus(own.cpus, err));
    agent.machine = machine_describe();
    TRY(rename_machine(&agent.machine, own.name, options.device, err));
    output_survive_failed_writes();
    return run_until_signal(&agent, err);
}
