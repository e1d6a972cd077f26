/* Which of a Ray cluster's nodes run the tasks. */
#pragma once

#include "submit/engine.h"

/* From the state API's list, sets the job's `tasks`, and returns a new array of its nodes by task;
 * or NULL. Slices follow one another, and are equal in size. */
json_t *jr_ray_choose_nodes(struct jr_submitted *job, const json_t *all, struct jr_error *err);

double jr_ray_resource(const json_t *node, const char *name);
