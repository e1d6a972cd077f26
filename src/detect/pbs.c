/* A job script of PBS or Torque. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "PBS_NODEFILE");
}

static void read_shell(struct jr_survey *survey)
{
    jr_survey_read_node_file(survey, "PBS_NODEFILE");
    jr_survey_read_job_id(survey, "PBS_JOBID");
    jr_survey_in_job_shell(survey, JR_FAN_OUT_PBS);
}

const struct jr_detector jr_detect_pbs = {"pbs", "PBS", evidence, read_shell};
