/* Everything that planning needs to know about this host. A launch goes:
 *
 *     jr_survey_take()        reads the hardware, and on a TPU host its slice
 *     jr_slice_job()          gives the placement, where no launcher does
 *     jr_device_plan_make()   decides each rank's devices
 *     jr_rank_devices_apply() for each rank's environment, in each attempt
 */
#pragma once

#include "devices/slice.h"

struct jr_survey {
    struct jr_hardware hardware;
    struct jr_slice slice;
};

/* Checks the options first. An error has status 2, and leaves nothing to free. */
JR_CHECKED int jr_survey_take(const struct jr_strings *env, const struct jr_device_options *options,
                              struct jr_survey *survey, struct jr_error *err);
void jr_survey_free(struct jr_survey *survey);
