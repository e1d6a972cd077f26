/* The folder that --log-dir names. Writing to it never holds up or ends the job. */
#pragma once

#include "io/writer.h"

struct jr_log_folder;

/* Makes the folder, and moves an earlier job's files into earlier-N/. The lead, which comes first,
 * also starts events.jsonl. `run` is 0 in a job of one task, and else a number that all tasks
 * share; none of them may add a rank before all have opened their folders.
 * `changed` is jr_writer_new()'s. Returns NULL with status 2 if the folder cannot be used. */
struct jr_log_folder *jr_log_folder_open(const char *path, uint64_t run, bool is_lead,
                                         jr_callback *changed, void *ctx, struct jr_error *err);
/* Waits until all is written. Accepts NULL. */
void jr_log_folder_close(struct jr_log_folder *folder);

struct jr_writer *jr_log_folder_writer(struct jr_log_folder *folder);
/* Whether all is written. Warns of any write that has failed. */
bool jr_log_folder_idle(struct jr_log_folder *folder);

/* The folder owns the result. NULL, after a warning, if the file cannot be made. */
struct jr_sink *jr_log_folder_add_rank(struct jr_log_folder *folder, int attempt, int rank);
/* The caller frees it. */
char *jr_log_folder_rank_path(const struct jr_log_folder *folder, int attempt, int rank);

void jr_log_folder_add_event(struct jr_log_folder *folder, const char *json);
void jr_log_folder_write_report(struct jr_log_folder *folder, const char *json);
