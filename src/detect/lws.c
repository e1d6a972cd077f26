/* A pod of a LeaderWorkerSet. Each group is one job. */
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, jr_survey_either(survey, "LWS_WORKER_INDEX", "LWS_GROUP_SIZE"));
}

/* The pod's name is no substitute for the index: a leader's ends in its group's number. */
static void read_pod(struct jr_survey *survey)
{
    jr_survey_read_task(survey, (struct jr_task_variables){"LWS_WORKER_INDEX", "LWS_GROUP_SIZE"});
    jr_survey_read_coordinator_host(survey, "LWS_LEADER_ADDRESS");
}

const struct jr_detector jr_detect_lws = {"lws", "LeaderWorkerSet", evidence, read_pod};
