/* Azure ML's PyTorch distribution. Its MPI distribution is plain Open MPI. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "RANK") ? jr_survey_has(survey, "AZUREML_RUN_ID") : NULL;
}

static void read_task(struct jr_survey *survey)
{
    jr_read_torch_variables(survey);
    jr_survey_read_job_id(survey, "AZUREML_RUN_ID");
}

const struct jr_detector jr_detect_azureml = {"azureml", "Azure ML", evidence, read_task};
