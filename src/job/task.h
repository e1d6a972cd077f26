/* One task's run, from joining the job to its exit status. */
#pragma once

#include "job/config.h"

/* Returns in two processes, the guard and the agent. Each exits with what it gets. */
int jr_task_run(struct jr_job_config *config);
