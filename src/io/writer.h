/* Writes to descriptors that may block, on a thread of its own, so that a stopped reader or a slow
 * disk never holds up the loop. Standard output cannot be made non-blocking instead: that flag is
 * shared with every other process that has it open. */
#pragma once

#include "base/buf.h"
#include "io/loop.h"

struct jr_writer;

/* A descriptor that is written to. It must outlive all that was queued for it. */
struct jr_sink {
    int fd;
    _Atomic int error; /* errno of the first write that failed; later bytes are dropped */
};

/* `changed` runs on the loop when a full writer has room, when a write has failed, and when all
 * was written after jr_writer_idle() said no. */
struct jr_writer *jr_writer_new(jr_callback *changed, void *ctx);

/* Never blocks and never refuses: producers bound the queue by heeding jr_writer_full(). */
void jr_writer_add(struct jr_writer *writer, struct jr_sink *sink, struct jr_span bytes);
bool jr_writer_full(struct jr_writer *writer);
bool jr_writer_idle(struct jr_writer *writer);

/* Waits for what is queued. Accepts NULL. */
void jr_writer_free(struct jr_writer *writer);
