#include "cli/options.h"
#include "coord/service.h"
#include "devices/cpu.h"
#include "job/config.h"

#define RUN JR_COMMAND_RUN
#define SERVE JR_COMMAND_SERVE
#define AS(kind, field) .type = JR_OPTION_##kind, .offset = offsetof(struct jr_options, field)

/* Rows of one group stand together. */
const struct jr_option jr_option_table[] = {
    {RUN, "Size", 'n', NULL, "N", "ranks in the job (1)", AS(COUNT, ranks), 1, JR_MAX_RANKS},
    {RUN, "Size", 0, "nproc-per-node", "K", "ranks on this host", AS(COUNT, ranks_per_task), 1,
     JR_MAX_RANKS_PER_TASK},
    {RUN, "Size", 0, "job-id", "ID", "the job's name, in JAXRUN_JOB_ID (random)", AS(TEXT, job_id)},

    {RUN, "Program", 'm', NULL, "MODULE", "run a module, as python -m does", AS(TEXT, module)},
    {RUN, "Program", 0, "python", "PATH", "the interpreter (beside jaxrun, else python3)",
     AS(TEXT, python)},
    {RUN, "Program", 0, "env", "NAME[=VALUE]", "set or pass on a variable; may be repeated",
     AS(TEXTS, env)},
    {RUN, "Program", 0, "wrap", "CMD", "run each rank under a profiler or the like",
     AS(TEXT, wrap)},

    {RUN, "JAX", 0, "service", "auto|native|stock", "whose coordination service",
     AS(CHOICE, service)},
    {RUN, "JAX", 0, "init", "auto|explicit|off",
     "join on first use, only on initialize(), or never", AS(CHOICE, init)},
    {RUN, "JAX", 0, "platform", "auto|cpu", "auto leaves the choice to JAX", AS(CHOICE, platform)},
    {RUN, "JAX", 0, "devices-per-proc", "D", "CPU devices for each rank (1)",
     AS(COUNT, devices_per_proc), 1, JR_MAX_CPU_DEVICES},

    {RUN, "Stopping", 0, "grace", "T", "from a stop signal to SIGKILL (30s)",
     AS(DURATION, grace_ms)},
    {RUN, "Stopping", 0, "failure-grace", "T", "from SIGTERM to SIGKILL after a failure (0)",
     AS(DURATION, failure_grace_ms)},

    {SERVE, "Service", 0, "listen", "HOST:PORT", "where to listen; port 0 takes a free one",
     AS(TEXT, listen)},
    {SERVE, "Service", 'n', NULL, "N", "ranks in the job", AS(COUNT, ranks), 1, JR_MAX_RANKS},
    {SERVE, "Service", 0, "join-timeout", "T", "from the first rank's joining to the last's (5m)",
     AS(DURATION, join_timeout_ms), 1},
    {SERVE, "Service", 0, "heartbeat-timeout", "T", "how long a rank may be silent (100s)",
     AS(DURATION, heartbeat_timeout_ms), 1},
    {SERVE, "Service", 0, "shutdown-timeout", "T", "from the first shutdown to the last (5m)",
     AS(DURATION, shutdown_timeout_ms), 1},
    {SERVE, "Service", 0, "recoverable", NULL, "a rank's death does not fail the job",
     AS(SWITCH, recoverable)},

    {RUN, "Output", 0, "log-dir", "DIR", "keep rank logs, events.jsonl and report.json",
     AS(TEXT, log_dir)},
    {RUN, "Output", 0, "tag", "auto|always|never", "put [RANK] before lines (with several ranks)",
     AS(CHOICE, tag)},
    {RUN, "Output", 0, "show-ranks", "LIST", "show only these ranks, such as 0,4-7",
     AS(TEXT, show_ranks)},
    {RUN, "Output", 0, "interactive", "RANK", "this rank gets the terminal, for pdb",
     AS(COUNT, interactive), 0, JR_MAX_RANKS_PER_TASK - 1},
    {RUN | SERVE, "Output", 0, "log-level", "error|warn|info|debug", "jaxrun's own messages (warn)",
     AS(CHOICE, log_level)},

    {RUN | SERVE, "Other", 'h', "help", NULL, "show this help", AS(SWITCH, help)},
    {RUN | SERVE, "Other", 0, "version", NULL, "show the version", AS(SWITCH, version)},
};

const size_t jr_option_count = JR_COUNT(jr_option_table);
