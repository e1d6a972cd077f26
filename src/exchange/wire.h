/* A stream socket whose calls block until a deadline. Errors have status 125. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct jr_wire {
    int fd; /* -1 for none */
    int64_t timeout_ms, deadline;
    const char *awaited; /* if not NULL, what a long wait says that it is for */
    int64_t began, remind_at;
    bool failed; /* a call failed, so requests and replies may be out of step */
    struct jr_buf received;
};

/* All calls from now on share this much time. `awaited` is borrowed, and may be NULL. */
void jr_wire_set_timeout(struct jr_wire *wire, int64_t timeout_ms, const char *awaited);

/* `address` is HOST:PORT. */
JR_CHECKED int jr_wire_connect(struct jr_wire *wire, const char *address, struct jr_error *err);
JR_CHECKED int jr_wire_send(struct jr_wire *wire, struct jr_span bytes, struct jr_error *err);
/* Replaces `message` with the bytes up to the next `terminator`, which is dropped. */
JR_CHECKED int jr_wire_receive(struct jr_wire *wire, char terminator, struct jr_buf *message,
                               struct jr_error *err);
void jr_wire_close(struct jr_wire *wire);
