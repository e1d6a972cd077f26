/* Carries one rank's stdout and stderr to the console and to its log. It stops reading while
 * either is full, which slows the rank and bounds our memory. */
#pragma once

#include "ranks/console.h"

struct jr_output_options {
    struct jr_console *console;
    struct jr_writer *log_writer; /* these two are NULL without a log */
    struct jr_sink *log;
    int rank;
    bool shown, tagged;
    bool alone;       /* no other rank writes, so untagged bytes need not wait for a line's end */
    bool interactive; /* it gets the terminal, and its prompts are shown */
};

struct jr_output;

/* Fills `child_fds` with the rank's stdout and stderr, which the caller closes after spawning. */
struct jr_output *jr_output_new(struct jr_output_options options, int child_fds[JR_CHANNELS],
                                struct jr_error *err);
void jr_output_free(struct jr_output *output); /* accepts NULL */

/* Reads again, if there is room by now. */
void jr_output_resume(struct jr_output *output);

/* Takes in what the pipes hold at this moment, even if the console is full. */
void jr_output_catch_up(struct jr_output *output);

/* For when no writer is left: moves on what there is room for, and says whether that was all. */
bool jr_output_drain(struct jr_output *output);

uint64_t jr_output_bytes_read(const struct jr_output *output);

/* The last 64 KiB or so of stderr. Borrowed until more is read. */
struct jr_span jr_output_last_errors(const struct jr_output *output);
