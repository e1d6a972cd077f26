/* What the fuzz targets share. A target makes no connection and starts no process. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/error.h"

/* Each target defines it. libFuzzer calls it, or replay.c does. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

static inline void require(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

static inline struct jr_span span_of_input(const uint8_t *data, size_t size)
{
    return (struct jr_span){(const char *)data, size};
}

/* Takes `len` bytes from the front of `rest`, or all that it has. */
static inline struct jr_span take_bytes(struct jr_span *rest, size_t len)
{
    struct jr_span taken = {rest->data, JR_MIN(len, rest->len)};
    *rest = (struct jr_span){rest->data + taken.len, rest->len - taken.len};
    return taken;
}

/* 0 once `rest` is empty. */
static inline unsigned take_byte(struct jr_span *rest)
{
    return rest->len > 0 ? (unsigned char)*take_bytes(rest, 1).data : 0;
}

/* Whatever is refused, the user is told why. Zero `err` before the call. */
static inline void require_explained(const struct jr_error *err)
{
    REQUIRE(err->status != 0 && err->message[0] != '\0');
}

/* `relay` reads a message and writes it again. What it has written, it must leave as it is. */
static inline void require_stable_relay(struct jr_span input,
                                        bool (*relay)(struct jr_span bytes, struct jr_buf *out))
{
    JR_AUTO_BUF struct jr_buf once = {0};
    JR_AUTO_BUF struct jr_buf twice = {0};
    if (!relay(input, &once))
        return;
    REQUIRE(relay(jr_buf_span(&once), &twice));
    REQUIRE(jr_span_equal(jr_buf_span(&once), jr_buf_span(&twice)));
}
