/* NODE_RANK and NNODES, as MaxText's scripts and many others set them. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    bool has_peers = jr_survey_has(survey, "NNODES") ||
                     jr_survey_has(survey, "JAX_COORDINATOR_IP") || survey->given->tasks.value > 1;
    return has_peers ? jr_survey_has(survey, "NODE_RANK") : NULL;
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){"NODE_RANK", "NNODES"});
    jr_survey_read_coordinator_host(survey, "MASTER_ADDR");
}

const struct jr_detector jr_detect_node_rank = {"variables", "plain variables", evidence, read_task,
                                                .count_is_advisory = true};
