/* A SageMaker training job. Its list of hosts is sorted as text, and need not start at algo-1. */
#include <string.h>
#include <unistd.h>

#include "detect/detectors.h"
#include "detect/json_hosts.h"

/* All that an image without the training toolkit has. */
#define RESOURCE_FILE "/opt/ml/input/config/resourceconfig.json"

static const char *evidence(const struct jr_survey *survey)
{
    const char *variable = jr_survey_either(survey, "SM_HOSTS", "SM_CURRENT_HOST");
    if (jr_survey_has(survey, variable))
        return variable;
    JR_AUTO_FREE char *path = jr_format("%s" RESOURCE_FILE, survey->root);
    return access(path, F_OK) == 0 ? RESOURCE_FILE : NULL;
}

static void find_this_host(struct jr_survey *survey, const char *host, const char *origin)
{
    if (survey->problems.len > 0)
        return;
    survey->task = (struct jr_number){jr_hosts_find(&survey->hosts, host), jr_origin("%s", origin)};
    if (survey->task.value < 0)
        jr_survey_problem(survey, "%s ('%.120s') is not among the hosts of %s", origin, host,
                          survey->hosts_origin.text);
    jr_survey_one_task_per_host(survey);
}

static void read_variables(struct jr_survey *survey)
{
    const char *host = jr_survey_need(survey, "SM_CURRENT_HOST");
    json_auto_t *hosts = jr_survey_read_json(survey, "SM_HOSTS");
    if (hosts != NULL)
        jr_survey_add_json_hosts(survey, hosts, "SM_HOSTS");
    find_this_host(survey, host, "SM_CURRENT_HOST");
}

static void read_resource_file(struct jr_survey *survey)
{
    JR_AUTO_FREE char *path = jr_format("%s" RESOURCE_FILE, survey->root);
    json_error_t error;
    json_auto_t *config = json_load_file(path, 0, &error);
    const char *host = json_string_value(json_object_get(config, "current_host"));
    if (host == NULL) {
        jr_survey_problem(survey, RESOURCE_FILE ": %s",
                          config == NULL ? error.text : "it has no current_host");
        return;
    }
    jr_survey_add_json_hosts(survey, json_object_get(config, "hosts"), RESOURCE_FILE);
    find_this_host(survey, host, "current_host in " RESOURCE_FILE);
}

static void read_job(struct jr_survey *survey)
{
    if (strcmp(survey->evidence, RESOURCE_FILE) == 0)
        read_resource_file(survey);
    else
        read_variables(survey);
    jr_survey_read_job_id(survey, "TRAINING_JOB_NAME");
}

const struct jr_detector jr_detect_sagemaker = {"sagemaker", "SageMaker", evidence, read_job};
