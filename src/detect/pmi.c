/* Any other launcher that speaks PMI-1. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    if (jr_survey_has(survey, "PMI_RANK"))
        return "PMI_RANK";
    return jr_survey_has(survey, "PMI_PORT") ? jr_survey_has(survey, "PMI_ID") : NULL;
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = survey->evidence,
                                    .tasks = "PMI_SIZE",
                                    .local_task = "PMI_LOCAL_RANK",
                                    .local_tasks = "PMI_LOCAL_SIZE",
                                });
    jr_survey_find_exchange(survey);
    survey->exchange_tells_size =
        survey->exchange == JR_EXCHANGE_PMIX || !jr_survey_has(survey, "PMI_FD");
}

const struct jr_detector jr_detect_pmi = {"pmi", "PMI", evidence, read_task};
