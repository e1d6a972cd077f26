/* Collects what jaxrun would print. */
#pragma once

#include "base/buf.h"
#include "base/log.h"

static inline void keep_logged_line(void *ctx, const char *line, size_t len)
{
    jr_buf_add(ctx, line, len);
}

/* Lines go to `lines` until the next call; with NULL, to stderr again. */
static inline void log_into(struct jr_buf *lines)
{
    jr_log_set_sink(lines != NULL ? keep_logged_line : NULL, lines);
}
