/* RUNNING -> SETTLING -> STOPPING -> FINISHED
 *
 * A failure starts SETTLING, in which nothing is killed, so that every death seen there is real:
 * the first to be reported is often only a peer's "connection closed". Once the verdict is in, no
 * death counts. A stop signal skips SETTLING, and a healthy job goes straight to FINISHED. */
#include "coord/coordinator.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/rankset.h"
#include "base/text.h"
#include "coord/blame.h"
#include "coord/echoes.h"
#include "coord/watchdog.h"

enum phase { RUNNING, SETTLING, STOPPING, FINISHED };

struct rank {
    int task;
    int joins;       /* how often it was claimed */
    bool has_failed; /* and is on its way out by itself */
    bool has_left, ended;
};

struct task {
    bool polled, done, is_lost;
};

struct jr_coordinator {
    struct jr_coordinator_config config;
    struct jr_coordinator_hooks hooks;
    struct jr_service *service;
    struct jr_blame *blame;
    struct jr_watchdog *watchdog;
    struct rank *ranks;
    struct task *tasks;
    int64_t began, now;

    int joins;                   /* the most of any rank */
    struct jr_claim first_claim; /* of the latest round of joining */
    int earliest_quitter;        /* the ended rank with the fewest joins, or -1 */
    int left_count;              /* of the ranks that have left the job or ended */
    int64_t warn_of_stragglers_at;

    enum phase phase;
    int unpolled, busy_tasks;
    int64_t settle_by, kill_at, kill_culprit_at;
    bool interrupted;
    bool has_warned[UINT8_MAX + 1]; /* by topic */
    struct jr_echoes echoes[NSIG];
    struct jr_verdict verdict;
};

static void say(struct jr_coordinator *co, enum jr_log_level level, const char *format, ...)
    JR_PRINTF(3, 4);

static void say(struct jr_coordinator *co, enum jr_log_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    JR_AUTO_FREE char *text = jr_vformat(format, args);
    va_end(args);
    co->hooks.say(co->hooks.ctx, level, text);
}

static int job_status(const struct jr_coordinator *co)
{
    const struct jr_verdict *verdict = &co->verdict;
    if (verdict->cause == NULL || !co->config.may_restart)
        return verdict->status;
    return verdict->stop_signal != 0 ? JR_EXIT_SIGNAL_BASE + verdict->stop_signal : 0;
}

static void order_all(void *ctx, struct jr_order order)
{
    struct jr_coordinator *co = ctx;
    order.status = job_status(co);
    for (int task = 0; task < co->config.tasks; task++)
        co->hooks.order(co->hooks.ctx, task, &order);
}

static void signal_all(struct jr_coordinator *co, int signo, int spared)
{
    order_all(co, (struct jr_order){.kind = JR_ORDER_SIGNAL, .signo = signo, .rank = spared});
}

static void kill_now(struct jr_coordinator *co)
{
    if (co->kill_culprit_at != JR_NEVER) /* else all are killed, and an order goes to every task */
        co->kill_at = co->kill_culprit_at = co->now;
}

/* A rank that is already exiting gets to run its exit handlers. */
static int spared_rank(const struct jr_coordinator *co)
{
    const struct jr_failure *cause = co->verdict.cause;
    bool exiting = cause != NULL && cause->rank >= 0 && co->ranks[cause->rank].has_failed &&
                   !co->ranks[cause->rank].ended;
    return exiting && co->now < co->kill_culprit_at ? cause->rank : -1;
}

static void decide_failure(struct jr_coordinator *co)
{
    struct jr_verdict *verdict = &co->verdict;
    verdict->outcome = JR_OUTCOME_FAILED;
    verdict->cause = jr_failure_copy(jr_blame_cause(co->blame));
    verdict->status = verdict->cause->status;
    for (int rank = 0; rank < co->config.size; rank++)
        verdict->stopped[rank] = !co->ranks[rank].ended && rank != verdict->cause->rank &&
                                 !co->tasks[co->ranks[rank].task].is_lost;

    co->phase = STOPPING;
    co->kill_at = jr_after(co->now, co->config.failure_grace_ms);
    co->kill_culprit_at = JR_MAX(co->kill_at, co->now + JR_EXIT_ALLOWANCE_MS);
    if (co->config.failure_grace_ms > 0)
        signal_all(co, SIGTERM, spared_rank(co));
}

static void begin_settling(struct jr_coordinator *co)
{
    if (co->phase != RUNNING)
        return;
    co->phase = SETTLING;
    co->settle_by = co->now + JR_BLAME_WINDOW_MS;
    for (int task = 0; task < co->config.tasks; task++) {
        co->tasks[task].polled = co->tasks[task].is_lost;
        co->unpolled += !co->tasks[task].is_lost;
    }
    order_all(co, (struct jr_order){.kind = JR_ORDER_POLL});
}

static struct jr_failure *stamp(const struct jr_coordinator *co, struct jr_failure *failure)
{
    failure->after_ms = co->now - co->began;
    if (failure->rank >= 0)
        failure->task = co->ranks[failure->rank].task;
    return failure;
}

static void add_failure(struct jr_coordinator *co, struct jr_failure *failure)
{
    jr_blame_add(co->blame, stamp(co, failure));
}

/* Schedulers signal every process of a job at once, so a rank's death can come before our notice.
 */
static bool died_of_stop_signal(const struct jr_failure *failure)
{
    int signo = failure->status - JR_EXIT_SIGNAL_BASE;
    return signo == SIGTERM || signo == SIGINT || signo == SIGHUP;
}

/* While ranks only say that a peer is missing, a task that does not answer is the likely cause. */
static int64_t settling_deadline(const struct jr_coordinator *co)
{
    bool suspects_a_task = co->unpolled > 0 && jr_blame_cause(co->blame)->is_communication;
    return co->settle_by + (suspects_a_task ? co->config.silence_ms : 0);
}

static bool cause_is_settled(const struct jr_coordinator *co)
{
    const struct jr_failure *cause = jr_blame_cause(co->blame);
    return co->now >= settling_deadline(co) ||
           (co->unpolled == 0 && !cause->is_communication && !died_of_stop_signal(cause));
}

static void on_service_failed(void *ctx, enum jr_fault fault, int rank, const char *message)
{
    static const struct {
        enum jr_failure_kind kind;
        int status;
        const char *hint;
    } faults[] = {
        [JR_FAULT_NEVER_JOINED] = {JR_FAILURE_JOIN_TIMEOUT, JR_EXIT_LOST,
                                   "if ranks take that long to reach JAX, pass a larger "
                                   "initialization_timeout to jax.distributed.initialize()"},
        [JR_FAULT_SILENT] = {JR_FAILURE_HANG, JR_EXIT_HANG,
                             "the process was frozen: check whether it was stopped, or its host "
                             "was swapping"},
        [JR_FAULT_NEVER_SHUT_DOWN] = {JR_FAILURE_HANG, JR_EXIT_HANG,
                                      "call jax.distributed.shutdown() on all ranks or on none, "
                                      "or pass a larger shutdown_timeout_seconds"},
        [JR_FAULT_REPORTED] = {JR_FAILURE_EXCEPTION, 1, NULL},
    };
    struct jr_coordinator *co = ctx;
    struct jr_failure *failure =
        jr_failure_new(faults[fault].kind, rank, faults[fault].status, jr_strdup(message));
    failure->hint = jr_strdup(faults[fault].hint);
    add_failure(co, failure);
    /* The service's news makes every rank abort, so later deaths are of our own making. */
    if (co->phase <= SETTLING)
        decide_failure(co);
}

static void on_service_reply(void *ctx, struct jr_caller caller, const struct jr_reply *reply)
{
    struct jr_coordinator *co = ctx;
    co->hooks.reply(co->hooks.ctx, caller, reply);
}

static void on_surveyed(void *ctx, const char *stacks)
{
    struct jr_coordinator *co = ctx;
    co->hooks.surveyed(co->hooks.ctx, stacks);
}

static void on_let_down(void *ctx, int rank, int absent)
{
    struct jr_coordinator *co = ctx;
    jr_blame_let_down(co->blame, rank, absent);
}

/* A rank that ends before it joins leaves the others waiting in initialize(). */
static void check_for_stranded_ranks(struct jr_coordinator *co)
{
    int needed = co->first_claim.options.recoverable ? 1 : co->joins;
    if (co->earliest_quitter < 0 || co->ranks[co->earliest_quitter].joins >= needed)
        return;
    if (co->phase == RUNNING) {
        struct jr_failure *failure = jr_failure_new(
            JR_FAILURE_EXIT, co->earliest_quitter, 1,
            jr_strdup("exited with status 0 without joining, while other ranks waited for it"));
        failure->hint = jr_strdup("every rank must use JAX, or none; for ranks that work apart, "
                                  "pass --init off");
        add_failure(co, failure);
        begin_settling(co);
    } else if (co->phase == STOPPING && co->verdict.cause == NULL && needed == 1) {
        kill_now(co); /* a job that never formed has nothing to save */
    }
}

static void mark_left(struct jr_coordinator *co, int rank, bool has_left)
{
    bool is_first = co->left_count == 0;
    co->left_count += has_left - co->ranks[rank].has_left;
    co->ranks[rank].has_left = has_left;
    if (co->left_count == 0 || co->config.independent)
        co->warn_of_stragglers_at = JR_NEVER;
    else if (is_first)
        co->warn_of_stragglers_at = co->now + JR_STRAGGLING_MS;
}

static void warn_of_stragglers(struct jr_coordinator *co)
{
    co->warn_of_stragglers_at = JR_NEVER;
    JR_AUTO_FREE bool *running = jr_alloc((size_t)co->config.size, sizeof *running);
    for (int rank = 0; rank < co->config.size; rank++)
        running[rank] = !co->ranks[rank].has_left;
    JR_AUTO_BUF struct jr_buf stragglers = {0};
    JR_AUTO_BUF struct jr_buf finished = {0};
    int count = jr_rankset_describe(&stragglers, running, co->config.size);
    for (int rank = 0; rank < co->config.size; rank++)
        running[rank] = !running[rank];
    jr_rankset_describe(&finished, running, co->config.size);
    if (count > 0)
        say(co, JR_LOG_WARN, "%s still running %s after %s ended; jaxrun stacks shows where",
            stragglers.data, jr_duration_text(JR_STRAGGLING_MS).text, finished.data);
}

static void on_claim(struct jr_coordinator *co, const struct jr_event *event)
{
    const struct jr_claim *claim = event->claim;
    struct rank *rank = &co->ranks[event->rank];
    struct jr_order order = {.kind = JR_ORDER_ADMIT, .rank = event->rank};
    if (rank->joins == co->joins) {
        if (claim->stock && claim->why_stock != NULL && !co->verdict.stock)
            say(co, JR_LOG_WARN, "using JAX's own coordination service (--service stock): %s",
                claim->why_stock);
        co->joins++;
        co->first_claim = *claim;
        co->verdict.stock = claim->stock;
        jr_service_configure(co->service, claim->options);
    }
    if (claim->stock == co->first_claim.stock) {
        rank->joins++;
        mark_left(co, event->rank, false);
        jr_blame_rank_back(co->blame, event->rank);
        if (event->rank == 0) /* whose options JAX's own service would have */
            jr_service_configure(co->service, claim->options);
    } else {
        order.kind = JR_ORDER_REFUSE;
        snprintf(order.reason, sizeof order.reason,
                 "this rank (jaxlib %s) and another (jaxlib %s) need different coordination "
                 "services; give all ranks the same JAX and the same TLS settings",
                 claim->jaxlib, co->first_claim.jaxlib);
    }
    co->hooks.order(co->hooks.ctx, event->task, &order);
    check_for_stranded_ranks(co);
}

static void on_rank_failed(struct jr_coordinator *co, const struct jr_event *event)
{
    co->ranks[event->rank].has_failed = true;
    add_failure(co, jr_failure_copy(event->failure));
    if (!co->first_claim.options.recoverable && !co->config.independent)
        begin_settling(co);
    else if (co->phase == RUNNING && co->config.size > 1)
        say(co, JR_LOG_WARN, "rank %d failed, and the others go on as %s: %s", event->rank,
            co->config.independent ? "they are independent" : "the job is recoverable",
            event->failure->detail);
}

static void on_rank_ended(struct jr_coordinator *co, int rank)
{
    co->ranks[rank].ended = true;
    mark_left(co, rank, true);
    if (co->earliest_quitter < 0 || co->ranks[rank].joins < co->ranks[co->earliest_quitter].joins)
        co->earliest_quitter = rank;
    check_for_stranded_ranks(co);
}

static void on_stop_signal(struct jr_coordinator *co, int signo)
{
    bool impatient = signo == SIGQUIT || signo == SIGKILL || (signo == SIGINT && co->interrupted);
    co->interrupted |= signo == SIGINT;
    if (co->verdict.stop_signal == 0)
        co->verdict.stop_signal = signo;
    const struct jr_failure *cause = jr_blame_cause(co->blame);
    if (co->phase == SETTLING && !cause->is_communication && !died_of_stop_signal(cause))
        decide_failure(co);

    if (co->phase <= SETTLING) {
        co->phase = STOPPING;
        co->verdict.outcome = jr_outcome_of_signal(signo);
        co->verdict.status = JR_EXIT_SIGNAL_BASE + signo;
        co->kill_at = co->kill_culprit_at = jr_after(co->now, co->config.grace_ms);
        if (!impatient) {
            say(co, JR_LOG_ERROR, "received %s: the ranks have %s to end%s",
                jr_signal_name(signo).text, jr_duration_text(co->config.grace_ms).text,
                signo == SIGINT ? "; interrupt again to kill them now" : "");
            signal_all(co, signo, -1);
        }
        check_for_stranded_ranks(co);
    } else if (signo == SIGINT && !impatient) {
        signal_all(co, signo, -1);
    }
    if (impatient)
        kill_now(co);
}

static void mark_polled(struct jr_coordinator *co, int task)
{
    if (co->phase == SETTLING && !co->tasks[task].polled) {
        co->tasks[task].polled = true;
        co->unpolled--;
    }
}

static void mark_done(struct jr_coordinator *co, int task)
{
    co->busy_tasks -= !co->tasks[task].done;
    co->tasks[task].done = true;
}

static void on_signal(struct jr_coordinator *co, int task, int signo)
{
    if (jr_is_echo(&co->echoes[signo], co->now, task, co->config.tasks))
        return;
    if (jr_signal_stops_job(signo))
        on_stop_signal(co, signo);
    else
        signal_all(co, signo, -1);
}

static void on_task_lost(struct jr_coordinator *co, const struct jr_event *event)
{
    /* The job needs nothing more from a task whose ranks have ended, but for the lead. */
    if (!co->tasks[event->task].done || event->task == co->config.lead) {
        struct jr_failure *failure = jr_failure_copy(event->failure);
        failure->task = event->task;
        add_failure(co, failure);
        begin_settling(co);
    }
    co->tasks[event->task].is_lost = true;
    mark_polled(co, event->task);
    mark_done(co, event->task);
}

static void watch_over_ranks(struct jr_coordinator *co)
{
    if (co->phase != RUNNING || co->busy_tasks == 0) {
        jr_watchdog_stand_down(co->watchdog);
        co->warn_of_stragglers_at = JR_NEVER;
    }
    if (co->now >= co->warn_of_stragglers_at)
        warn_of_stragglers(co);
    struct jr_failure *hang = jr_watchdog_advance(co->watchdog, co->now);
    if (hang != NULL) {
        add_failure(co, hang);
        begin_settling(co);
    }
}

/* Takes every step that is due. */
static void advance(struct jr_coordinator *co)
{
    watch_over_ranks(co);
    if (co->busy_tasks == 0 && jr_blame_cause(co->blame) != NULL)
        begin_settling(co); /* a failure that the other ranks outlived */
    if (co->phase == SETTLING && cause_is_settled(co))
        decide_failure(co);
    if (co->phase == STOPPING && co->now >= JR_MIN(co->kill_at, co->kill_culprit_at)) {
        int spared = spared_rank(co);
        co->kill_at = JR_NEVER;
        if (spared < 0)
            co->kill_culprit_at = JR_NEVER;
        order_all(co, (struct jr_order){.kind = JR_ORDER_KILL, .rank = spared});
    }
    if (co->busy_tasks == 0 && (co->phase == RUNNING || co->phase == STOPPING)) {
        co->phase = FINISHED;
        order_all(co, (struct jr_order){.kind = JR_ORDER_FINISH});
    }
}

void jr_coordinator_event(struct jr_coordinator *co, int64_t now, const struct jr_event *event)
{
    if (co->phase == FINISHED)
        return;
    co->now = now;
    if (jr_event_is_of_a_rank(event->kind))
        co->ranks[event->rank].task = event->task;
    jr_watchdog_event(co->watchdog, now, event);
    switch (event->kind) {
    case JR_EVENT_RANK_STARTED:
    case JR_EVENT_RANK_STACK:
    case JR_EVENT_IDLE:
    case JR_EVENT_STACKS_SENT:
        break;
    case JR_EVENT_RANK_CLAIMED:
        on_claim(co, event);
        break;
    case JR_EVENT_RANK_LEFT:
        mark_left(co, event->rank, true);
        jr_blame_rank_left(co->blame, stamp(co, jr_failure_copy(event->failure)));
        break;
    case JR_EVENT_RANK_RELEASED:
        jr_service_rank_gone(co->service, event->rank);
        break;
    case JR_EVENT_RANK_SILENT:
        jr_service_rank_silent(co->service, event->rank);
        break;
    case JR_EVENT_RANK_FAILED:
        on_rank_failed(co, event);
        break;
    case JR_EVENT_RANK_ENDED:
        on_rank_ended(co, event->rank);
        break;
    case JR_EVENT_POLLED:
        mark_polled(co, event->task);
        break;
    case JR_EVENT_SIGNAL:
        on_signal(co, event->task, event->signo);
        break;
    case JR_EVENT_WARNING:
        say(co, co->has_warned[event->status] ? JR_LOG_DEBUG : JR_LOG_WARN, "%s", event->text);
        co->has_warned[event->status] = true;
        break;
    case JR_EVENT_TASK_LOST:
        on_task_lost(co, event);
        break;
    case JR_EVENT_TASK_DONE:
        mark_done(co, event->task);
        break;
    }
    advance(co);
}

void jr_coordinator_call(struct jr_coordinator *co, int64_t now, struct jr_caller caller,
                         const struct jr_request *request)
{
    co->now = now;
    jr_service_call(co->service, now, caller, request);
}

void jr_coordinator_cancel(struct jr_coordinator *co, struct jr_caller caller)
{
    jr_service_cancel(co->service, caller);
}

int64_t jr_coordinator_deadline(struct jr_coordinator *co)
{
    int64_t own = co->phase == SETTLING   ? settling_deadline(co)
                  : co->phase == STOPPING ? JR_MIN(co->kill_at, co->kill_culprit_at)
                                          : co->warn_of_stragglers_at;
    if (co->phase == FINISHED)
        return JR_NEVER;
    int64_t service = jr_service_deadline(co->service);
    int64_t watchdog = jr_watchdog_deadline(co->watchdog);
    return JR_MIN(own, JR_MIN(service, watchdog));
}

void jr_coordinator_tick(struct jr_coordinator *co, int64_t now)
{
    co->now = now;
    jr_service_tick(co->service, now);
    advance(co);
}

void jr_coordinator_request_survey(struct jr_coordinator *co, int64_t now)
{
    jr_watchdog_request_survey(co->watchdog, now);
}

enum jr_rank_state jr_coordinator_rank_state(const struct jr_coordinator *co, int rank)
{
    const struct rank *known = &co->ranks[rank];
    if (known->ended)
        return JR_RANK_ENDED;
    if (known->joins < JR_MAX(co->joins, 1) &&
        (!co->first_claim.options.recoverable || known->joins == 0))
        return JR_RANK_NOT_JOINED;
    return known->has_left || known->has_failed ? JR_RANK_LEAVING : JR_RANK_JOINED;
}

bool jr_coordinator_task_is_done(const struct jr_coordinator *co, int task)
{
    return co->tasks[task].done;
}

const struct jr_service *jr_coordinator_service(const struct jr_coordinator *co)
{
    return co->service;
}

const struct jr_verdict *jr_coordinator_verdict(const struct jr_coordinator *co)
{
    return &co->verdict;
}

struct jr_coordinator *jr_coordinator_new(int64_t now, struct jr_coordinator_config config,
                                          struct jr_coordinator_hooks hooks)
{
    struct jr_coordinator *co = jr_alloc(1, sizeof *co);
    co->config = config;
    co->hooks = hooks;
    co->service = jr_service_new(
        config.size, config.incarnation,
        (struct jr_service_hooks){co, on_service_reply, on_service_failed, on_let_down});
    co->blame = jr_blame_new(config.size);
    co->watchdog = jr_watchdog_new(now, config.size, config.tasks, config.hang_timeout_ms,
                                   (struct jr_watchdog_hooks){co, order_all, on_surveyed});
    co->warn_of_stragglers_at = JR_NEVER;
    co->ranks = jr_alloc((size_t)config.size, sizeof *co->ranks);
    co->tasks = jr_alloc((size_t)config.tasks, sizeof *co->tasks);
    co->began = co->now = now;
    co->earliest_quitter = -1;
    co->busy_tasks = config.tasks;
    co->verdict.stock = config.stock;
    co->verdict.stopped = jr_alloc((size_t)config.size, sizeof *co->verdict.stopped);
    return co;
}

void jr_coordinator_free(struct jr_coordinator *co)
{
    if (co == NULL)
        return;
    jr_service_free(co->service);
    jr_blame_free(co->blame);
    jr_watchdog_free(co->watchdog);
    jr_failure_free(co->verdict.cause);
    free(co->verdict.stopped);
    for (size_t i = 0; i < JR_COUNT(co->echoes); i++)
        jr_echoes_free(&co->echoes[i]);
    free(co->ranks);
    free(co->tasks);
    free(co);
}
