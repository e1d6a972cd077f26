#include <string.h>

#include "base/log.h"
#include "base/rankset.h"
#include "base/text.h"
#include "report/report.h"

#define MAX_DETAIL 600

static void print_cause(const struct jr_job_facts *job, const struct jr_failure *cause)
{
    const char *host = job->hosts[cause->task];
    JR_AUTO_FREE char *who = cause->rank < 0
                                 ? jr_format("task %d on %s was lost", cause->task, host)
                                 : jr_format("rank %d on %s failed first", cause->rank, host);
    size_t len = JR_MIN(strcspn(cause->detail, "\n"), MAX_DETAIL);
    jr_log(JR_LOG_ERROR, "%s, %s in: %.*s%s", who, jr_duration_text(cause->after_ms).text, (int)len,
           cause->detail, cause->detail[len] != '\0' ? " ..." : "");

    for (const char *at = cause->frames; at != NULL && *at != '\0'; at += strspn(at, "\n")) {
        len = strcspn(at, "\n");
        jr_log(JR_LOG_ERROR, "  %.*s", (int)len, at);
        at += len;
    }
    if (cause->hint != NULL)
        jr_log(JR_LOG_ERROR, "%s", cause->hint);
}

void jr_print_summary(const struct jr_job_facts *job, const struct jr_verdict *verdict,
                      const char *log_path)
{
    if (verdict->cause == NULL)
        return;
    print_cause(job, verdict->cause);

    JR_AUTO_BUF struct jr_buf line = {0};
    JR_AUTO_BUF struct jr_buf stopped = {0};
    if (jr_rankset_describe(&stopped, verdict->stopped, job->size) > 0)
        jr_buf_printf(&line, "stopped %s.", stopped.data);
    const char *gap = line.len > 0 ? " " : "";
    if (log_path != NULL)
        jr_buf_printf(&line, "%sFull log: %s", gap, log_path);
    else if (verdict->cause->hint == NULL && job->size > 1)
        jr_buf_printf(&line, "%sFor each rank's output in a file of its own, add --log-dir DIR",
                      gap);
    if (line.len > 0)
        jr_log(JR_LOG_ERROR, "%s", line.data);
}
