#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "io/sockets.h"
#include "job/agent_state.h"
#include "job/diagnose.h"
#include "ranks/children.h"

/* Two presses of Ctrl-C this close together are meant for jaxrun, not for the foreground rank. */
#define DOUBLE_PRESS_MS 2000

static int local_size(const struct jr_agent *agent)
{
    return agent->setup->config->local_size;
}

static struct jr_span pid_key(const pid_t *pid)
{
    return (struct jr_span){(const char *)pid, sizeof *pid};
}

void jr_agent_emit(struct jr_agent *agent, struct jr_event event)
{
    event.task = agent->setup->config->task;
    agent->hooks.event(agent->hooks.ctx, &event);
}

struct jr_rank *jr_agent_rank(struct jr_agent *agent, int rank)
{
    int index = rank - agent->setup->config->first_rank;
    return index >= 0 && index < local_size(agent) ? &agent->ranks[index] : NULL;
}

static void emit_signal(struct jr_agent *agent, int signo)
{
    jr_agent_emit(agent, (struct jr_event){JR_EVENT_SIGNAL, .signo = signo});
}

/* A Ctrl-C belongs to the foreground rank, which may be in a debugger. If that rank then ends, the
 * user meant to cancel the job. */
static void cancel_if_interrupted(const struct jr_rank *rank)
{
    struct jr_agent *agent = rank->agent;
    int64_t pressed_at = agent->terminal_interrupt_at;
    int64_t lasts_ms = JR_MAX(agent->setup->config->grace_ms, DOUBLE_PRESS_MS);
    if (rank->in_foreground && pressed_at != 0 && jr_loop_now() - pressed_at <= lasts_ms) {
        agent->terminal_interrupt_at = 0;
        emit_signal(agent, SIGINT);
    }
}

void jr_rank_report_failure(struct jr_rank *rank, const struct jr_failure *failure)
{
    cancel_if_interrupted(rank);
    if (rank->failure_reported || rank->killed)
        return;
    rank->failure_reported = true;
    jr_agent_emit(rank->agent,
                  (struct jr_event){JR_EVENT_RANK_FAILED, .rank = rank->rank, .failure = failure});
}

static struct jr_failure *explain(struct jr_rank *rank, int status, int signo)
{
    const struct jr_failure *inner = rank->inner_failure;
    if (signo == 0 && inner != NULL && (rank->inner_was_holder || inner->status == status)) {
        struct jr_failure *failure = jr_failure_copy(inner);
        /* 137 is the wrapper's word for our own kill of a Python that would not finish exiting. */
        if (status != JR_EXIT_SIGNAL_BASE + SIGKILL)
            failure->status = status;
        return failure;
    }
    /* A shell passes on its child's signal as a status. */
    bool relayed = rank->holder_vanished && !rank->holder_was_rank;
    if (signo == 0 && relayed && status > JR_EXIT_SIGNAL_BASE &&
        status < JR_EXIT_SIGNAL_BASE + NSIG)
        signo = status - JR_EXIT_SIGNAL_BASE;
    JR_AUTO_FREE char *memory = signo == SIGKILL ? jr_oom_explain(rank->agent->oom) : NULL;
    jr_output_catch_up(rank->output);
    return jr_diagnose(
        (struct jr_death){rank->rank, status, signo, jr_output_last_errors(rank->output), memory});
}

static void announce_end(struct jr_rank *rank, int status)
{
    struct jr_agent *agent = rank->agent;
    jr_agent_emit(agent,
                  (struct jr_event){JR_EVENT_RANK_ENDED, .rank = rank->rank, .status = status});
    if (rank->awaited && --agent->awaited == 0)
        jr_agent_emit(agent, (struct jr_event){.kind = JR_EVENT_POLLED});
    rank->awaited = false;
}

static void on_rank_ended(struct jr_rank *rank, int wait_status)
{
    struct jr_agent *agent = rank->agent;
    int signo = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    int status = signo != 0 ? JR_EXIT_SIGNAL_BASE + signo : WEXITSTATUS(wait_status);
    jr_map_remove(&agent->by_pid, &rank->by_pid);
    rank->pid = 0;
    agent->running--;
    if (rank->holder != NULL)
        jr_shim_check(rank->holder);

    cancel_if_interrupted(rank);
    if (status == 0) {
        struct jr_failure if_needed = {
            .kind = JR_FAILURE_EXIT,
            .rank = rank->rank,
            .status = 1,
            .detail = (char *)"exited with status 0 while other ranks still needed it",
        };
        jr_agent_emit(agent, (struct jr_event){JR_EVENT_RANK_LEFT, .rank = rank->rank,
                                               .failure = &if_needed});
    } else if (!rank->failure_reported && !rank->killed) {
        struct jr_failure *failure = explain(rank, status, signo);
        jr_rank_report_failure(rank, failure);
        jr_failure_free(failure);
    }
    announce_end(rank, status);
}

static void finish(struct jr_agent *agent)
{
    agent->done = true;
    jr_timer_set(agent->give_up, JR_NEVER);
    jr_agent_emit(agent, (struct jr_event){.kind = JR_EVENT_TASK_DONE});
}

static void on_give_up(void *ctx)
{
    jr_log(JR_LOG_WARN, "some processes outlived SIGKILL; they may be stuck in a driver or a file "
                        "system, and may still hold their devices");
    ((struct jr_agent *)ctx)->has_survivors = true;
    finish(ctx);
}

bool jr_agent_has_survivors(const struct jr_agent *agent)
{
    return agent->has_survivors;
}

static void start_waiting_for_kills(struct jr_agent *agent)
{
    if (!agent->killing)
        jr_timer_set(agent->give_up, jr_loop_now() + JR_KILL_PATIENCE_MS);
    agent->killing = true;
}

void jr_agent_reap(struct jr_agent *agent)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        struct jr_map_node *node = jr_map_find(&agent->by_pid, pid_key(&pid));
        if (node != NULL)
            on_rank_ended(JR_CONTAINER(node, struct jr_rank, by_pid), status);
        else
            jr_standby_forget(agent->setup->standby, pid);
    }
    if (agent->running > 0 || agent->done)
        return;
    /* Whatever the ranks left behind goes with them. */
    if (jr_kill_children(jr_standby_pids(agent->setup->standby)) > 0)
        start_waiting_for_kills(agent);
    else
        finish(agent);
}

/* As a terminal would: to the rank and all that it started, but for those that left its group. */
static void signal_group(const struct jr_rank *rank, int signo)
{
    if (rank->pid <= 1)
        return;
    bool reached_group = !rank->in_foreground && kill(-rank->pid, signo) == 0;
    if (!reached_group || getpgid(rank->pid) != rank->pid)
        kill(rank->pid, signo);
    pid_t holder = rank->holder != NULL ? jr_shim_pid(rank->holder) : rank->pid;
    if (holder != rank->pid && (!reached_group || getpgid(holder) != rank->pid))
        jr_shim_signal(rank->holder, signo);
}

/* To the program alone: its loaders must live while it saves, and a wrapper would die of it. */
static void signal_program(const struct jr_rank *rank, int signo)
{
    if (rank->holder != NULL)
        jr_shim_signal(rank->holder, signo);
    else if (rank->pid > 1)
        kill(rank->pid, signo);
}

static void signal_ranks(struct jr_agent *agent, int signo, int spared)
{
    for (int i = 0; i < local_size(agent); i++) {
        struct jr_rank *rank = &agent->ranks[i];
        if (rank->rank == spared || (signo == SIGINT && rank->had_ctrl_c))
            continue;
        rank->killed |= signo == SIGKILL;
        if (signo == SIGTERM || signo == SIGUSR1 || signo == SIGUSR2)
            signal_program(rank, signo);
        else
            signal_group(rank, signo);
    }
}

static bool is_dying(const struct jr_rank *rank)
{
    if (rank->pid == 0 || rank->failure_reported)
        return false;
    return rank->holder_vanished || jr_process_is_dying(rank->pid) ||
           (rank->holder != NULL && jr_process_is_dying(jr_shim_pid(rank->holder)));
}

static void answer_poll(struct jr_agent *agent)
{
    agent->awaited = 0;
    for (int i = 0; i < local_size(agent); i++) {
        agent->ranks[i].awaited = is_dying(&agent->ranks[i]);
        agent->awaited += agent->ranks[i].awaited;
    }
    if (agent->awaited == 0)
        jr_agent_emit(agent, (struct jr_event){.kind = JR_EVENT_POLLED});
}

void jr_agent_obey(struct jr_agent *agent, const struct jr_order *order)
{
    switch (order->kind) {
    case JR_ORDER_ADMIT:
    case JR_ORDER_REFUSE:
        jr_claims_answer(agent, order);
        break;
    case JR_ORDER_POLL:
        answer_poll(agent);
        break;
    case JR_ORDER_SEND_IDLE:
        jr_probes_send_idleness(agent);
        break;
    case JR_ORDER_SEND_STACKS:
        jr_probes_send_stacks(agent, order->serial);
        break;
    case JR_ORDER_SIGNAL:
        signal_ranks(agent, order->signo, order->rank);
        break;
    case JR_ORDER_KILL:
        signal_ranks(agent, SIGKILL, order->rank);
        if (order->rank < 0 && !agent->done)
            start_waiting_for_kills(agent);
        break;
    case JR_ORDER_FINISH:
        break;
    }
}

void jr_agent_signalled(struct jr_agent *agent, int signo, bool from_terminal)
{
    int interactive = agent->setup->config->interactive;
    struct jr_rank *rank = interactive >= 0 ? &agent->ranks[interactive] : NULL;
    if (signo != SIGINT || !from_terminal || rank == NULL || !rank->in_foreground) {
        emit_signal(agent, signo);
        return;
    }
    int64_t previous = agent->terminal_interrupt_at;
    rank->had_ctrl_c = true;
    agent->terminal_interrupt_at = jr_loop_now();
    if (previous != 0 && jr_loop_now() - previous <= DOUBLE_PRESS_MS) {
        cancel_if_interrupted(rank);
        emit_signal(agent, SIGINT);
    } else if (rank->pid == 0 || rank->failure_reported) {
        cancel_if_interrupted(rank);
    }
}

void jr_agent_suspend(struct jr_agent *agent)
{
    signal_ranks(agent, SIGSTOP, -1);
    raise(SIGSTOP);
    jr_endpoint_excuse_silence(agent->endpoint);
    signal_ranks(agent, SIGCONT, -1);
}

void jr_agent_reply(struct jr_agent *agent, uint64_t id, const struct jr_reply *reply)
{
    jr_endpoint_reply(agent->endpoint, id, reply);
}

void jr_agent_resume_output(struct jr_agent *agent)
{
    /* Those that resume first are read first, so each takes its turn at the front. */
    agent->first_to_resume = (agent->first_to_resume + 1) % local_size(agent);
    for (int i = 0; i < local_size(agent); i++) {
        struct jr_rank *rank = &agent->ranks[(agent->first_to_resume + i) % local_size(agent)];
        if (rank->output != NULL)
            jr_output_resume(rank->output);
    }
}

bool jr_agent_drain_output(struct jr_agent *agent)
{
    bool drained = true;
    for (int i = 0; i < local_size(agent); i++)
        drained &= agent->ranks[i].output == NULL || jr_output_drain(agent->ranks[i].output);
    return drained;
}

static void on_call(void *ctx, uint64_t id, const struct jr_request *request)
{
    struct jr_agent *agent = ctx;
    agent->hooks.call(agent->hooks.ctx, (struct jr_caller){agent->setup->config->task, id},
                      request);
}

static void on_cancel(void *ctx, uint64_t id)
{
    struct jr_agent *agent = ctx;
    agent->hooks.cancel(agent->hooks.ctx, (struct jr_caller){agent->setup->config->task, id});
}

static void on_silent(void *ctx, int rank)
{
    jr_agent_emit(ctx, (struct jr_event){JR_EVENT_RANK_SILENT, .rank = rank});
}

static void on_lines(void *ctx, struct jr_span lines)
{
    struct jr_rank *rank = ctx;
    if (jr_pattern_is_in(rank->agent->setup->config->progress, lines))
        jr_probes_note_progress(rank, true);
}

static int launch_rank(struct jr_agent *agent, int local_rank, struct jr_error *err)
{
    const struct jr_agent_setup *setup = agent->setup;
    struct jr_rank *rank = &agent->ranks[local_rank];
    struct jr_launched launched;
    if (!jr_standby_take(setup->standby, local_rank, &launched) &&
        jr_launch(setup, agent->attempt, local_rank, false, &launched, err) < 0)
        return -1;
    rank->pid = launched.pid;
    rank->in_foreground = launched.in_foreground;
    rank->output = launched.output;
    struct jr_output_takers takers = {.lines = setup->config->progress ? on_lines : NULL,
                                      .ctx = rank};
    if (setup->logs != NULL) {
        takers.log_writer = jr_log_folder_writer(setup->logs);
        takers.log = jr_log_folder_add_rank(setup->logs, agent->attempt, rank->rank);
    }
    jr_output_begin(rank->output, takers);
    return 0;
}

static void launch_ranks(struct jr_agent *agent)
{
    struct jr_error err;
    int i = 0;
    jr_standby_release(agent->setup->standby, agent->attempt);
    for (; i < local_size(agent) && launch_rank(agent, i, &err) == 0; i++) {
        struct jr_rank *rank = &agent->ranks[i];
        jr_map_add(&agent->by_pid, &rank->by_pid, pid_key(&rank->pid));
        agent->running++;
        jr_agent_emit(
            agent, (struct jr_event){JR_EVENT_RANK_STARTED, .rank = rank->rank, .pid = rank->pid});
    }
    jr_standby_dismiss(agent->setup->standby);
    if (i < local_size(agent)) {
        struct jr_failure failure = {.kind = JR_FAILURE_EXIT,
                                     .rank = agent->ranks[i].rank,
                                     .status = err.status,
                                     .detail = err.message,
                                     .hint = err.hint[0] != '\0' ? err.hint : NULL};
        jr_rank_report_failure(&agent->ranks[i], &failure);
    }
    for (; i < local_size(agent); i++)
        announce_end(&agent->ranks[i], err.status);
    jr_agent_reap(agent);
}

void jr_agent_start_ranks(struct jr_agent *agent, const struct jr_start *start)
{
    const struct jr_job_config *config = agent->setup->config;
    agent->attempt = start->attempt;
    agent->may_restart = start->may_restart;
    agent->address = jr_strdup(start->address);
    agent->rank0_address = jr_strdup(start->rank0_address);
    agent->rank0_host = jr_strdup(start->rank0_host);
    agent->stock_port = start->stock_port;
    for (int i = 0; i < config->local_size; i++)
        agent->ranks[i] = (struct jr_rank){.agent = agent, .rank = config->first_rank + i};
    agent->endpoint =
        jr_endpoint_new(jr_take_fd(&agent->service_fd), config->first_rank, config->local_size,
                        JR_DEFAULT_HEARTBEAT_TIMEOUT_MS,
                        (struct jr_endpoint_hooks){agent, on_call, on_cancel, on_silent});
    agent->shims = jr_shim_server_new(jr_take_fd(&agent->shims_fd), jr_claims_hooks(agent));
    agent->oom = jr_oom_new("");
    jr_probes_start(agent);
    launch_ranks(agent);
}

int jr_agent_stock_port(const struct jr_agent *agent)
{
    return agent->stock_port;
}

struct jr_agent *jr_agent_new(const struct jr_agent_setup *setup, struct jr_agent_hooks hooks,
                              struct jr_error *err)
{
    const struct jr_job_config *config = setup->config;
    struct jr_agent *agent = jr_alloc(1, sizeof *agent);
    agent->setup = setup;
    agent->hooks = hooks;
    agent->ranks = jr_alloc((size_t)config->local_size, sizeof *agent->ranks);
    agent->reserved_port_fd = agent->shims_fd = agent->probes_fd = -1;
    agent->give_up = jr_timer_new(on_give_up, agent);
    /* Only a rank's claim tells whether JAX's own service is needed, too late to pass a port on. */
    bool needs_port = config->task == 0 && config->tasks > 1;
    if ((agent->service_fd = jr_listen_unix(setup->scratch->service_socket, SOCK_STREAM, err)) >=
            0 &&
        (agent->shims_fd = jr_listen_unix(setup->scratch->agent_socket, SOCK_SEQPACKET, err)) >=
            0 &&
        (agent->probes_fd = jr_listen_unix(setup->scratch->probe_socket, SOCK_STREAM, err)) >= 0 &&
        (!needs_port || jr_claims_reserve_port(agent, err) == 0))
        return agent;
    jr_agent_free(agent);
    return NULL;
}

void jr_agent_free(struct jr_agent *agent)
{
    if (agent == NULL)
        return;
    jr_probes_free(agent);
    jr_shim_server_free(agent->shims);
    jr_endpoint_free(agent->endpoint);
    for (int i = 0; i < local_size(agent); i++) {
        jr_output_free(agent->ranks[i].output);
        jr_failure_free(agent->ranks[i].inner_failure);
        jr_timer_free(agent->ranks[i].inner_deadline);
    }
    jr_oom_free(agent->oom);
    jr_close_at(&agent->service_fd);
    jr_close_at(&agent->shims_fd);
    jr_close_at(&agent->reserved_port_fd);
    free(agent->address);
    free(agent->rank0_address);
    free(agent->rank0_host);
    jr_timer_free(agent->give_up);
    free(agent->ranks);
    free(agent);
}
