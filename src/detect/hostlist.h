/* Slurm's notation for many hosts: "gpu[01-04,07],login". */
#pragma once

#include "detect/hosts.h"

/* Appends the hosts of `text`, keeping order and repeats. An item that would take the list past
 * JR_MAX_HOSTS is refused before it is expanded. */
JR_CHECKED int jr_hostlist_expand(struct jr_span text, struct jr_hosts *hosts,
                                  struct jr_error *err);

/* Appends the names in that notation, and in their order, for a message. After 16 runs of
 * consecutive numbers it only counts: "... and 40 more". */
void jr_hostlist_describe(struct jr_buf *out, const char *const *names, size_t count);
