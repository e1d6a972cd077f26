/* A job script of LSF. */
#include "detect/detectors.h"

/* LSB_HOSTS comes last, since LSF leaves it out when it grows long. */
static const char *evidence(const struct jr_survey *survey)
{
    const char *fallback = jr_survey_either(survey, "LSB_DJOB_HOSTFILE", "LSB_HOSTS");
    return jr_survey_has(survey, jr_survey_either(survey, "LSB_MCPU_HOSTS", fallback));
}

static void read_host_and_slot_pairs(struct jr_survey *survey, const char *pairs)
{
    struct jr_span rest = jr_span_of(pairs), host, count;
    while (survey->problems.len == 0 && jr_next_word(&rest, JR_BLANKS, &host)) {
        int64_t slots;
        if (!jr_next_word(&rest, JR_BLANKS, &count) ||
            !jr_parse_digits(count, 1, INT32_MAX, &slots)) {
            jr_survey_reject(survey, "LSB_MCPU_HOSTS",
                             &(struct jr_error){.message = "not pairs of a host and a count"});
            return;
        }
        /* Where jsrun is used, the script runs on a launch host, listed first with one slot. */
        if (jr_survey_has(survey, "CSM_ALLOCATION_ID") && survey->hosts.count == 0 &&
            !survey->shell_is_outside && slots == 1 && jr_trim(rest).len > 0)
            survey->shell_is_outside = true;
        else
            jr_survey_add_host(survey, host, "LSB_MCPU_HOSTS");
    }
}

static void read_shell(struct jr_survey *survey)
{
    const char *pairs = jr_survey_get(survey, "LSB_MCPU_HOSTS");
    if (pairs != NULL)
        read_host_and_slot_pairs(survey, pairs);
    else if (jr_survey_has(survey, "LSB_DJOB_HOSTFILE"))
        jr_survey_read_node_file(survey, "LSB_DJOB_HOSTFILE");
    else
        jr_survey_read_hosts(survey, "LSB_HOSTS");
    jr_survey_read_job_id(survey, "LSB_JOBID");
    jr_survey_add_array_index(survey, "LSB_JOBINDEX");
    jr_survey_in_job_shell(survey, JR_FAN_OUT_LSF);
}

const struct jr_detector jr_detect_lsf = {"lsf", "LSF", evidence, read_shell};
