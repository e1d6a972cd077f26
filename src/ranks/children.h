/* Finding and ending what a subreaper has inherited.
 *
 * Only direct children are ever signalled: their pids cannot be reused before we reap them. When
 * one dies its children become ours, so repeating this reaches every descendant. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* How long killed processes get to disappear. One that is stuck in a driver never does. */
#define JR_KILL_PATIENCE_MS 30000

struct jr_pids {
    pid_t *items;
    size_t count;
};

/* The caller frees `items`. */
struct jr_pids jr_children(void);

/* Sends SIGKILL to each child that is not in `spared`, and returns how many there are to reap. */
size_t jr_kill_children(struct jr_pids spared);

/* Whether the kernel is tearing the process down. That begins before its sockets close, and so
 * before its peers can notice, while waitpid() tells of it only afterwards. */
bool jr_process_is_dying(pid_t pid);
bool jr_process_is_stopped(pid_t pid);
