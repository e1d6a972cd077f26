/* Kubeflow's JAXJob and its PyTorch jobs. Kubeflow Trainer's JAX runtime sets JAX's variables. */
#include "base/text.h"
#include "detect/detectors.h"

static const char *jax_evidence(const struct jr_survey *survey)
{
    const char *companion = jr_survey_either(survey, "NUM_PROCESSES", "COORDINATOR_ADDRESS");
    return jr_survey_has(survey, companion) ? jr_survey_has(survey, "PROCESS_ID") : NULL;
}

static void read_jax(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){"PROCESS_ID", "NUM_PROCESSES"});
    jr_survey_read_coordinator(survey, "COORDINATOR_ADDRESS", "COORDINATOR_PORT");
}

static const char *pytorch_evidence(const struct jr_survey *survey)
{
    if (jr_survey_has(survey, "PET_NODE_RANK"))
        return "PET_NODE_RANK";
    const char *context = jr_survey_either(survey, "RANK", "KUBERNETES_SERVICE_HOST");
    return jr_survey_has(survey, context) ? jr_survey_has(survey, "PET_NNODES") : NULL;
}

/* An elastic job has MIN:MAX, but the size of a JAX job is fixed. */
static struct jr_number read_pod_count(struct jr_survey *survey)
{
    const char *text = jr_survey_get(survey, "PET_NNODES");
    struct jr_span low, high;
    int64_t min, max;
    if (text == NULL || !jr_cut(jr_span_of(text), ':', &low, &high) ||
        !jr_parse_int(low, 1, JR_MAX_TASKS, &min) || !jr_parse_int(high, min, JR_MAX_TASKS, &max))
        return jr_survey_count(survey, "PET_NNODES");
    if (min == max)
        return (struct jr_number){(int)min, jr_origin("PET_NNODES")};
    if (survey->given->tasks.value < min || survey->given->tasks.value > max)
        jr_survey_reject(
            survey, "PET_NNODES",
            &(struct jr_error){.message = "the job is elastic, so -N must choose a size in range"});
    return JR_UNKNOWN;
}

/* RANK counts pods, while WORLD_SIZE counts the processes that torchrun would start in them. */
static void read_pytorch(struct jr_survey *survey)
{
    const char *index = jr_survey_either(survey, "PET_NODE_RANK", "RANK");
    jr_survey_read_task(survey, (struct jr_task_variables){.task = index});
    survey->tasks = read_pod_count(survey);
    jr_survey_read_coordinator_host(survey,
                                    jr_survey_either(survey, "PET_MASTER_ADDR", "MASTER_ADDR"));
}

const struct jr_detector jr_detect_kubeflow_jax = {"kubeflow", "Kubeflow", jax_evidence, read_jax};
const struct jr_detector jr_detect_kubeflow_pytorch = {"kubeflow", "Kubeflow", pytorch_evidence,
                                                       read_pytorch};
