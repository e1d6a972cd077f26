/* A job script of Grid Engine, under a parallel environment. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "PE_HOSTFILE");
}

static void read_shell(struct jr_survey *survey)
{
    jr_survey_read_node_file(survey, "PE_HOSTFILE");
    jr_survey_read_job_id(survey, "JOB_ID");
    jr_survey_add_array_index(survey, "SGE_TASK_ID");
    jr_survey_in_job_shell(survey, JR_FAN_OUT_GRID_ENGINE);
}

const struct jr_detector jr_detect_grid_engine = {"sge", "Grid Engine", evidence, read_shell};
