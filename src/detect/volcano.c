/* A pod of a Volcano job, with the env and svc plugins. */
#include <string.h>

#include "base/text.h"
#include "detect/detectors.h"

static const char *evidence(const struct jr_survey *survey)
{
    return jr_survey_has(survey, jr_survey_either(survey, "VC_TASK_INDEX", "VK_TASK_INDEX"));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The names of the VC_<ROLE>_HOSTS variables, in an order that every pod agrees on. */
static void find_roles(const struct jr_survey *survey, struct jr_strings *lists)
{
    for (size_t i = 0; i < survey->env->count; i++) {
        const char *entry = survey->env->items[i];
        JR_AUTO_FREE char *name = jr_strndup(entry, strcspn(entry, "="));
        if (jr_starts_with(name, "VC_") && jr_ends_with(name, "_HOSTS") &&
            jr_survey_has(survey, name))
            jr_strings_add(lists, name);
    }
    if (lists->count > 1)
        qsort(lists->items, lists->count, sizeof *lists->items, by_name);
}

static void read_role(struct jr_survey *survey, const char *list)
{
    size_t before = survey->hosts.count;
    jr_survey_read_hosts(survey, list);
    struct jr_origin count = jr_origin("%.*s_NUM", (int)(strlen(list) - strlen("_HOSTS")), list);
    struct jr_number listed = {(int)(survey->hosts.count - before),
                               jr_origin("the length of %s", list)};
    jr_survey_check_equal(survey, jr_survey_count(survey, count.text), listed);
}

/* The index restarts in each role, so the pod's name tells where it stands among them all. */
static void number_across_roles(struct jr_survey *survey)
{
    const char *pod = jr_survey_need(survey, "HOSTNAME");
    if (pod == NULL)
        return;
    survey->hosts_origin = jr_origin("VC_*_HOSTS");
    size_t len = strcspn(pod, ".");
    for (size_t i = 0; i < survey->hosts.count; i++) {
        const char *host = survey->hosts.items[i].name;
        if (strcspn(host, ".") == len && strncmp(host, pod, len) == 0) {
            survey->task = (struct jr_number){(int)i, jr_origin("HOSTNAME in VC_*_HOSTS")};
            return;
        }
    }
    jr_survey_problem(survey, "%s restarts in each role, and HOSTNAME='%.120s' is in no VC_*_HOSTS",
                      survey->evidence, pod);
}

static void read_pod(struct jr_survey *survey)
{
    /* The pytorch plugin numbers all the roles itself. */
    if (jr_survey_has(survey, "RANK") && jr_survey_has(survey, "WORLD_SIZE")) {
        jr_read_torch_variables(survey);
        return;
    }
    JR_AUTO_STRINGS struct jr_strings lists = {0};
    find_roles(survey, &lists);
    jr_survey_read_task(survey, (struct jr_task_variables){.task = survey->evidence});
    for (size_t i = 0; i < lists.count; i++)
        read_role(survey, lists.items[i]);
    if (lists.count > 1)
        number_across_roles(survey);
    jr_survey_one_task_per_host(survey);
    survey->address_advice = "add the svc plugin to the Volcano job, or give --coordinator";
}

const struct jr_detector jr_detect_volcano = {"volcano", "Volcano", evidence, read_pod};
