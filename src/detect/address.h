/* Addresses as people and launchers write them. */
#pragma once

#include "detect/hosts.h"

struct jr_address {
    char host[JR_MAX_HOST_NAME + 1]; /* without brackets */
    int port;                        /* 0 if not given */
};

/* Reads HOST, HOST:PORT, IPV6, [IPV6] or [IPV6]:PORT. An error has status 2. */
JR_CHECKED int jr_address_parse(const char *text, struct jr_address *address, struct jr_error *err);
