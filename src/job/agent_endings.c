/* How ranks end: reaping them, telling why, and killing what they left behind. */
#include <signal.h>
#include <sys/wait.h>

#include "base/log.h"
#include "job/agent_state.h"
#include "job/diagnose.h"
#include "ranks/children.h"

static struct jr_span pid_key(const pid_t *pid)
{
    return (struct jr_span){(const char *)pid, sizeof *pid};
}

void jr_rank_await_end(struct jr_rank *rank)
{
    jr_map_add(&rank->agent->by_pid, &rank->by_pid, pid_key(&rank->pid));
    rank->agent->running++;
}

void jr_rank_report_failure(struct jr_rank *rank, const struct jr_failure *failure)
{
    jr_rank_cancel_if_interrupted(rank);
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

void jr_rank_announce_end(struct jr_rank *rank, int status)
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

    jr_rank_cancel_if_interrupted(rank);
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
    jr_rank_announce_end(rank, status);
}

static void finish(struct jr_agent *agent)
{
    agent->done = true;
    jr_timer_set(agent->give_up, JR_NEVER);
    jr_agent_emit(agent, (struct jr_event){.kind = JR_EVENT_TASK_DONE});
}

void jr_agent_give_up(void *ctx)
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

void jr_agent_await_kills(struct jr_agent *agent)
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
        jr_agent_await_kills(agent);
    else
        finish(agent);
}

static bool is_dying(const struct jr_rank *rank)
{
    if (rank->pid == 0 || rank->failure_reported)
        return false;
    return rank->holder_vanished || jr_process_is_dying(rank->pid) ||
           (rank->holder != NULL && jr_process_is_dying(jr_shim_pid(rank->holder)));
}

void jr_agent_answer_poll(struct jr_agent *agent)
{
    agent->awaited = 0;
    for (int i = 0; i < jr_agent_size(agent); i++) {
        agent->ranks[i].awaited = is_dying(&agent->ranks[i]);
        agent->awaited += agent->ranks[i].awaited;
    }
    if (agent->awaited == 0)
        jr_agent_emit(agent, (struct jr_event){.kind = JR_EVENT_POLLED});
}
