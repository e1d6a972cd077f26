#include "detect/address.h"

#include <stdio.h>
#include <string.h>

#include "detect/words.h"

static int parse(struct jr_span text, struct jr_address *address, struct jr_error *err)
{
    struct jr_span host = text, port = {0}, rest, stray = {0};
    bool has_port = false;
    if (jr_span_starts_with(text, jr_span_of("["))) {
        bool closed = jr_cut((struct jr_span){text.data + 1, text.len - 1}, ']', &host, &rest);
        has_port = jr_cut(rest, ':', &stray, &port);
        if (!closed || stray.len > 0 || !jr_is_ipv6_address(host))
            return jr_error_set(err, JR_EXIT_USAGE, "brackets must enclose an IPv6 address");
    } else if (!jr_is_ipv6_address(text)) {
        has_port = jr_cut(text, ':', &host, &port);
    }

    int64_t number = 0;
    if (jr_host_name_check(host, err) < 0)
        return -1;
    if (has_port && !jr_parse_digits(port, 1, UINT16_MAX, &number))
        return jr_error_set(err, JR_EXIT_USAGE, "'%.*s' is not a port from 1 to 65535",
                            jr_quoted_len(port), port.data);
    snprintf(address->host, sizeof address->host, "%.*s", (int)host.len, host.data);
    address->port = (int)number;
    return 0;
}

int jr_address_parse(const char *text, struct jr_address *address, struct jr_error *err)
{
    if (parse(jr_trim(jr_span_of(text)), address, err) == 0)
        return 0;
    return jr_error_hint(err, "write HOST, HOST:PORT or [IPV6]:PORT, for example node01:8476");
}
