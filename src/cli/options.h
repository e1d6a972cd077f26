/* The command line: one table of options, which parsing and the help both read. */
#pragma once

#include "base/strlist.h"

enum jr_command { JR_COMMAND_RUN = 1, JR_COMMAND_SERVE = 2 };

/* As typed. A count or a duration that was not given is -1; a choice is its index, or 0. */
struct jr_options {
    int64_t ranks, ranks_per_task, devices_per_proc, interactive;
    int64_t grace_ms, failure_grace_ms;
    int64_t join_timeout_ms, heartbeat_timeout_ms, shutdown_timeout_ms;
    int service, init, platform, tag, log_level;
    const char *python, *module, *wrap, *job_id, *show_ranks, *log_dir, *listen;
    struct jr_strings env;
    bool recoverable, help, version;

    bool is_command; /* `--` came before the operands */
    char **operands; /* the rest of argv */
};

enum jr_option_type {
    JR_OPTION_SWITCH,
    JR_OPTION_TEXT,
    JR_OPTION_TEXTS, /* may be repeated */
    JR_OPTION_COUNT,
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

void jr_print_help(enum jr_command command);
