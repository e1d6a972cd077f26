/* For the services that describe a job in JSON. */
#pragma once

#include <jansson.h>

#include "detect/survey.h"

/* The variable's value, which the caller releases. NULL, with a problem noted, if it has none. */
json_t *jr_survey_read_json(struct jr_survey *survey, const char *name);
/* Appends the hosts of an array of HOST[:PORT], which must not be empty. */
void jr_survey_add_json_hosts(struct jr_survey *survey, const json_t *array, const char *origin);
