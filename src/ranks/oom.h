/* Tells whether a SIGKILL came from the kernel for want of memory, by its count of such kills. */
#pragma once

#include "base/util.h"

struct jr_oom;

/* Notes the counts now. `root` stands in for /, and is "" outside tests. */
struct jr_oom *jr_oom_new(const char *root);
void jr_oom_free(struct jr_oom *oom); /* accepts NULL */

/* If the kernel has killed for memory since the last call, says so in words that can follow
 * "killed by SIGKILL: ". Otherwise NULL. The caller frees it. */
char *jr_oom_explain(struct jr_oom *oom);
