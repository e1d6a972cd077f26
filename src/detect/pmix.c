/* Any other launcher that speaks PMIx, such as prterun. Only its server knows the size. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "PMIX_RANK");
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(
        survey, (struct jr_task_variables){.task = "PMIX_RANK", .job_id = "PMIX_NAMESPACE"});
    if (jr_survey_offers_pmix(survey))
        survey->exchange = JR_EXCHANGE_PMIX;
    survey->exchange_tells_size = true;
}

const struct jr_detector jr_detect_pmix = {"pmix", "PMIx", evidence, read_task};
