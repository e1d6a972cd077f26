/* Wires the agent, the task's role, the signals and the output to one event loop. */
#include "job/task.h"

#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "base/spawn.h"
#include "job/role.h"
#include "job/signals.h"
#include "link/briefing.h"

/* Two pipes, a log, the shim's socket and pidfd, and JAX's socket. */
#define FILES_PER_RANK 6
#define OTHER_FILES 48
/* Once told to stop, this is the least that a slow reader of our output gets. */
#define LAST_WORDS_MS 500

enum stage { RUNNING, KILLING, DRAINING, FLUSHING };

struct jr_task {
    struct jr_job_config *config;
    struct jr_scratch scratch;
    char host[JR_MAX_NAME + 1];
    uint64_t instance;
    struct jr_role role;

    struct jr_console *console;
    struct jr_log_folder *logs;
    struct jr_agent *agent;
    struct jr_signals *signals;
    struct jr_notice_reader *notices;
    struct jr_timer *step_timer, *exit_timer;
    struct jr_buf orders; /* of struct jr_order: the coordinator cannot be re-entered */

    enum stage stage;
    bool has_started, ranks_are_running, is_abandoned;
    enum jr_outcome outcome;
    int status;
};

struct jr_hello jr_task_hello(const struct jr_task *task)
{
    const struct jr_job_config *config = task->config;
    return (struct jr_hello){config->job_id, task->host,         config->task,  config->tasks,
                             config->size,   config->local_size, task->instance};
}

struct jr_log_folder *jr_task_logs(const struct jr_task *task)
{
    return task->logs;
}

struct jr_failure jr_fault_as_failure(struct jr_error *fault)
{
    return (struct jr_failure){.kind = JR_FAILURE_EXIT,
                               .rank = -1,
                               .status = fault->status,
                               .detail = fault->message,
                               .hint = fault->hint[0] != '\0' ? fault->hint : NULL};
}

void jr_task_proceed(struct jr_task *task)
{
    jr_timer_set(task->step_timer, 0);
}

void jr_task_order(struct jr_task *task, const struct jr_order *order)
{
    jr_buf_add(&task->orders, order, sizeof *order);
    jr_task_proceed(task);
}

void jr_task_reply(struct jr_task *task, uint64_t id, const struct jr_reply *reply)
{
    jr_agent_reply(task->agent, id, reply);
}

static void kill_ranks(struct jr_task *task)
{
    jr_task_order(task, &(struct jr_order){.kind = JR_ORDER_KILL, .rank = -1});
}

void jr_task_end(struct jr_task *task, enum jr_outcome outcome, int status)
{
    if (task->stage != RUNNING)
        return;
    task->stage = KILLING;
    task->outcome = outcome;
    task->status = status;
    kill_ranks(task);
}

/* Leaves without waiting for a reader that may never read again. */
static void abandon_output(void *ctx)
{
    struct jr_task *task = ctx;
    jr_remove_tree(task->scratch.path);
    _exit(task->status);
}

static void limit_wait_for_reader(struct jr_task *task, int64_t ms)
{
    jr_timer_set(task->exit_timer, jr_after(jr_loop_now(), ms));
}

static void begin_draining(struct jr_task *task)
{
    task->stage = DRAINING;
    jr_remove_tree(task->scratch.path);
    if (task->is_abandoned)
        limit_wait_for_reader(task, LAST_WORDS_MS);
    else if (task->outcome == JR_OUTCOME_PREEMPTED || task->outcome == JR_OUTCOME_CANCELLED)
        limit_wait_for_reader(task, JR_MAX(task->config->grace_ms, LAST_WORDS_MS));
}

/* The summary comes after the last of the ranks' output, and the exit after that is written. */
static void on_output_changed(void *ctx)
{
    struct jr_task *task = ctx;
    if (task->stage < DRAINING && task->agent != NULL)
        jr_agent_resume_output(task->agent);
    bool drained =
        task->stage == DRAINING && (task->agent == NULL || jr_agent_drain_output(task->agent));
    bool logs_idle = task->logs == NULL || jr_log_folder_idle(task->logs);
    if (drained && logs_idle) {
        task->stage = FLUSHING;
        task->role.sum_up(task->role.coordinator.ctx);
    }
    if (task->stage == FLUSHING && jr_console_idle(task->console) &&
        task->role.may_exit(task->role.coordinator.ctx))
        jr_loop_stop();
}

static void on_step(void *ctx)
{
    struct jr_task *task = ctx;
    JR_AUTO_BUF struct jr_buf due = task->orders;
    task->orders = (struct jr_buf){0};
    const struct jr_order *orders = (const struct jr_order *)(void *)due.data;
    for (size_t i = 0; i < due.len / sizeof *orders && task->has_started; i++)
        jr_agent_obey(task->agent, &orders[i]);
    if (task->stage == KILLING && !task->ranks_are_running)
        begin_draining(task);
    if (task->stage >= DRAINING)
        on_output_changed(task);
}

static void on_event(void *ctx, const struct jr_event *event)
{
    struct jr_task *task = ctx;
    if (event->kind == JR_EVENT_TASK_DONE) {
        task->ranks_are_running = false;
        jr_task_proceed(task);
    }
    if (task->stage == RUNNING)
        task->role.coordinator.event(task->role.coordinator.ctx, event);
}

static void on_call(void *ctx, struct jr_caller caller, const struct jr_request *request)
{
    const struct jr_agent_hooks *coordinator = &((struct jr_task *)ctx)->role.coordinator;
    coordinator->call(coordinator->ctx, caller, request);
}

static void on_cancel(void *ctx, struct jr_caller caller)
{
    const struct jr_agent_hooks *coordinator = &((struct jr_task *)ctx)->role.coordinator;
    coordinator->cancel(coordinator->ctx, caller);
}

static void on_signal(void *ctx, int signo, bool from_terminal)
{
    struct jr_task *task = ctx;
    if (signo == SIGCHLD) {
        if (task->ranks_are_running)
            jr_agent_reap(task->agent);
    } else if (signo == SIGTSTP) {
        if (task->ranks_are_running)
            jr_agent_suspend(task->agent);
        else
            raise(SIGSTOP);
    } else if (task->stage >= DRAINING) {
        if (signo != SIGUSR1 && signo != SIGUSR2)
            limit_wait_for_reader(task, LAST_WORDS_MS);
    } else if (task->ranks_are_running) {
        jr_agent_signalled(task->agent, signo, from_terminal);
    } else {
        on_event(task,
                 &(struct jr_event){JR_EVENT_SIGNAL, .task = task->config->task, .signo = signo});
    }
}

/* Whoever waited for this task is gone. */
static void abandon(struct jr_task *task, const char *why)
{
    task->is_abandoned = true;
    if (task->config->tasks == 1 || task->stage >= DRAINING) {
        on_signal(task, SIGKILL, false);
        return;
    }
    struct jr_failure failure = {
        .kind = JR_FAILURE_LOST_TASK, .rank = -1, .status = JR_EXIT_LOST, .detail = (char *)why};
    on_event(task, &(struct jr_event){JR_EVENT_TASK_LOST, .task = task->config->task, .rank = -1,
                                      .failure = &failure});
    kill_ranks(task);
}

static void on_guard_gone(void *ctx)
{
    abandon(ctx, "its jaxrun was killed");
}

static void on_notice(void *ctx, struct jr_notice notice)
{
    struct jr_task *task = ctx;
    if (notice.kind == JR_NOTICE_SIGNAL)
        on_signal(task, notice.value, false);
    else if (notice.kind == JR_NOTICE_HANG_UP)
        abandon(task, "the jaxrun that started it is gone, or their connection broke");
    else if (notice.task < task->config->tasks && task->stage == RUNNING)
        task->role.task_ended(task->role.coordinator.ctx, notice.task, notice.value);
}

static int check_file_limit(const struct jr_job_config *config, struct jr_error *err)
{
    int64_t limit = jr_raise_file_limit();
    int links = config->is_lead && config->tasks > 1 ? config->tasks : 0;
    int needed = config->local_size * FILES_PER_RANK + links + OTHER_FILES;
    if (limit >= needed)
        return 0;
    jr_error_set(err, JR_EXIT_USAGE, "%d ranks%s need %d open files, and the limit is %d",
                 config->local_size, links > 0 ? " and the links to the other tasks" : "", needed,
                 (int)limit);
    return jr_error_hint(err, "raise it with ulimit -Hn, or start fewer ranks on this host");
}

static int prepare(struct jr_task *task, uint64_t run, struct jr_error *err)
{
    const struct jr_job_config *config = task->config;
    if (check_file_limit(config, err) < 0)
        return -1;
    jr_log_folder_close(task->logs); /* from a lead that went away before the job formed */
    task->logs = NULL;
    if (config->log_dir != NULL &&
        (task->logs = jr_log_folder_open(config->log_dir, run, config->is_lead, on_output_changed,
                                         task, err)) == NULL)
        return -1;
    if (task->agent == NULL)
        task->agent =
            jr_agent_new((struct jr_agent_setup){config, &task->scratch, task->console, 0,
                                                 jr_signals_foreground(task->signals)},
                         (struct jr_agent_hooks){task, on_event, on_call, on_cancel}, err);
    return task->agent != NULL ? 0 : -1;
}

bool jr_task_prepare(struct jr_task *task, uint64_t run)
{
    struct jr_error err;
    if (task->config->fault.status == 0 && prepare(task, run, &err) < 0)
        task->config->fault = err;
    return task->config->fault.status == 0;
}

bool jr_task_has_ranks(const struct jr_task *task)
{
    return task->ranks_are_running;
}

int jr_task_stock_port(const struct jr_task *task)
{
    return jr_agent_stock_port(task->agent);
}

void jr_task_start_ranks(struct jr_task *task, const struct jr_start *start)
{
    if (start != NULL) {
        task->config->size = start->size;
        task->config->first_rank = start->first_rank;
    }
    task->has_started = task->ranks_are_running = true;
    jr_agent_start_ranks(task->agent, start, task->logs);
}

static void tear_down(struct jr_task *task)
{
    jr_agent_free(task->agent);
    task->role.free(task->role.coordinator.ctx);
    jr_log_folder_close(task->logs);
    jr_console_free(task->console);
    jr_notice_reader_free(task->notices);
    jr_timer_free(task->step_timer);
    jr_timer_free(task->exit_timer);
    jr_buf_free(&task->orders);
}

static int run_agent(void *ctx, struct jr_guard guard)
{
    struct jr_task *task = ctx;
    struct jr_job_config *config = task->config;
    struct jr_error err;
    jr_spawn_prepare();
    if (jr_loop_init(&err) < 0 ||
        (task->signals = jr_signals_new(
             guard, (struct jr_signal_hooks){task, on_signal, on_guard_gone}, &err)) == NULL)
        return jr_error_print(&err);
    gethostname(task->host, sizeof task->host - 1);
    task->instance = jr_random();
    task->step_timer = jr_timer_new(on_step, task);
    task->exit_timer = jr_timer_new(abandon_output, task);
    task->console = jr_console_new(on_output_changed, task);
    if (config->notices >= 0)
        task->notices = jr_notice_reader_new(config->notices, on_notice, task);
    task->role = config->is_lead ? jr_lead_new(task, config) : jr_follower_new(task, config);
    jr_loop_run();
    tear_down(task);
    jr_signals_free(task->signals);
    jr_loop_close();
    return task->status;
}

int jr_task_run(struct jr_job_config *config)
{
    struct jr_task task = {.config = config};
    struct jr_error err;
    jr_guard_block_signals();
    if (jr_scratch_make(&task.scratch, &err) < 0)
        return jr_error_print(&err);
    int status = jr_guard_run(run_agent, &task, task.scratch.path, &config->joining.listener);
    jr_scratch_free(&task.scratch);
    return status;
}
