/* One task, over all its attempts: joins its role to an agent for each, and orders its end. */
#pragma once

#include <sys/types.h>

#include "job/config.h"
#include "job/scratch.h"
#include "link/message.h"

/* All of these outlive the task. */
struct jr_task_setup {
    struct jr_job_config *config;
    const struct jr_scratch *scratch;
    const char *host;
    pid_t foreground_group;
};

struct jr_task_hooks {
    void *ctx;
    void (*answer)(void *ctx, uint64_t id, struct jr_span answer);
    /* With output unread, freeing the task would wait for a reader that may never read again. */
    void (*over)(void *ctx, int status, bool has_unread_output);
};

struct jr_task;

struct jr_task *jr_task_new(struct jr_task_setup setup, struct jr_task_hooks hooks);
void jr_task_free(struct jr_task *task);

/* SIGCHLD too. */
void jr_task_signalled(struct jr_task *task, int signo, bool from_terminal);
/* Whoever waited for this task is gone. */
void jr_task_abandon(struct jr_task *task, const char *why);
/* The jaxrun that started the tasks has seen one of them end, and will not start it again. */
void jr_task_hear_of_an_end(struct jr_task *task, int ended, int status);
/* Leads to one `answer`, unless the task ends or loses its lead first. */
void jr_task_query(struct jr_task *task, uint64_t id, enum jr_query query);
