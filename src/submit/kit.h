/* For engines whose hosts have no jaxrun and restart nothing. A kit is a folder that travels within
 * the copy of --working-dir, and holds jaxrun, the token, and the variables that are passed on. */
#pragma once

#include "submit/engine.h"

#define JR_KIT ".jaxrun.d"

struct jr_kit_file {
    char *path; /* within the copy */
    int mode;
    struct jr_buf content;
};

/* Zero-initialise it. */
struct jr_kit {
    struct jr_kit_file files[4];
    size_t count;
};

JR_CHECKED int jr_kit_make(struct jr_kit *kit, const struct jr_submission *request,
                           struct jr_error *err);
/* Returns the new file's content, to fill. */
struct jr_buf *jr_kit_add(struct jr_kit *kit, const char *name, int mode);
void jr_kit_free(struct jr_kit *kit);

/* Appends the start of a script that makes the kit in a new folder, $stage/copy. */
void jr_kit_add_by_hand(struct jr_buf *out, const struct jr_kit *kit);

/* Appends shell commands that, run in the copy, become a task. `index` is shell text. */
void jr_kit_add_task(struct jr_buf *out, const struct jr_submitted *job, const char *index,
                     const char *first_host);

/* How the tasks ended. Zero-initialise it. */
struct jr_endings {
    int status;
    bool has_lost_a_task, has_stopped_the_rest;
    int64_t failed_at;
};

void jr_endings_add(struct jr_endings *endings, int task, int status);
int jr_endings_status(const struct jr_endings *endings);
/* True once, when tasks run on after another has failed: those of a job that never formed. */
bool jr_endings_must_stop_the_rest(struct jr_endings *endings, const struct jr_submitted *job);
