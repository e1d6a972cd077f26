/* The variables that GKE gives a pod on a TPU slice. */
#include <string.h>

#include "base/text.h"
#include "detect/detectors.h"

/* The variable that lists this slice's workers, or NULL. Some images set the first to "local". */
static const char *list_name(const struct jr_survey *survey)
{
    const char *addresses = jr_survey_get(survey, "TPU_PROCESS_ADDRESSES");
    if (addresses != NULL && strcmp(addresses, "local") != 0 &&
        jr_survey_has(survey, "TPU_WORKER_ID"))
        return "TPU_PROCESS_ADDRESSES";
    return jr_survey_has(survey, "TPU_WORKER_HOSTNAMES");
}

static bool differs(const struct jr_survey *survey, const char *name, const char *usual)
{
    const char *value = jr_survey_get(survey, name);
    return value != NULL && strcmp(value, usual) != 0;
}

/* A slice of one host says nothing about the job, which may span several. Nor does the warning
 * that libtpu writes into the list when it finds no metadata. */
static const char *evidence(const struct jr_survey *survey)
{
    const char *name = list_name(survey), *list = jr_survey_get(survey, name);
    if (list == NULL)
        return NULL;
    bool has_peers = (strchr(list, ',') != NULL && !jr_starts_with(list, "WARNING")) ||
                     differs(survey, "TPU_WORKER_ID", "0") ||
                     differs(survey, "MEGASCALE_NUM_SLICES", "1");
    return has_peers ? name : NULL;
}

static void read_multislice(struct jr_survey *survey, struct jr_number slices)
{
    struct jr_number slice = jr_survey_need_index(survey, "MEGASCALE_SLICE_ID");
    struct jr_number workers = jr_survey_host_count(survey);
    int64_t tasks = (int64_t)slices.value * workers.value;
    struct jr_origin origin = jr_origin("MEGASCALE_NUM_SLICES * %s", workers.origin.text);
    if (tasks > JR_MAX_TASKS)
        jr_survey_problem(survey, "%s is past the limit of %d tasks", origin.text, JR_MAX_TASKS);
    if (!jr_survey_check_below(survey, slice, slices) || survey->problems.len > 0)
        return;
    survey->tasks = (struct jr_number){(int)tasks, origin};
    jr_survey_number_by_group(survey, slice, workers, survey->task);
    jr_survey_read_coordinator_host(survey, "MEGASCALE_COORDINATOR_ADDRESS");
    survey->address_advice = "set MEGASCALE_COORDINATOR_ADDRESS, or give --coordinator, to the "
                             "first host of slice 0";
    jr_hosts_free(&survey->hosts); /* they are only this slice's */
}

static void read_worker(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){.task = "TPU_WORKER_ID"});
    jr_survey_read_hosts(survey, survey->evidence);
    struct jr_number slices = jr_survey_count(survey, "MEGASCALE_NUM_SLICES");
    if (slices.value > 1)
        read_multislice(survey, slices);
    else
        jr_survey_one_task_per_host(survey);
}

const struct jr_detector jr_detect_gke_tpu = {"gke-tpu", "TPU slice", evidence, read_worker};
