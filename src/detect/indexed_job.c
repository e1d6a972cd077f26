/* A pod of a Kubernetes Indexed Job. Nothing in the pod says how many there are. */
#include "detect/detectors.h"
#include "detect/pod.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "JOB_COMPLETION_INDEX");
}

static void read_pod(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){.task = "JOB_COMPLETION_INDEX"});
    struct jr_pod_name pod;
    int task = survey->given->task.value >= 0 ? survey->given->task.value : survey->task.value;
    if (jr_pod_name_read(survey, &pod) && pod.ordinal == task)
        jr_pod_list_peers(survey, &pod, 0);
    survey->address_advice = "set the pod's subdomain to the name of a headless Service; with "
                             "hostNetwork, also give --coordinator JOB-0.SUBDOMAIN";
}

const struct jr_detector jr_detect_indexed_job = {"kubernetes", "Indexed Job", evidence, read_pod};
