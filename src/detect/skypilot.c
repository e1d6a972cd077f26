/* A task of SkyPilot. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "SKYPILOT_NODE_RANK");
}

static void read_node(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = "SKYPILOT_NODE_RANK",
                                    .tasks = "SKYPILOT_NUM_NODES",
                                    .job_id = "SKYPILOT_TASK_ID",
                                });
    jr_survey_read_hosts(survey, "SKYPILOT_NODE_IPS");
    jr_survey_one_task_per_host(survey);
}

const struct jr_detector jr_detect_skypilot = {"skypilot", "SkyPilot", evidence, read_node};
