/* Everything that planning needs to know about this host. A launch goes:
 *
 *     jr_machine_read()        reads the hardware, and on a TPU host its slice
 *     jr_slice_job()          gives the placement, where no launcher does
 *     jr_device_plan_make()   decides each rank's devices
 *     jr_rank_devices_apply() for each rank's environment, in each attempt
 */
#pragma once

#include "devices/slice.h"

struct jr_machine {
    struct jr_hardware hardware;
    struct jr_slice slice;
};

/* Checks the options first. An error has status 2, and leaves nothing to free. */
JR_CHECKED int jr_machine_read(const struct jr_strings *env,
                               const struct jr_device_options *options, struct jr_machine *machine,
                               struct jr_error *err);
void jr_machine_free(struct jr_machine *machine);
