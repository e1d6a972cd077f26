/* Wires the agent, the coordinator, the signals and the reports to one event loop. */
#include "job/task.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/files.h"
#include "coord/coordinator.h"
#include "job/agent.h"
#include "ranks/guard.h"
#include "ranks/spawn.h"
#include "report/report.h"
#include "report/trace.h"

/* Two pipes, a log, the shim's socket and pidfd, and JAX's socket. */
#define FILES_PER_RANK 6
#define OTHER_FILES 32
/* Once told to stop, this is the least that a slow reader of our output gets. */
#define LAST_WORDS_MS 500

enum stage { RUNNING, DRAINING, FLUSHING };

struct task {
    const struct jr_job_config *config;
    struct jr_scratch scratch;
    char host[256];
    char *hosts[1];
    struct jr_job_facts facts;

    struct jr_console *console;
    struct jr_log_folder *logs;
    struct jr_agent *agent;
    struct jr_coordinator *coordinator;
    struct jr_watch *signals, *notices;
    struct jr_timer *coordinator_timer, *order_timer, *exit_timer;
    struct jr_buf orders; /* of struct jr_order: the coordinator cannot be re-entered */

    enum stage stage;
    bool guard_is_gone;
    int status;
};

/* Takes over `json`. */
static void record(struct task *task, char *json)
{
    if (json != NULL && task->logs != NULL)
        jr_log_folder_add_event(task->logs, json);
    if (json != NULL)
        jr_log(JR_LOG_INFO, "%s", json);
    free(json);
}

static bool is_recording(const struct task *task)
{
    return task->logs != NULL || jr_log_enabled(JR_LOG_INFO);
}

static void rearm(struct task *task)
{
    jr_timer_set(task->coordinator_timer, jr_coordinator_deadline(task->coordinator));
}

static void on_event(void *ctx, const struct jr_event *event)
{
    struct task *task = ctx;
    if (is_recording(task) && task->stage == RUNNING)
        record(task, jr_event_json(&task->facts, event));
    jr_coordinator_event(task->coordinator, jr_loop_now(), event);
    rearm(task);
}

static void on_call(void *ctx, struct jr_caller caller, const struct jr_request *request)
{
    struct task *task = ctx;
    jr_log_call(caller, request);
    jr_coordinator_call(task->coordinator, jr_loop_now(), caller, request);
    rearm(task);
}

static void on_cancel(void *ctx, struct jr_caller caller)
{
    jr_coordinator_cancel(((struct task *)ctx)->coordinator, caller);
}

static void on_coordinator_timer(void *ctx)
{
    struct task *task = ctx;
    jr_coordinator_tick(task->coordinator, jr_loop_now());
    rearm(task);
}

static void on_reply(void *ctx, struct jr_caller caller, const struct jr_reply *reply)
{
    jr_log_reply(caller, reply);
    jr_agent_reply(((struct task *)ctx)->agent, caller.id, reply);
}

static void on_order(void *ctx, int to_task, const struct jr_order *order)
{
    struct task *task = ctx;
    jr_buf_add(&task->orders, order, sizeof *order);
    jr_timer_set(task->order_timer, 0);
}

static void on_say(void *ctx, enum jr_log_level level, const char *text)
{
    jr_log(level, "%s", text);
}

static void print_summary(struct task *task)
{
    const struct jr_verdict *verdict = jr_coordinator_verdict(task->coordinator);
    bool has_log = task->logs != NULL && verdict->cause != NULL && verdict->cause->rank >= 0;
    JR_AUTO_FREE char *log_path =
        has_log ? jr_log_folder_rank_path(task->logs, task->facts.attempt, verdict->cause->rank)
                : NULL;
    jr_print_summary(&task->facts, verdict, log_path);
}

/* The summary comes after the last of the ranks' output, and the exit after that is written. */
static void on_output_changed(void *ctx)
{
    struct task *task = ctx;
    if (task->stage == RUNNING)
        jr_agent_resume_output(task->agent);
    bool drained = task->stage == DRAINING && jr_agent_drain_output(task->agent);
    bool logs_idle = task->logs == NULL || jr_log_folder_idle(task->logs);
    if (drained && logs_idle) {
        task->stage = FLUSHING;
        print_summary(task);
    }
    if (task->stage == FLUSHING && jr_console_idle(task->console))
        jr_loop_stop();
}

/* Leaves without waiting for a reader that may never read again. */
static void abandon_output(void *ctx)
{
    _exit(((struct task *)ctx)->status);
}

static void limit_wait_for_reader(struct task *task, int64_t ms)
{
    if (task->exit_timer == NULL) {
        task->exit_timer = jr_timer_new(abandon_output, task);
        jr_timer_set(task->exit_timer, jr_after(jr_loop_now(), ms));
    }
}

static void finish(struct task *task, int status)
{
    const struct jr_verdict *verdict = jr_coordinator_verdict(task->coordinator);
    task->status = status;
    task->stage = DRAINING;
    jr_remove_tree(task->scratch.path);
    if (is_recording(task))
        record(task, jr_job_ended_json(&task->facts, verdict));
    if (task->logs != NULL) {
        JR_AUTO_FREE char *report = jr_report_json(&task->facts, verdict);
        jr_log_folder_write_report(task->logs, report);
    }
    if (task->guard_is_gone)
        limit_wait_for_reader(task, LAST_WORDS_MS);
    else if (verdict->outcome == JR_OUTCOME_PREEMPTED || verdict->outcome == JR_OUTCOME_CANCELLED)
        limit_wait_for_reader(task, JR_MAX(task->config->grace_ms, LAST_WORDS_MS));
    on_output_changed(task);
}

static void on_order_timer(void *ctx)
{
    struct task *task = ctx;
    JR_AUTO_BUF struct jr_buf due = task->orders;
    task->orders = (struct jr_buf){0};
    const struct jr_order *orders = (const struct jr_order *)(void *)due.data;
    for (size_t i = 0; i < due.len / sizeof *orders; i++) {
        if (orders[i].kind == JR_ORDER_FINISH)
            finish(task, orders[i].status);
        else
            jr_agent_obey(task->agent, &orders[i]);
    }
}

static void on_signal(struct task *task, int signo, bool from_terminal)
{
    if (signo == SIGTSTP) {
        jr_agent_suspend(task->agent);
    } else if (task->stage == RUNNING) {
        jr_agent_signalled(task->agent, signo, from_terminal);
    } else if (signo != SIGUSR1 && signo != SIGUSR2) {
        jr_timer_free(task->exit_timer);
        task->exit_timer = NULL;
        limit_wait_for_reader(task, LAST_WORDS_MS);
    }
}

static void on_notices(void *ctx, int events)
{
    struct task *task = ctx;
    unsigned char notice;
    ssize_t got = read(jr_watch_fd(task->notices), &notice, 1);
    if (got == 1) {
        on_signal(task, notice & ~JR_NOTICE_FROM_TERMINAL, notice & JR_NOTICE_FROM_TERMINAL);
    } else if (got == 0) {
        /* Only SIGKILL, or the like, ends the guard before us. */
        jr_watch_set(task->notices, 0);
        task->guard_is_gone = true;
        on_signal(task, SIGKILL, false);
    }
}

static void on_own_signal(void *ctx, int events)
{
    struct task *task = ctx;
    struct signalfd_siginfo info;
    if (read(jr_watch_fd(task->signals), &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD)
        jr_agent_reap(task->agent);
    else
        on_signal(task, (int)info.ssi_signo, false);
}

/* Schedulers signal the guard and the agent alike. Only SIGTERM is safe to count twice, so the
 * others stay blocked here, and arrive as the guard's notices. */
static int watch_signals(struct task *task, int notices, struct jr_error *err)
{
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGCHLD);
    sigaddset(&own, SIGTERM);
    int fd = signalfd(-1, &own, SFD_CLOEXEC);
    if (fd < 0)
        return jr_error_sys(err, JR_EXIT_LOST, errno, "cannot watch for signals");
    task->signals = jr_watch_new(fd, on_own_signal, task);
    task->notices = jr_watch_new(notices, on_notices, task);
    return 0;
}

static int check_file_limit(const struct jr_job_config *config, struct jr_error *err)
{
    int64_t limit = jr_raise_file_limit();
    int needed = config->local_size * FILES_PER_RANK + OTHER_FILES;
    if (limit >= needed)
        return 0;
    jr_error_set(err, JR_EXIT_USAGE, "%d ranks need %d open files, and the limit is %d",
                 config->local_size, needed, (int)limit);
    return jr_error_hint(err, "raise it with ulimit -Hn, or start fewer ranks on this host");
}

static int set_up(struct task *task, struct jr_guard guard, struct jr_error *err)
{
    const struct jr_job_config *config = task->config;
    jr_spawn_prepare();
    if (check_file_limit(config, err) < 0 || watch_signals(task, guard.notices, err) < 0)
        return -1;
    gethostname(task->host, sizeof task->host - 1);
    task->hosts[0] = task->host;
    task->facts = (struct jr_job_facts){config->job_id, config->size, 1, task->hosts, 0};
    task->coordinator_timer = jr_timer_new(on_coordinator_timer, task);
    task->order_timer = jr_timer_new(on_order_timer, task);
    task->console = jr_console_new(on_output_changed, task);
    if (config->log_dir != NULL &&
        (task->logs = jr_log_folder_open(config->log_dir, on_output_changed, task, err)) == NULL)
        return -1;

    task->coordinator = jr_coordinator_new(
        jr_loop_now(),
        (struct jr_coordinator_config){.size = config->size,
                                       .tasks = 1,
                                       .grace_ms = config->grace_ms,
                                       .failure_grace_ms = config->failure_grace_ms,
                                       .incarnation = jr_random(),
                                       .stock = config->service == JR_SERVICE_STOCK},
        (struct jr_coordinator_hooks){task, on_reply, on_order, on_say});
    task->agent = jr_agent_new(
        (struct jr_agent_setup){config, &task->scratch, task->console, task->logs, 0, guard.group},
        (struct jr_agent_hooks){task, on_event, on_call, on_cancel}, err);
    return task->agent != NULL ? 0 : -1;
}

static void tear_down(struct task *task)
{
    jr_agent_free(task->agent);
    jr_coordinator_free(task->coordinator);
    jr_log_folder_close(task->logs);
    jr_console_free(task->console);
    jr_watch_free(task->signals);
    jr_watch_free(task->notices);
    jr_timer_free(task->coordinator_timer);
    jr_timer_free(task->order_timer);
    jr_timer_free(task->exit_timer);
    jr_buf_free(&task->orders);
    jr_loop_close();
}

static int run_agent(void *ctx, struct jr_guard guard)
{
    struct task *task = ctx;
    struct jr_error err;
    if (jr_loop_init(&err) < 0)
        return jr_error_print(&err);
    if (set_up(task, guard, &err) == 0) {
        if (is_recording(task))
            record(task, jr_job_started_json(&task->facts));
        jr_agent_start_ranks(task->agent);
        jr_loop_run();
    } else {
        task->status = jr_error_print(&err);
    }
    tear_down(task);
    return task->status;
}

int jr_task_run(const struct jr_job_config *config)
{
    struct task task = {.config = config};
    struct jr_error err;
    jr_guard_block_signals();
    if (jr_scratch_make(&task.scratch, &err) < 0)
        return jr_error_print(&err);
    int status = jr_guard_run(run_agent, &task, task.scratch.path);
    jr_scratch_free(&task.scratch);
    return status;
}
