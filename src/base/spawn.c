#include "base/spawn.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

#define DEFAULT_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define MARK_CLOEXEC (1U << 2) /* close_range()'s flag, which older headers lack */

static struct rlimit given_file_limit;

int64_t jr_raise_file_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    return (int64_t)JR_MIN(limit.rlim_cur, (rlim_t)INT32_MAX);
}

static void hide_inherited_descriptors(void)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, 3U, ~0U, MARK_CLOEXEC) == 0)
        return;
#endif
    DIR *open_fds = opendir("/proc/self/fd");
    if (open_fds == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(open_fds)) != NULL;) {
        int64_t fd;
        if (jr_parse_int(jr_span_of(entry->d_name), 3, INT32_MAX, &fd))
            fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    }
    closedir(open_fds);
}

void jr_spawn_prepare(void)
{
    getrlimit(RLIMIT_NOFILE, &given_file_limit);
    hide_inherited_descriptors();
}

/* 0, or why `path` cannot be run. */
static int check_program(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return errno;
    if (S_ISDIR(info.st_mode))
        return EISDIR;
    return access(path, X_OK) < 0 ? errno : 0;
}

static int cannot_run(const char *path, int errnum, struct jr_error *err)
{
    bool missing = errnum == ENOENT || errnum == ENOTDIR;
    jr_error_sys(err, missing ? JR_EXIT_NOT_FOUND : JR_EXIT_CANNOT_RUN, errnum, "cannot run %s",
                 path);
    if (errnum == ENOEXEC)
        return jr_error_hint(err, "a script needs a first line such as #!/bin/sh");
    if (errnum == EACCES)
        return jr_error_hint(err, "make it executable with chmod +x, or name its interpreter");
    if (missing && access(path, F_OK) == 0)
        return jr_error_hint(err, "its interpreter is missing: check its #! line, and that its "
                                  "lines do not end in CRLF");
    return jr_error_hint(err, "check the path");
}

char *jr_find_program(const char *name, const char *search_path, struct jr_error *err)
{
    if (strchr(name, '/') != NULL) {
        int errnum = check_program(name);
        if (errnum != 0)
            cannot_run(name, errnum, err);
        return errnum == 0 ? jr_strdup(name) : NULL;
    }
    jr_error_set(err, JR_EXIT_NOT_FOUND, "cannot find '%s' on PATH", name);
    jr_error_hint(err, access(name, F_OK) == 0 ? "to run the file in this folder, put ./ before it"
                                               : "install it, or give its full path");
    for (const char *at = search_path != NULL ? search_path : DEFAULT_SEARCH_PATH;; at++) {
        size_t len = strcspn(at, ":");
        char *path = jr_format("%.*s/%s", len > 0 ? (int)len : 1, len > 0 ? at : ".", name);
        int errnum = check_program(path);
        if (errnum == 0)
            return path;
        if (errnum == EACCES && access(path, F_OK) == 0)
            cannot_run(path, errnum, err);
        free(path);
        at += len;
        if (*at == '\0')
            return NULL;
    }
}

/* Shares our memory until it execs, so it makes nothing but system calls. */
__attribute__((noinline, no_sanitize("address"))) _Noreturn static void
become_rank(const struct jr_spawn *spawn, pid_t parent, volatile int *failure)
{
    sigset_t none;
    sigemptyset(&none);
    /* The death signal covers the guard and the agent being killed together. */
    bool ready = setpgid(0, spawn->group) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                 getppid() == parent;
    for (int fd = 0; ready && fd < 3; fd++)
        ready = spawn->stdio[fd] == fd || dup2(spawn->stdio[fd], fd) == fd;
    if (ready) {
        if (spawn->cpus != NULL) /* if that fails, the rank only runs unpinned */
            sched_setaffinity(0, sizeof *spawn->cpus, spawn->cpus);
        setrlimit(RLIMIT_NOFILE, &given_file_limit);
        sigprocmask(SIG_SETMASK, &none, NULL);
        execve(spawn->path, spawn->argv, spawn->envp);
    }
    *failure = errno;
    _exit(JR_EXIT_CANNOT_RUN);
}

pid_t jr_spawn(const struct jr_spawn *spawn, struct jr_error *err)
{
    volatile int failure = 0;
    pid_t parent = getpid();
    /* posix_spawn() cannot set the death signal, and fork() makes a launch half as slow again. */
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become_rank(spawn, parent, &failure); // NOLINT(clang-analyzer-unix.Vfork)
    if (pid < 0) {
        jr_error_sys(err, JR_EXIT_LOST, errno, "cannot start a process");
        return jr_error_hint(err, "raise ulimit -u, or start fewer ranks on this host");
    }
    if (failure == 0)
        return pid;
    waitpid(pid, NULL, 0);
    return cannot_run(spawn->path, failure, err);
}
