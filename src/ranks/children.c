#include "ranks/children.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

#define PF_EXITING 0x4
#define STATE_FIELD 1
#define FLAGS_FIELD 7

static bool waitable(idtype_t type, pid_t pid)
{
    siginfo_t info;
    return waitid(type, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* The kernel has the last word, since /proc may belong to another pid namespace. */
static void add_if_child(struct jr_buf *pids, struct jr_span text)
{
    int64_t pid;
    if (jr_parse_int(text, 2, INT32_MAX, &pid) && waitable(P_PID, (pid_t)pid))
        jr_buf_add(pids, &(pid_t){(pid_t)pid}, sizeof(pid_t));
}

static void add_listed(struct jr_buf *pids)
{
    JR_AUTO_BUF struct jr_buf list = {0};
    if (jr_read_file("/proc/thread-self/children", 64 * JR_MIB, &list) < 0)
        return;
    for (const char *at = jr_buf_text(&list); *at != '\0'; at += strspn(at, " ")) {
        size_t len = strcspn(at, " ");
        add_if_child(pids, (struct jr_span){at, len});
        at += len;
    }
}

static void add_scanned(struct jr_buf *pids)
{
    DIR *all = opendir("/proc");
    if (all == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(all)) != NULL;)
        add_if_child(pids, jr_span_of(entry->d_name));
    closedir(all);
}

struct jr_pids jr_children(void)
{
    struct jr_buf pids = {0};
    if (waitable(P_ALL, 0)) {
        add_listed(&pids);
        if (pids.len == 0) /* not every kernel has the list */
            add_scanned(&pids);
    }
    return (struct jr_pids){(pid_t *)(void *)pids.data, pids.len / sizeof(pid_t)};
}

size_t jr_kill_children(struct jr_pids spared)
{
    struct jr_pids children = jr_children();
    size_t killed = 0;
    for (size_t i = 0; i < children.count; i++) {
        bool is_spared = false;
        for (size_t j = 0; j < spared.count; j++)
            is_spared |= spared.items[j] == children.items[i];
        if (!is_spared && kill(children.items[i], SIGKILL) == 0)
            killed++;
    }
    free(children.items);
    return killed;
}

/* A field of /proc/PID/stat, counted from the name's end, within `stat`. NULL if there is none. */
static const char *stat_field(pid_t pid, int index, struct jr_buf *stat)
{
    JR_AUTO_FREE char *path = jr_format("/proc/%d/stat", (int)pid);
    if (jr_read_file(path, JR_KIB, stat) < 0)
        return NULL;
    const char *at = strrchr(jr_buf_text(stat), ')');
    for (int i = 0; i < index && at != NULL; i++)
        at = strchr(at + 1, ' ');
    return at != NULL ? at + 1 : NULL;
}

bool jr_process_is_dying(pid_t pid)
{
    JR_AUTO_BUF struct jr_buf stat = {0};
    const char *flags = stat_field(pid, FLAGS_FIELD, &stat);
    return flags != NULL && (strtoul(flags, NULL, 10) & PF_EXITING) != 0;
}

bool jr_process_is_stopped(pid_t pid)
{
    JR_AUTO_BUF struct jr_buf stat = {0};
    const char *state = stat_field(pid, STATE_FIELD, &stat);
    return state != NULL && (*state == 'T' || *state == 't');
}
