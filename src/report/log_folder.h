/* The folder that --log-dir names. Writing to it never holds up or ends the job. */
#pragma once

#include "io/writer.h"

struct jr_log_folder;

struct jr_log_request {
    const char *path;
    uint64_t run; /* 0 in a job of one task, and else a number that all tasks share */
    bool is_lead;
    bool resumes; /* this task replaces a lost one, so the files there are its own job's */
};

/* Makes the folder, and moves an earlier job's files into earlier-N/. The lead, which comes first,
 * also starts events.jsonl. No task may add a rank before all have opened their folders.
 * `changed` is jr_writer_new()'s. Returns NULL with status 2 if the folder cannot be used. */
struct jr_log_folder *jr_log_folder_open(struct jr_log_request request, jr_callback *changed,
                                         void *ctx, struct jr_error *err);
/* Waits until all is written. Accepts NULL. */
void jr_log_folder_close(struct jr_log_folder *folder);

struct jr_writer *jr_log_folder_writer(struct jr_log_folder *folder);
/* Whether all is written. Warns of any write that has failed. */
bool jr_log_folder_idle(struct jr_log_folder *folder);

/* The folder owns the result. NULL, after a warning, if the file cannot be made. */
struct jr_sink *jr_log_folder_add_rank(struct jr_log_folder *folder, int attempt, int rank);
/* Closes all of those. Only while the folder is idle. */
void jr_log_folder_close_ranks(struct jr_log_folder *folder);
/* The caller frees it. */
char *jr_log_folder_rank_path(const struct jr_log_folder *folder, int attempt, int rank);

void jr_log_folder_add_event(struct jr_log_folder *folder, const char *json);
/* Appends the lines of events.jsonl that hold `mark`, and ends a line that was left unfinished. */
void jr_log_folder_find_events(struct jr_log_folder *folder, const char *mark, struct jr_buf *out);
void jr_log_folder_write_report(struct jr_log_folder *folder, const char *json);
