/* A task of `flux run`. A `flux batch` script has none of these variables. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "FLUX_TASK_RANK");
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = "FLUX_TASK_RANK",
                                    .tasks = "FLUX_JOB_SIZE",
                                    .local_task = "FLUX_TASK_LOCAL_ID",
                                    .job_id = "FLUX_JOB_ID",
                                });
    jr_survey_find_exchange(survey);
}

const struct jr_detector jr_detect_flux = {"flux", "Flux", evidence, read_task};
