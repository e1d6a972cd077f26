/* Hydra, the mpiexec of MPICH and Intel MPI. */
#include "detect/detectors.h"

/* With -pmi-port, the index has another name and only the channel knows the size. */
static const char *index_name(const struct jr_survey *survey)
{
    return jr_survey_either(survey, "PMI_RANK", "PMI_ID");
}

static const char *evidence(const struct jr_survey *survey)
{
    bool has_pmi = jr_survey_has(survey, index_name(survey)) || jr_survey_has(survey, "PMI_SIZE");
    return has_pmi ? jr_survey_has(survey, "MPI_LOCALRANKID") : NULL;
}

static void read_task(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){
                                    .task = index_name(survey),
                                    .tasks = "PMI_SIZE",
                                    .local_task = "MPI_LOCALRANKID",
                                    .local_tasks = "MPI_LOCALNRANKS",
                                });
    if (jr_survey_offers_pmi1(survey))
        survey->exchange = JR_EXCHANGE_PMI1;
    survey->exchange_tells_size = !jr_survey_has(survey, "PMI_RANK");
}

const struct jr_detector jr_detect_hydra = {"hydra", "MPICH or Intel MPI", evidence, read_task};
