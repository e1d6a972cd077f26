/* The lead: feeds the coordinator from its own agent and from the links, and routes its answers. */
#include "job/lead_state.h"
#include "report/trace.h"

struct jr_job_facts jr_lead_facts(const struct jr_lead *lead)
{
    const struct jr_roster *roster = &lead->roster;
    return (struct jr_job_facts){roster->job_id, roster->size, roster->tasks, roster->hosts, 0};
}

bool jr_lead_is_recording(const struct jr_lead *lead)
{
    return jr_task_logs(lead->task) != NULL || jr_log_enabled(JR_LOG_INFO);
}

void jr_lead_record(struct jr_lead *lead, char *json)
{
    if (json != NULL && jr_task_logs(lead->task) != NULL)
        jr_log_folder_add_event(jr_task_logs(lead->task), json);
    if (json != NULL)
        jr_log(JR_LOG_INFO, "%s", json);
    free(json);
}

static void rearm(struct jr_lead *lead)
{
    jr_timer_set(lead->coordinator_timer, jr_coordinator_deadline(lead->coordinator));
}

static void on_event(void *ctx, const struct jr_event *event)
{
    struct jr_lead *lead = ctx;
    if (lead->verdict != NULL)
        return;
    if (jr_lead_is_recording(lead)) {
        struct jr_job_facts facts = jr_lead_facts(lead);
        jr_lead_record(lead, jr_event_json(&facts, event));
    }
    if (lead->coordinator == NULL) {
        jr_joining_event(lead, event);
        return;
    }
    jr_coordinator_event(lead->coordinator, jr_loop_now(), event);
    rearm(lead);
}

static void on_call(void *ctx, struct jr_caller caller, const struct jr_request *request)
{
    struct jr_lead *lead = ctx;
    jr_log_call(caller, request);
    jr_coordinator_call(lead->coordinator, jr_loop_now(), caller, request);
    rearm(lead);
}

static void on_cancel(void *ctx, struct jr_caller caller)
{
    jr_coordinator_cancel(((struct jr_lead *)ctx)->coordinator, caller);
}

static void on_coordinator_timer(void *ctx)
{
    struct jr_lead *lead = ctx;
    jr_coordinator_tick(lead->coordinator, jr_loop_now());
    rearm(lead);
}

static void on_reply(void *ctx, struct jr_caller caller, const struct jr_reply *reply)
{
    struct jr_lead *lead = ctx;
    jr_log_reply(caller, reply);
    if (caller.task == lead->config->task)
        jr_task_reply(lead->task, caller.id, reply);
    else
        jr_link_server_send(lead->server, caller.task,
                            &(struct jr_message){JR_MESSAGE_REPLY, caller.id, .reply = *reply});
}

static void on_order(void *ctx, int task, const struct jr_order *order)
{
    struct jr_lead *lead = ctx;
    if (order->kind == JR_ORDER_FINISH)
        jr_parting_begin(lead, jr_coordinator_verdict(lead->coordinator));
    else if (task == lead->config->task)
        jr_task_order(lead->task, order);
    else
        jr_link_server_send(lead->server, task,
                            &(struct jr_message){JR_MESSAGE_ORDER, .order = *order});
}

static void on_say(void *ctx, enum jr_log_level level, const char *text)
{
    jr_log(level, "%s", text);
}

void jr_lead_start_coordinator(struct jr_lead *lead)
{
    const struct jr_job_config *config = lead->config;
    lead->coordinator = jr_coordinator_new(
        jr_loop_now(),
        (struct jr_coordinator_config){
            .size = lead->roster.size,
            .tasks = config->tasks,
            .lead = config->task,
            .silence_ms = config->tasks > 1 ? config->joining.heartbeat_timeout_ms : 0,
            .grace_ms = config->grace_ms,
            .failure_grace_ms = config->failure_grace_ms,
            .incarnation = jr_random(),
            .stock = config->service == JR_SERVICE_STOCK,
            .independent = config->independent},
        (struct jr_coordinator_hooks){lead, on_reply, on_order, on_say});
}

static bool accept_event(struct jr_lead *lead, int task, struct jr_event event)
{
    if (jr_event_is_of_a_rank(event.kind) &&
        !(lead->roster.is_formed && jr_roster_has_rank(&lead->roster, task, event.rank)))
        return false;
    event.task = task;
    on_event(lead, &event);
    return true;
}

static bool accept_message(struct jr_lead *lead, int task, const struct jr_message *message)
{
    struct jr_caller caller = {task, message->id};
    switch (message->kind) {
    case JR_MESSAGE_READY:
        return jr_joining_ready(lead, task, message->stock_port);
    case JR_MESSAGE_EVENT:
        return accept_event(lead, task, message->event);
    case JR_MESSAGE_CALL:
        if (lead->coordinator == NULL || message->id <= lead->followers[task].last_call)
            return false;
        lead->followers[task].last_call = message->id;
        on_call(lead, caller, &message->request);
        return true;
    case JR_MESSAGE_CANCEL:
        if (lead->coordinator != NULL)
            on_cancel(lead, caller);
        return lead->coordinator != NULL;
    default:
        return false;
    }
}

static bool on_message(void *ctx, int task, struct jr_message *message)
{
    struct jr_lead *lead = ctx;
    if (lead->verdict == NULL)
        return accept_message(lead, task, message);
    if (lead->has_released)
        jr_parting_inform(lead, task);
    return true;
}

static void on_link_lost(void *ctx, int task, const char *why)
{
    struct jr_lead *lead = ctx;
    jr_roster_vacate(&lead->roster, task);
    if (lead->verdict != NULL) {
        jr_task_proceed(lead->task);
    } else if (lead->coordinator == NULL) {
        jr_log(JR_LOG_WARN,
               "task %d on %s left before the job had formed: %s; waiting for it again", task,
               lead->roster.hosts[task], why);
    } else {
        struct jr_failure failure = {.kind = JR_FAILURE_LOST_TASK,
                                     .rank = -1,
                                     .status = JR_EXIT_LOST,
                                     .detail = (char *)why,
                                     .hint = (char *)JR_LOST_TASK_HINT};
        on_event(lead, &(struct jr_event){JR_EVENT_TASK_LOST, task, -1, .failure = &failure});
    }
}

static void free_lead(void *ctx)
{
    struct jr_lead *lead = ctx;
    jr_joining_stop(lead);
    jr_link_server_free(lead->server);
    jr_coordinator_free(lead->coordinator);
    jr_timer_free(lead->coordinator_timer);
    jr_timer_free(lead->parting_timer);
    jr_failure_free(lead->early_verdict.cause);
    jr_roster_free(&lead->roster);
    free(lead->followers);
    free(lead);
}

struct jr_role jr_lead_new(struct jr_task *task, struct jr_job_config *config)
{
    struct jr_joining *joining = &config->joining;
    struct jr_hello hello = jr_task_hello(task);
    struct jr_lead *lead = jr_alloc(1, sizeof *lead);
    lead->task = task;
    lead->config = config;
    lead->followers = jr_alloc((size_t)config->tasks, sizeof *lead->followers);
    lead->began = jr_loop_now();
    lead->coordinator_timer = jr_timer_new(on_coordinator_timer, lead);
    jr_roster_init(&lead->roster, &hello, joining->expected_hosts);
    if (joining->listener >= 0) {
        lead->run = jr_random();
        lead->server = jr_link_server_new(
            jr_take_fd(&joining->listener),
            &(struct jr_greeting){hello.job_id, hello.tasks, joining->has_token, hello.instance},
            (struct jr_welcome){lead->run, joining->heartbeat_timeout_ms},
            (struct jr_link_server_hooks){lead, jr_joining_admit, on_message, on_link_lost});
    }
    jr_joining_begin(lead);
    return (struct jr_role){{lead, on_event, on_call, on_cancel},
                            jr_joining_task_ended,
                            jr_parting_sum_up,
                            jr_parting_may_exit,
                            free_lead};
}
