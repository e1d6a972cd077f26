/* One rank's command line and environment. */
#pragma once

#include "job/config.h"
#include "job/scratch.h"

struct jr_rank_plan {
    struct jr_strings argv, env;
};

void jr_rank_plan_make(struct jr_rank_plan *plan, const struct jr_job_config *config,
                       const struct jr_scratch *scratch, char *const *inherited_env, int attempt,
                       int local_rank);
void jr_rank_plan_free(struct jr_rank_plan *plan);
