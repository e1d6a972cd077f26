#include "link/greeting.h"

#include <string.h>

#include "base/version.h"
#include "link/coder.h"
#include "link/message.h"

#define MARK "jaxrun"
#define MAX_VERSION 32

void jr_greeting_encode(const struct jr_greeting *greeting, struct jr_buf *out)
{
    size_t end = out->len + JR_GREETING_BYTES;
    struct jr_coder coder = {.out = out};
    jr_code_text(&coder, MARK, sizeof MARK);
    jr_code_int(&coder, JR_LINK_PROTOCOL, 0, 0);
    jr_code_text(&coder, JR_VERSION, MAX_VERSION);
    jr_code_text(&coder, greeting->job_id, JR_MAX_NAME);
    jr_code_int(&coder, greeting->tasks, 0, 0);
    jr_code_int(&coder, greeting->has_token, 0, 0);
    jr_code_int(&coder, (int64_t)greeting->instance, 0, 0);
    while (out->len < end)
        jr_buf_add(out, "", 1);
}

static enum jr_greeter compare(const struct jr_greeting *lead, const struct jr_greeting *own,
                               struct jr_error *why)
{
    if (jr_roster_check_job(lead->job_id, lead->tasks, own->job_id, own->tasks, why) < 0)
        return strcmp(lead->job_id, own->job_id) != 0 ? JR_GREETER_OTHER_JOB : JR_GREETER_MISMATCH;
    if (lead->has_token != own->has_token) {
        jr_error_set(why, JR_EXIT_LOST, "wrong token: %s has one, and %s has none",
                     own->has_token ? "this task" : "the lead",
                     own->has_token ? "the lead" : "this task");
        jr_error_hint(why, JR_TOKEN_HINT);
        return JR_GREETER_MISMATCH;
    }
    return lead->instance == own->instance ? JR_GREETER_SELF : JR_GREETER_LEAD;
}

enum jr_greeter jr_greeting_judge(struct jr_span bytes, const struct jr_greeting *own,
                                  struct jr_error *why)
{
    struct jr_coder coder = {.in = bytes};
    bool is_jaxrun = strcmp(jr_code_text(&coder, NULL, sizeof MARK), MARK) == 0;
    int64_t protocol = jr_code_int(&coder, 0, 1, INT32_MAX);
    const char *version = jr_code_text(&coder, NULL, MAX_VERSION);
    struct jr_greeting lead = {.job_id = jr_code_text(&coder, NULL, JR_MAX_NAME)};
    if (is_jaxrun && !coder.failed && protocol != JR_LINK_PROTOCOL) {
        jr_error_set(why, JR_EXIT_LOST,
                     "a different protocol: the lead is jaxrun %s and speaks protocol %d, and this "
                     "is jaxrun " JR_VERSION " and speaks protocol %d",
                     version, (int)protocol, JR_LINK_PROTOCOL);
        jr_error_hint(why, "install the same jaxrun on every host");
        return strcmp(lead.job_id, own->job_id) != 0 ? JR_GREETER_OTHER_JOB : JR_GREETER_MISMATCH;
    }
    JR_CODE(&coder, lead.tasks, 1, INT32_MAX);
    JR_CODE_BOOL(&coder, lead.has_token);
    JR_CODE_64(&coder, lead.instance);
    if (is_jaxrun && !coder.failed)
        return compare(&lead, own, why);
    jr_error_set(why, JR_EXIT_LOST, "another program holds the port");
    return JR_GREETER_STRANGER;
}
