/* Spaces out the attempts of a job that keeps failing as soon as it starts. */
#pragma once

#include "base/util.h"

/* An attempt that fails sooner than this has failed quickly. */
#define JR_QUICK_FAILURE_MS 10000

struct jr_backoff {
    int64_t longest_ms;
    int quick_failures; /* in a row */
};

/* Notes a failed attempt, and returns when the next may start. */
int64_t jr_backoff_next_start(struct jr_backoff *backoff, int64_t started_at, int64_t now);
