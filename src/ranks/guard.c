#include "ranks/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "ranks/children.h"

static sigset_t handled;

static sigset_t only(int signo)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signo);
    return set;
}

static void block(int signo)
{
    sigset_t set = only(signo);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void jr_guard_block_signals(void)
{
    static const int always[] = {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2};
    static const int unless_ignored[] = {SIGHUP, SIGTSTP}; /* as under nohup */
    sigemptyset(&handled);
    for (size_t i = 0; i < JR_COUNT(always); i++)
        sigaddset(&handled, always[i]);
    for (size_t i = 0; i < JR_COUNT(unless_ignored); i++) {
        struct sigaction action;
        if (sigaction(unless_ignored[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&handled, unless_ignored[i]);
    }
    sigprocmask(SIG_BLOCK, &handled, NULL);
    /* Blocked and not ignored, since the ranks would inherit that. */
    block(SIGPIPE);
    block(SIGXFSZ);
    /* A script's `jaxrun &` starts with SIGINT ignored. */
    for (size_t i = 0; i < JR_COUNT(always); i++)
        signal(always[i], SIG_DFL);
}

/* Stops the way that a shell expects, and returns once continued. */
static void suspend(pid_t agent)
{
    sigset_t stop = only(SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    block(SIGTSTP);
    kill(agent, SIGCONT);
}

/* Returns the agent's wait status. */
static int relay_signals(pid_t agent, int notices)
{
    for (bool suspending = false;;) {
        siginfo_t info;
        int signo = sigwaitinfo(&handled, &info);
        if (signo > 0 && signo != SIGCHLD && !(signo == SIGTSTP && suspending)) {
            int origin = info.si_code == SI_KERNEL ? JR_NOTICE_FROM_TERMINAL : 0;
            jr_write_all(notices, &(unsigned char){(unsigned char)(signo | origin)}, 1);
            suspending |= signo == SIGTSTP;
        }
        int status;
        /* As a container's first process, we reap strangers too. */
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
            if (pid == agent && !WIFSTOPPED(status))
                return status;
            if (pid == agent && suspending) {
                suspend(agent);
                suspending = false;
            }
        }
    }
}

static void kill_descendants(struct jr_pids spared)
{
    sigset_t child_ended = only(SIGCHLD);
    const struct timespec patience = {.tv_sec = JR_KILL_PATIENCE_MS / 1000};
    do {
        /* First, since the signal of a child that is already dead may have been taken. */
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    } while (jr_kill_children(spared) > 0 &&
             (sigtimedwait(&child_ended, NULL, &patience) >= 0 || errno != EAGAIN));
}

static void remove_folders(int fd)
{
    JR_AUTO_BUF struct jr_buf paths = {0};
    if (jr_read_all(fd, SIZE_MAX, &paths) < 0 && errno != EAGAIN)
        return;
    for (size_t at = 0; at < paths.len; at += strlen(paths.data + at) + 1)
        jr_remove_tree(paths.data + at);
}

static int cannot_start(void)
{
    struct jr_error err;
    jr_error_sys(&err, JR_EXIT_LOST, errno, "cannot start the agent");
    jr_error_hint(&err, "check the limits on processes and open files, with ulimit -a");
    return jr_error_print(&err);
}

int jr_guard_run(int (*agent)(void *ctx, struct jr_guard guard), void *ctx, int *agents_fd)
{
    /* A shell that execs us leaves us its children, such as the tee of `> >(tee log)`. */
    struct jr_pids children = jr_children();
    JR_AUTO_FREE pid_t *strangers = children.items;
    pid_t group = getpgrp();
    int notices[2], folders[2];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool has_pipes = pipe2(notices, O_CLOEXEC) == 0 && pipe2(folders, O_CLOEXEC | O_NONBLOCK) == 0;
    pid_t pid = has_pipes ? fork() : -1;
    if (pid < 0)
        return cannot_start();
    if (pid == 0) {
        close(notices[1]);
        close(folders[0]);
        setpgid(0, 0);
        block(SIGTTOU); /* it writes to the terminal from the background */
        block(SIGCONT); /* which still continues it, and then shows that it was stopped */
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        prctl(PR_SET_PDEATHSIG, SIGCONT); /* a stopped agent must still see the pipe close */
        return agent(ctx, (struct jr_guard){notices[0], group, folders[1]});
    }

    close(notices[0]);
    close(folders[1]);
    jr_close_at(agents_fd);
    int status = relay_signals(pid, notices[1]);
    close(notices[1]);
    kill_descendants((struct jr_pids){strangers, children.count});
    remove_folders(folders[0]);
    close(folders[0]);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    jr_log(JR_LOG_ERROR,
           "the agent, jaxrun's own second process, was killed by %s; stopped all ranks",
           jr_signal_name(WTERMSIG(status)).text);
    return JR_EXIT_LOST;
}
