/* The child process that talks to PMIx. The library starts threads, edits the environment and has
 * calls that never time out; in a process of its own, none of that reaches jaxrun.
 *
 * A message is a letter and a text that ends in NUL. The helper speaks first, with the facts, and
 * then answers each request. Any of its messages may be a failure instead. */
#pragma once

#include "base/strlist.h"
#include "exchange/wire.h"

enum jr_pmix_message {
    JR_PMIX_PUBLISH = 'p', /* the text */
    JR_PMIX_RECEIVE = 'r',
    JR_PMIX_LEAVE = 'l',
    JR_PMIX_DONE = 'd',   /* the text received; at first "TASK TASKS LOCAL_TASK LOCAL_TASKS JOB" */
    JR_PMIX_FAILED = 'f', /* "STATUS\nHINT\nMESSAGE" */
};

JR_CHECKED int jr_pmix_send(struct jr_wire *wire, enum jr_pmix_message kind, const char *text,
                            struct jr_error *err);

/* Serves `fd` until told to leave. */
_Noreturn void jr_pmix_helper_run(const struct jr_strings *env, int fd);
