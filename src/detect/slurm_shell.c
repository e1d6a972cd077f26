/* A shell in a Slurm job: a batch script, salloc, srun --pty, or an ssh login. */
#include "detect/detectors.h"

static const char *job_list_name(const struct jr_survey *survey)
{
    return jr_survey_either(survey, "SLURM_JOB_NODELIST", "SLURM_NODELIST");
}

/* An ssh login into a job has no list, and is a single task like any other shell. */
static const char *evidence(const struct jr_survey *survey)
{
    if (jr_survey_has(survey, "SLURM_HET_SIZE") &&
        jr_survey_has(survey, "SLURM_JOB_NODELIST_HET_GROUP_0"))
        return "SLURM_HET_SIZE";
    return jr_survey_has(survey, job_list_name(survey));
}

static void read_shell(struct jr_survey *survey)
{
    struct jr_number components = jr_survey_count(survey, "SLURM_HET_SIZE");
    if (jr_slurm_is_pty_shell(survey)) {
        /* Its step may have only some of the job's hosts. */
        jr_survey_read_hostlist(survey, "SLURM_STEP_NODELIST");
    } else if (components.value > 0) {
        for (int i = 0; i < components.value && survey->problems.len == 0; i++)
            jr_survey_read_hostlist(survey, jr_origin("SLURM_JOB_NODELIST_HET_GROUP_%d", i).text);
        survey->hosts_origin = jr_origin("SLURM_JOB_NODELIST_HET_GROUP_*");
    } else {
        jr_survey_read_hostlist(survey, job_list_name(survey));
        jr_survey_check_equal(survey, jr_survey_count(survey, "SLURM_JOB_NUM_NODES"),
                              jr_survey_host_count(survey));
    }
    jr_survey_read_job_id(survey, jr_survey_either(survey, "SLURM_JOB_ID", "SLURM_JOBID"));
    jr_survey_in_job_shell(survey, JR_FAN_OUT_SLURM);
    /* salloc's shell stays on the login host. */
    survey->shell_is_outside =
        !jr_survey_has(survey, jr_survey_either(survey, "SLURMD_NODENAME", "SLURM_PROCID"));
}

const struct jr_detector jr_detect_slurm_shell = {"slurm", "Slurm", evidence, read_shell};
