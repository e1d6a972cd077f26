#include <jansson.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "report/report.h"

static json_t *text(const char *value)
{
    if (value == NULL)
        return json_null();
    JR_AUTO_FREE char *valid = jr_text_utf8(value);
    return json_string(valid);
}

static json_t *number_or_null(int value)
{
    return value >= 0 ? json_integer(value) : json_null();
}

static char *dump(json_t *value, size_t flags)
{
    char *json = json_dumps(value, flags | JSON_REAL_PRECISION(12));
    json_decref(value);
    if (json == NULL)
        jr_out_of_memory();
    return json;
}

static const char *service_name(bool stock)
{
    return stock ? "stock" : "native";
}

static json_t *failure_json(const struct jr_job_facts *job, const struct jr_failure *failure)
{
    if (failure == NULL)
        return json_null();
    return json_pack("{ss so si so so so so sf}", "kind", jr_failure_kind_name(failure->kind), //
                     "rank", number_or_null(failure->rank),                                    //
                     "task", failure->task, "host", text(job->hosts[failure->task]),           //
                     "detail", text(failure->detail), "traceback", text(failure->traceback),   //
                     "hint", text(failure->hint), "after_seconds",
                     (double)failure->after_ms / 1000);
}

static json_t *verdict_json(const struct jr_job_facts *job, const struct jr_verdict *verdict)
{
    static const char *const outcomes[] = {
        [JR_OUTCOME_OK] = "ok",
        [JR_OUTCOME_FAILED] = "failed",
        [JR_OUTCOME_PREEMPTED] = "preempted",
        [JR_OUTCOME_CANCELLED] = "cancelled",
    };
    return json_pack("{ss si ss si so}", "outcome", outcomes[verdict->outcome], //
                     "exit_status", verdict->status, "service", service_name(verdict->stock),
                     "attempts", job->attempt + 1, //
                     "first_failure", failure_json(job, verdict->cause));
}

static json_t *job_json(const struct jr_job_facts *job)
{
    return json_pack("{si so so si}", "format", JR_REPORT_FORMAT, "job_id", text(job->id), //
                     "ranks", number_or_null(job->size), "tasks", job->tasks);
}

/* Takes over both. */
static json_t *merge(json_t *first, json_t *second)
{
    json_object_update(first, second);
    json_decref(second);
    return first;
}

char *jr_report_json(const struct jr_job_facts *job, const struct jr_verdict *verdict)
{
    return dump(merge(job_json(job), verdict_json(job, verdict)), JSON_INDENT(2));
}

static char *event_line(const struct jr_job_facts *job, const char *name, json_t *fields)
{
    struct timespec now;
    struct tm utc;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    JR_AUTO_FREE char *stamp = jr_format("%s.%03ldZ", seconds, now.tv_nsec / 1000000);
    json_t *line = json_pack("{ss ss si}", "time", stamp, "event", name, "attempt", job->attempt);
    return dump(merge(line, fields), 0);
}

char *jr_job_started_json(const struct jr_job_facts *job)
{
    return event_line(job, "job_started", job_json(job));
}

char *jr_job_ended_json(const struct jr_job_facts *job, const struct jr_verdict *verdict)
{
    return event_line(job, "job_ended", verdict_json(job, verdict));
}

char *jr_event_json(const struct jr_job_facts *job, const struct jr_event *event)
{
    switch (event->kind) {
    case JR_EVENT_RANK_STARTED:
        return event_line(job, "rank_started",
                          json_pack("{si si so si}", "rank", event->rank, "task", event->task,
                                    "host", text(job->hosts[event->task]), "pid", event->pid));
    case JR_EVENT_RANK_CLAIMED:
        return event_line(job, "rank_joining",
                          json_pack("{si so ss}", "rank", event->rank, "jaxlib",
                                    text(event->claim->jaxlib), "service",
                                    service_name(event->claim->stock)));
    case JR_EVENT_RANK_FAILED:
        return event_line(job, "rank_failed",
                          json_pack("{si ss so}", "rank", event->rank, "kind",
                                    jr_failure_kind_name(event->failure->kind), "detail",
                                    text(event->failure->detail)));
    case JR_EVENT_RANK_ENDED:
        return event_line(job, "rank_ended",
                          json_pack("{si si}", "rank", event->rank, "status", event->status));
    case JR_EVENT_SIGNAL:
        return event_line(
            job, "signal",
            json_pack("{si ss}", "task", event->task, "signal", jr_signal_name(event->signo).text));
    case JR_EVENT_TASK_LOST:
        return event_line(job, "task_lost",
                          json_pack("{si so so}", "task", event->task, "host",
                                    text(job->hosts[event->task]), "detail",
                                    text(event->failure->detail)));
    default:
        return NULL;
    }
}
