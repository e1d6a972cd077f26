/* Free TCP ports for libtpu. */
#pragma once

#include "base/util.h"

/* Zero-initialise it, and keep it for as long as the ranks run. libtpu binds its port seconds after
 * the start, so each port is claimed here, and other copies of jaxrun pass it over meanwhile. */
struct jr_ports {
    int *claims;
    size_t count;
};

/* `preferred` if it is free, else any free port, else -1. `ports` is a struct jr_ports. */
int jr_ports_pick(void *ports, int preferred);
void jr_ports_release(struct jr_ports *ports);
