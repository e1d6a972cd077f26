/* One task's run, from its first rank's start to its exit status. */
#pragma once

#include "job/config.h"

/* Returns in two processes, the guard and the agent. Each exits with what it gets. */
int jr_task_run(const struct jr_job_config *config);
