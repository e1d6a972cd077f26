#include "cli/options.h"
#include "coord/service.h"
#include "detect/placement.h"
#include "devices/cpu.h"
#include "devices/slice.h"
#include "job/config.h"

/* `env` explains any command line that would run. */
#define RUN (JR_COMMAND_RUN | JR_COMMAND_ENV)
#define JOB (RUN | JR_COMMAND_CHECK)
#define SERVE JR_COMMAND_SERVE
#define AS(kind, field) .type = JR_OPTION_##kind, .offset = offsetof(struct jr_options, field)

/* Rows of one group stand together. */
const struct jr_option jr_option_table[] = {
    {JR_COMMAND_ENV, "Form", 0, "json", NULL, "for programs", AS(SWITCH, json)},
    {JR_COMMAND_ENV, "Form", 0, "shell", NULL, "one rank's device settings, for eval",
     AS(SWITCH, shell)},

    {JOB, "Size", 'n', NULL, "N", "ranks in the job (one for each task)", AS(COUNT, ranks), 1,
     JR_MAX_RANKS},
    {JOB, "Size", 0, "nproc-per-node", "K|gpu|tpu", "ranks for each task, or one for each device",
     AS(COUNT_OR_WORD, ranks_per_task), 1, JR_MAX_RANKS_PER_TASK},

    {JOB, "Hosts", 0, "hosts", "A,B", "start one task on each, over ssh", AS(TEXT, hosts)},
    {JOB, "Hosts", 0, "hostfile", "FILE", "the same, from a file", AS(TEXT, hostfile)},
    {JOB, "Hosts", 0, "working-dir", "DIR", "copy this folder there, and run in it",
     AS(TEXT, working_dir)},
    {JOB, "Hosts", 0, "setup", "CMD", "run this in each task's shell first", AS(TEXT, setup)},
    {JOB, "Hosts", 'N', "nnodes", "N", "tasks in the job (detected)", AS(COUNT, tasks), 1,
     JR_MAX_TASKS},
    {JOB, "Hosts", 0, "node-rank", "I", "this task's index (detected)", AS(COUNT, task), 0,
     JR_MAX_TASKS - 1},
    {JOB, "Hosts", 0, "coordinator", "HOST[:PORT]", "where the lead is (detected)",
     AS(TEXT, coordinator)},
    {JOB, "Hosts", 0, "job-id", "ID", "a name that all tasks share (detected)", AS(TEXT, job_id)},
    {JOB, "Hosts", 0, "token-file", "FILE", "the job's secret (~/.config/jaxrun/token)",
     AS(TEXT, token_file)},
    {JOB, "Hosts", 0, "join-timeout", "T", "how long to wait for all tasks (15m)",
     AS(DURATION, join_timeout_ms), 1},
    {JOB, "Hosts", 0, "heartbeat-timeout", "T", "how long a task may be silent (30s)",
     AS(DURATION, heartbeat_timeout_ms), 1},

    {RUN, "Program", 'm', NULL, "MODULE", "run a module, as python -m does", AS(TEXT, module)},
    {JOB, "Program", 0, "python", "PATH", "the interpreter (beside jaxrun, else python3)",
     AS(TEXT, python)},
    {JOB, "Program", 0, "env", "NAME[=VALUE]", "set or pass on a variable; may be repeated",
     AS(TEXTS, env)},
    {JOB, "Program", 0, "wrap", "CMD", "run each rank under a profiler or the like",
     AS(TEXT, wrap)},

    {JOB, "Devices", 0, "platform", "auto|cpu|gpu|tpu", "auto takes what the host has",
     AS(CHOICE, platform)},
    {JOB, "Devices", 0, "devices-per-proc", "D", "devices for each rank (an even share; 1 on CPU)",
     AS(COUNT, devices_per_proc), 1, JR_MAX_CPU_DEVICES},
    {JOB, "Devices", 0, "visible-devices", "LIST", "use only these of the host's devices",
     AS(TEXT, visible_devices)},
    {JOB, "Devices", 0, "independent", NULL, "each rank is a one-process JAX job",
     AS(SWITCH, independent)},
    {JOB, "Devices", 0, "slot", "I", "run only this one of the independent ranks", AS(COUNT, slot),
     0, JR_MAX_RANKS_PER_TASK - 1},
    {JOB, "Devices", 0, "no-pin", NULL, "do not tie ranks to cores", AS(SWITCH, no_pin)},
    {JOB, "Devices", 0, "tpu-env", "auto|legacy", "legacy writes libtpu's variables of 2021",
     AS(CHOICE, tpu_env)},
    {JOB, "Devices", 0, "num-slices", "S", "TPU slices in the job (detected)",
     AS(COUNT, num_slices), 1, JR_MAX_SLICES},
    {JOB, "Devices", 0, "slice-id", "I", "this host's slice (detected)", AS(COUNT, slice_id), 0,
     JR_MAX_SLICES - 1},
    {JOB, "Devices", 0, "megascale-port", "P", "the port between slices (8080)",
     AS(COUNT, megascale_port), 1, UINT16_MAX},

    {JOB, "JAX", 0, "service", "auto|native|stock", "whose coordination service",
     AS(CHOICE, service)},
    {RUN, "JAX", 0, "init", "auto|explicit|off",
     "join on first use, only on initialize(), or never", AS(CHOICE, init)},
    {JOB, "JAX", 0, "prng", "NAME", "the default random generator, such as rbg", AS(TEXT, prng)},
    {JOB, "JAX", 0, "custom-prng", NULL, "PRNGKey() gives typed keys", AS(SWITCH, custom_prng)},
    {JOB, "JAX", 0, "matmul-precision", "NAME", "such as highest or bfloat16",
     AS(TEXT, matmul_precision)},
    {JOB, "JAX", 0, "allocator", "NAME", "for GPU memory, such as cuda_async", AS(TEXT, allocator)},

    {JOB, "Stopping", 0, "grace", "T", "from a stop signal to SIGKILL (30s)",
     AS(DURATION, grace_ms)},
    {JOB, "Stopping", 0, "failure-grace", "T", "from SIGTERM to SIGKILL after a failure (0)",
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

    {JOB, "Output", 0, "log-dir", "DIR", "keep rank logs, events.jsonl and report.json",
     AS(TEXT, log_dir)},
    {RUN, "Output", 0, "tag", "auto|always|never", "put [RANK] before lines (with several ranks)",
     AS(CHOICE, tag)},
    {RUN, "Output", 0, "show-ranks", "LIST", "show only these ranks, such as 0,4-7",
     AS(TEXT, show_ranks)},
    {RUN, "Output", 0, "interactive", "RANK", "this local rank gets the terminal, for pdb",
     AS(COUNT, interactive), 0, JR_MAX_RANKS_PER_TASK - 1},
    {JOB | SERVE, "Output", 0, "log-level", "error|warn|info|debug", "jaxrun's own messages (warn)",
     AS(CHOICE, log_level)},

    {JOB | SERVE, "Other", 'h', "help", NULL, "show this help", AS(SWITCH, help)},
    {JOB | SERVE, "Other", 0, "version", NULL, "show the version", AS(SWITCH, version)},
};

const size_t jr_option_count = JR_COUNT(jr_option_table);
