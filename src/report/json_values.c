#include "report/json_values.h"

#include "base/text.h"

json_t *jr_json_string(const char *value)
{
    if (value == NULL)
        return json_null();
    JR_AUTO_FREE char *valid = jr_text_utf8(value);
    return json_string(valid);
}

json_t *jr_json_number_or_null(int value)
{
    return value >= 0 ? json_integer(value) : json_null();
}

json_t *jr_json_job(const struct jr_job_facts *job)
{
    return json_pack("{si so so si}", "format", JR_REPORT_FORMAT, "job_id", jr_json_string(job->id),
                     "ranks", jr_json_number_or_null(job->size), "tasks", job->tasks);
}

json_t *jr_json_merge(json_t *first, json_t *second)
{
    json_object_update(first, second);
    json_decref(second);
    return first;
}

char *jr_json_dump(json_t *value, size_t flags)
{
    char *json = json_dumps(value, flags | JSON_REAL_PRECISION(12));
    json_decref(value);
    if (json == NULL)
        jr_out_of_memory();
    return json;
}
