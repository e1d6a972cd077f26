/* torchrun, and the scripts that set its variables by hand. */
#include <string.h>

#include "detect/detectors.h"

/* MASTER_PORT is left alone: torchrun's own store may listen there. */
void jr_read_torch_variables(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = "RANK",
                                    .tasks = "WORLD_SIZE",
                                    .local_task = "LOCAL_RANK",
                                    .local_tasks = "LOCAL_WORLD_SIZE",
                                });
    jr_survey_read_coordinator_host(survey, "MASTER_ADDR");
    survey->address_advice = "set MASTER_ADDR, or give --coordinator, to the host of task 0";
}

static const char *torchrun_evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "RANK") ? jr_survey_has(survey, "TORCHELASTIC_RUN_ID") : NULL;
}

static void read_torchrun(struct jr_survey *survey)
{
    jr_read_torch_variables(survey);
    /* Every job without --rdzv-id has this one. */
    if (strcmp(jr_survey_get(survey, "TORCHELASTIC_RUN_ID"), "none") != 0)
        jr_survey_read_job_id(survey, "TORCHELASTIC_RUN_ID");
}

/* Scripts often export WORLD_SIZE alone, and RANK alone could mean anything. */
static const char *rank_evidence(const struct jr_survey *survey)
{
    bool has_peers = jr_survey_has(survey, "WORLD_SIZE") || jr_survey_has(survey, "MASTER_ADDR");
    return has_peers ? jr_survey_has(survey, "RANK") : NULL;
}

const struct jr_detector jr_detect_torchrun = {"torchrun", "torchrun", torchrun_evidence,
                                               read_torchrun};
const struct jr_detector jr_detect_rank = {"variables", "torchrun's variables", rank_evidence,
                                           jr_read_torch_variables, .count_is_advisory = true};
