/* A line on the terminal that says what jaxrun is waiting for, and leaves no trace. */
#pragma once

#include "base/buf.h"

struct jr_live_line;

/* Appends what to show at this moment; nothing hides the line. */
typedef void jr_describe_fn(void *ctx, struct jr_buf *text);

/* A short wait shows nothing. Returns NULL where stderr is no terminal. One exists at a time. */
struct jr_live_line *jr_live_line_new(jr_describe_fn *describe, void *ctx);
/* Erases it, and leaves NULL. Accepts a pointer to NULL. */
void jr_live_line_end(struct jr_live_line **line);
