#include "report/log_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/strlist.h"
#include "base/text.h"

#define EVENTS "events.jsonl"
#define REPORT "report.json"
#define ATTEMPT_PREFIX "attempt-"
#define EARLIER_PREFIX "earlier-"

struct file {
    SLIST_ENTRY(file) link;
    struct jr_sink sink;
};

struct jr_log_folder {
    char *path;
    int fd;       /* one task keeps it locked for as long as the job runs */
    char *marker; /* if we made one, and it is still there */
    /* If not, an earlier job's files may still be in place, and must stay as they are. */
    bool is_usable;
    struct jr_writer *writer;
    SLIST_HEAD(, file) files;
    struct jr_sink *events;
    bool warned;
};

static bool is_no_space(int errnum)
{
    return errnum == ENOSPC || errnum == EDQUOT;
}

static void warn_once(struct jr_log_folder *folder, int errnum)
{
    if (!folder->warned)
        jr_log(JR_LOG_WARN, "cannot write logs in %s: %s; the job goes on, with logs cut short",
               folder->path, strerror(errnum));
    folder->warned = true;
}

/* N, if `name` is `prefix` and then N; else -1. */
static int64_t number_in(const char *name, const char *prefix)
{
    int64_t number;
    return jr_starts_with(name, prefix) &&
                   jr_parse_int(jr_span_of(name + strlen(prefix)), 0, INT32_MAX, &number)
               ? number
               : -1;
}

static int set_aside_earlier_job(const struct jr_log_folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (listing == NULL)
        return -1;
    JR_AUTO_STRINGS struct jr_strings names = {0};
    int64_t last = 0;
    for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        const char *name = entry->d_name;
        int64_t number = number_in(name, EARLIER_PREFIX);
        last = JR_MAX(last, number);
        if (strcmp(name, EVENTS) == 0 || strcmp(name, REPORT) == 0 ||
            number_in(name, ATTEMPT_PREFIX) >= 0)
            jr_strings_add(&names, name);
    }
    closedir(listing);
    if (names.count == 0)
        return 0;

    JR_AUTO_FREE char *earlier = jr_format(EARLIER_PREFIX "%lld", (long long)last + 1);
    if (mkdirat(folder->fd, earlier, 0777) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        JR_AUTO_FREE char *target = jr_format("%s/%s", earlier, names.items[i]);
        if (renameat(folder->fd, names.items[i], folder->fd, target) < 0)
            return -1;
    }
    jr_log(JR_LOG_INFO, "moved an earlier job's logs to %s/%s", folder->path, earlier);
    return 0;
}

static struct jr_sink *add_file(struct jr_log_folder *folder, const char *name)
{
    int fd = openat(folder->fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return NULL;
    struct file *file = jr_alloc(1, sizeof *file);
    file->sink.fd = fd;
    SLIST_INSERT_HEAD(&folder->files, file, link);
    return &file->sink;
}

/* Tasks may or may not share a file system. In each folder, the one that makes the run's marker
 * clears the way for the rest: even on NFS, only one mkdir succeeds. */
static bool is_first_here(struct jr_log_folder *folder, uint64_t run)
{
    if (run == 0)
        return true;
    char *marker = jr_format(".run-%016" PRIx64, run);
    if (mkdirat(folder->fd, marker, 0777) == 0) {
        folder->marker = marker;
        return true;
    }
    bool exists = errno == EEXIST;
    free(marker);
    return !exists;
}

static void remove_marker(struct jr_log_folder *folder)
{
    if (folder->marker != NULL)
        unlinkat(folder->fd, folder->marker, AT_REMOVEDIR);
    free(folder->marker);
    folder->marker = NULL;
}

static int take_folder(struct jr_log_folder *folder, struct jr_log_request request,
                       struct jr_error *err)
{
    uint64_t run = request.run;
    if (jr_make_folders(folder->path) == 0)
        folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd >= 0 && !request.resumes && !is_first_here(folder, run)) {
        folder->is_usable = true;
        return 0;
    }
    /* Any other failure means a file system without locks. */
    if (folder->fd >= 0 && flock(folder->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
        !request.resumes) {
        if (run != 0 && folder->marker == NULL) /* the disk is full, so it may be our own job */
            return 0;
        jr_error_set(err, JR_EXIT_USAGE, "another job is writing its logs to %s", folder->path);
        return jr_error_hint(err, "give this one a --log-dir of its own");
    }
    folder->is_usable = folder->fd >= 0 &&
                        (request.resumes || set_aside_earlier_job(folder) == 0) &&
                        (request.is_lead ? (folder->events = add_file(folder, EVENTS)) != NULL
                                         : access(folder->path, W_OK) == 0);
    if (folder->is_usable)
        return 0;
    if (is_no_space(errno)) {
        warn_once(folder, errno);
        return 0;
    }
    jr_error_sys(err, JR_EXIT_USAGE, errno, "cannot write to the log folder %s", folder->path);
    return jr_error_hint(err, "give --log-dir a folder that you can write to");
}

struct jr_log_folder *jr_log_folder_open(struct jr_log_request request, jr_callback *changed,
                                         void *ctx, struct jr_error *err)
{
    const char *path = request.path;
    struct jr_log_folder *folder = jr_alloc(1, sizeof *folder);
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    folder->path = jr_strndup(path, len);
    folder->fd = -1;
    folder->writer = jr_writer_new(changed, ctx);
    if (take_folder(folder, request, err) == 0)
        return folder;
    jr_log_folder_close(folder);
    return NULL;
}

/* The newest file comes first, and so the events' comes last. */
static void close_files_up_to(struct jr_log_folder *folder, const struct jr_sink *kept)
{
    for (struct file *file; (file = SLIST_FIRST(&folder->files)) != NULL && &file->sink != kept;) {
        SLIST_REMOVE_HEAD(&folder->files, link);
        if (close(file->sink.fd) < 0) /* where NFS reports a full disk */
            warn_once(folder, errno);
        free(file);
    }
}

void jr_log_folder_close_ranks(struct jr_log_folder *folder)
{
    close_files_up_to(folder, folder->events);
}

void jr_log_folder_close(struct jr_log_folder *folder)
{
    if (folder == NULL)
        return;
    jr_writer_free(folder->writer);
    close_files_up_to(folder, NULL);
    remove_marker(folder);
    jr_close_at(&folder->fd);
    free(folder->path);
    free(folder);
}

struct jr_writer *jr_log_folder_writer(struct jr_log_folder *folder)
{
    return folder->writer;
}

bool jr_log_folder_idle(struct jr_log_folder *folder)
{
    bool idle = jr_writer_idle(folder->writer);
    for (const struct file *file = SLIST_FIRST(&folder->files); file != NULL && !folder->warned;
         file = SLIST_NEXT(file, link)) {
        if (file->sink.error != 0)
            warn_once(folder, file->sink.error);
    }
    return idle;
}

struct jr_sink *jr_log_folder_add_rank(struct jr_log_folder *folder, int attempt, int rank)
{
    remove_marker(folder);
    if (!folder->is_usable)
        return NULL;
    JR_AUTO_FREE char *parent = jr_format(ATTEMPT_PREFIX "%d", attempt);
    JR_AUTO_FREE char *name = jr_format("%s/rank-%d.log", parent, rank);
    bool has_parent = mkdirat(folder->fd, parent, 0777) == 0 || errno == EEXIST;
    struct jr_sink *sink = has_parent ? add_file(folder, name) : NULL;
    if (sink == NULL)
        warn_once(folder, errno);
    return sink;
}

char *jr_log_folder_rank_path(const struct jr_log_folder *folder, int attempt, int rank)
{
    return jr_format("%s/" ATTEMPT_PREFIX "%d/rank-%d.log", folder->path, attempt, rank);
}

void jr_log_folder_add_event(struct jr_log_folder *folder, const char *json)
{
    JR_AUTO_FREE char *line = jr_format("%s\n", json);
    if (folder->is_usable)
        jr_writer_add(folder->writer, folder->events, jr_span_of(line));
}

void jr_log_folder_find_events(struct jr_log_folder *folder, const char *mark, struct jr_buf *out)
{
    JR_AUTO_FREE char *path = jr_format("%s/" EVENTS, folder->path);
    FILE *file = folder->is_usable ? fopen(path, "re") : NULL;
    if (file == NULL)
        return;
    JR_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        if (!jr_ends_with(line, "\n"))
            jr_log_folder_add_event(folder, "");
        else if (strstr(line, mark) != NULL)
            jr_buf_add_text(out, line);
    }
    fclose(file);
}

void jr_log_folder_write_report(struct jr_log_folder *folder, const char *json)
{
    JR_AUTO_FREE char *path = jr_format("%s/" REPORT, folder->path);
    JR_AUTO_FREE char *text = jr_format("%s\n", json);
    if (folder->is_usable && jr_write_file_atomically(path, jr_span_of(text)) < 0)
        jr_log(JR_LOG_WARN, "cannot write %s: %s", path, strerror(errno));
}
