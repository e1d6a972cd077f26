/* A multi-node parallel job of AWS Batch. */
#include <string.h>

#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(
        survey, jr_survey_either(survey, "AWS_BATCH_JOB_NODE_INDEX", "AWS_BATCH_JOB_NUM_NODES"));
}

static void read_node(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = "AWS_BATCH_JOB_NODE_INDEX",
                                    .tasks = "AWS_BATCH_JOB_NUM_NODES",
                                    .job_id = "AWS_BATCH_JOB_ID",
                                });
    /* Each node's id ends in its own index. */
    if (survey->job_id != NULL)
        survey->job_id[strcspn(survey->job_id, "#")] = '\0';

    /* Only the main node's address is published, and the main node itself is not told it. */
    struct jr_number main_node = jr_survey_index(survey, "AWS_BATCH_JOB_MAIN_NODE_INDEX");
    if (main_node.value >= 0 && jr_survey_check_below(survey, main_node, survey->tasks))
        survey->lead =
            survey->task.value == main_node.value ? JR_LEAD_IS_HERE : JR_LEAD_IS_ELSEWHERE;
    jr_survey_read_coordinator_host(survey, "AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS");
    survey->lead_needs_no_address = true;
    survey->address_advice = "pass AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS on to jaxrun";
}

const struct jr_detector jr_detect_aws_batch = {"aws-batch", "AWS Batch", evidence, read_node};
