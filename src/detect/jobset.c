/* A pod of a JobSet. It sets no variables itself: these are the names that xpk gives them. */
#include "detect/detectors.h"
#include "detect/pod.h"

static const char *evidence(const struct jr_survey *survey)
{
    if (!jr_survey_has(survey, jr_survey_either(survey, "JOB_COMPLETION_INDEX", "NODE_RANK")))
        return NULL;
    return jr_survey_has(survey, jr_survey_either(survey, "JOBSET_NAME", "PROCESSES_IN_JOB"));
}

/* Returns whether task 0 is in this pod's own replicated Job. */
static bool number_across_jobs(struct jr_survey *survey)
{
    /* The completion index restarts in each Job, and the Job's index in each replicated Job. */
    struct jr_number local = jr_survey_index(survey, "JOB_INDEX");
    struct jr_number global = jr_survey_index(survey, "JOB_GLOBAL_INDEX");
    struct jr_number job = global.value >= 0 ? global : local;
    jr_survey_read_task(survey, (struct jr_task_variables){"JOB_COMPLETION_INDEX", "NNODES"});
    if (job.value > 0 && !jr_survey_has(survey, "PROCESSES_IN_JOB"))
        jr_survey_problem(survey, "%s needs PROCESSES_IN_JOB, the number of pods in each Job",
                          jr_number_text(job).text);
    jr_survey_number_by_group(survey, job, jr_survey_count(survey, "PROCESSES_IN_JOB"),
                              survey->task);
    return global.value < 0 || global.value == local.value;
}

static void name_first_pod(struct jr_survey *survey)
{
    const char *set = jr_survey_get(survey, "JOBSET_NAME");
    const char *replicated_job = jr_survey_get(survey, "REPLICATED_JOB_NAME");
    if (set == NULL || replicated_job == NULL)
        return;
    struct jr_pod_name pod;
    bool has_subdomain = jr_pod_name_read(survey, &pod) && pod.subdomain[0] != '\0';
    JR_AUTO_FREE char *host =
        jr_format("%s-%s-0-0.%s", set, replicated_job, has_subdomain ? pod.subdomain : set);
    jr_survey_set_coordinator_host(survey, host, "JOBSET_NAME and REPLICATED_JOB_NAME");
}

static void read_pod(struct jr_survey *survey)
{
    bool first_pod_is_known = true;
    if (jr_survey_has(survey, "NODE_RANK"))
        jr_survey_read_task(survey, (struct jr_task_variables){"NODE_RANK", "NNODES"});
    else
        first_pod_is_known = number_across_jobs(survey);
    if (first_pod_is_known)
        name_first_pod(survey);
    jr_survey_read_job_id(survey, "JOBSET_NAME");
    survey->address_advice = "give --coordinator SET-REPLICATEDJOB-0-0.SET";
}

const struct jr_detector jr_detect_jobset = {"jobset", "JobSet", evidence, read_pod,
                                             .count_is_advisory = true};
