/* A job, as the command line asked for it, checked. Strings are borrowed. */
#pragma once

#include "base/strlist.h"

#define JR_MAX_RANKS_PER_TASK 4096

/* The order of these is that of the options' values. */
enum jr_service_choice { JR_SERVICE_AUTO, JR_SERVICE_NATIVE, JR_SERVICE_STOCK };
enum jr_init_mode { JR_INIT_AUTO, JR_INIT_EXPLICIT, JR_INIT_OFF };
enum jr_platform { JR_PLATFORM_AUTO, JR_PLATFORM_CPU };
enum jr_tag_mode { JR_TAG_AUTO, JR_TAG_ALWAYS, JR_TAG_NEVER };

struct jr_job_config {
    const char *job_id;
    int size;                   /* ranks in the job */
    int task;                   /* this one */
    int first_rank, local_size; /* this task's ranks */

    struct jr_strings
        command;            /* the program and its arguments, with Python where that is implied */
    struct jr_strings wrap; /* words that go before it */
    struct jr_strings env;  /* NAME=VALUE */

    enum jr_service_choice service;
    enum jr_init_mode init;
    enum jr_platform platform;
    int devices_per_proc; /* 0: JAX's own choice */

    int64_t grace_ms, failure_grace_ms;

    const char *log_dir; /* may be NULL */
    enum jr_tag_mode tag;
    bool *shown;     /* by rank; NULL shows all */
    int interactive; /* a local rank, or -1 */
};

void jr_job_config_free(struct jr_job_config *config);
