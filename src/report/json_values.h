/* What the writers of JSON share. */
#pragma once

#include <jansson.h>

#include "report/report.h"

/* null for NULL. Bytes that are not UTF-8 are escaped. */
json_t *jr_json_string(const char *value);
json_t *jr_json_number_or_null(int value);
/* The fields that name a job, and the format's number. */
json_t *jr_json_job(const struct jr_job_facts *job);
/* These two take over their values. The caller frees the text. */
json_t *jr_json_merge(json_t *first, json_t *second);
char *jr_json_dump(json_t *value, size_t flags);
