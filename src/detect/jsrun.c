/* A task of LSF's jsrun. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "JSM_NAMESPACE_RANK");
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = "JSM_NAMESPACE_RANK",
                                    .tasks = "JSM_NAMESPACE_SIZE",
                                    .local_task = "JSM_NAMESPACE_LOCAL_RANK",
                                    .local_tasks = "JSM_NAMESPACE_LOCAL_SIZE",
                                    .job_id = "LSB_JOBID",
                                });
    jr_survey_find_exchange(survey);
}

const struct jr_detector jr_detect_jsrun = {"jsrun", "jsrun", evidence, read_task};
