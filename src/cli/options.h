/* The command line: one table of options, which parsing and the help both read. */
#pragma once

#include "detect/placement.h"
#include "link/briefing.h"

enum jr_command {
    JR_COMMAND_RUN = 1,
    JR_COMMAND_SERVE = 2,
    JR_COMMAND_ENV = 4,
    JR_COMMAND_CHECK = 8,
    JR_COMMAND_SLURM = 16, /* submit slurm, and so on */
    JR_COMMAND_K8S = 32,
    JR_COMMAND_RAY = 64,
    JR_COMMAND_TPU = 128,
    JR_COMMAND_SUBMIT = 256, /* with no engine */
    JR_COMMAND_STATUS = 512,
    JR_COMMAND_STACKS = 1024,
};

#define JR_ENGINES (JR_COMMAND_SLURM | JR_COMMAND_K8S | JR_COMMAND_RAY | JR_COMMAND_TPU)
#define JR_DEFAULT_GRACE_MS 30000

/* The words that --nproc-per-node takes in place of a count. */
enum { JR_ONE_PER_GPU = -2, JR_ONE_PER_TPU = -3 };

/* As typed. A count or a duration that was not given is -1; a choice is its index, or 0. */
struct jr_options {
    enum jr_command command;
    int64_t ranks, ranks_per_task, tasks, task, interactive;
    int64_t devices_per_proc, slot, num_slices, slice_id, megascale_port;
    int64_t grace_ms, failure_grace_ms, max_restarts, max_backoff_ms, hang_timeout_ms;
    int64_t join_timeout_ms, heartbeat_timeout_ms, shutdown_timeout_ms;
    int service, init, platform, tpu_env, tag, log_level;
    const char *python, *module, *wrap, *job_id, *show_ranks, *log_dir, *listen;
    const char *hosts, *hostfile, *working_dir, *setup, *coordinator, *token_file;
    const char *visible_devices, *prng, *matmul_precision, *allocator, *progress_regex;
    struct jr_strings env;
    bool standby, independent, no_pin, custom_prng, json, shell, recoverable, help, version;

    const char *name, *partition, *account, *time, *image, *namespace, *tpu_type, *patch;
    const char *address, *zone, *project;
    int64_t gpus_per_node;
    struct jr_strings sbatch_args, slices, pip, tpus, gcloud_args;
    bool dry_run, detach;
    struct jr_strings for_tasks; /* of a submission: the job's options that no engine reads */

    bool is_command; /* `--` came before the operands */
    char **operands; /* the rest of argv */

    /* Not from parsing. */
    char **args;                        /* all of argv after the program */
    const struct jr_briefing *briefing; /* NULL unless another jaxrun started this task */
};

enum jr_option_type {
    JR_OPTION_SWITCH,
    JR_OPTION_TEXT,
    JR_OPTION_TEXTS, /* may be repeated */
    JR_OPTION_WORDS, /* likewise, and may be another program's options */
    JR_OPTION_COUNT,
    JR_OPTION_COUNT_OR_WORD, /* the words of `value` after its first count as -2, -3 and so on */
    JR_OPTION_DURATION,
    JR_OPTION_CHOICE, /* among the words of `value`, which | separates */
};

struct jr_option {
    int commands;
    const char *group;
    char letter;      /* or 0 */
    const char *name; /* or NULL */
    const char *value;
    const char *help;
    enum jr_option_type type;
    size_t offset;
    int64_t min, max;
};

extern const struct jr_option jr_option_table[];
extern const size_t jr_option_count;

/* `args` ends in NULL, and outlives the result. Free the result even after an error. */
JR_CHECKED int jr_options_parse(enum jr_command command, char **args, struct jr_options *options,
                                struct jr_error *err);
void jr_options_free(struct jr_options *options);

/* A count or a duration, if it was given. */
int64_t jr_or_default(int64_t given, int64_t otherwise);

/* What the briefing, or else the command line, says of the task's place. */
struct jr_placement_options jr_placement_options_of(const struct jr_options *options);

/* Sets, in `env`, each variable that --env passes on. */
void jr_add_passed_variables(const struct jr_options *options, struct jr_strings *env);

/* "serve", "submit ray" and the like; "" for a job. */
const char *jr_command_words(enum jr_command command);
void jr_print_help(enum jr_command command);
