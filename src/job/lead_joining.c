/* The lead, until the job has formed: who is here, who is missing, and when to give up. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/rankset.h"
#include "base/text.h"
#include "detect/hostlist.h"
#include "job/lead_state.h"

/* Most jobs have formed by then, and never pay for the search. */
#define TWIN_SEARCH_DELAY_MS 2000

void jr_joining_stop(struct jr_lead *lead)
{
    jr_timer_free(lead->joining_timer);
    jr_dialer_free(lead->twin_search);
    lead->joining_timer = NULL;
    lead->twin_search = NULL;
}

static void give_up(struct jr_lead *lead, enum jr_outcome outcome, int status)
{
    jr_joining_stop(lead);
    lead->early_verdict.outcome = outcome;
    lead->early_verdict.status = status;
    lead->early_verdict.stock = lead->config->service == JR_SERVICE_STOCK;
    jr_parting_begin(lead, &lead->early_verdict);
}

static void fail(struct jr_lead *lead, int task, const struct jr_failure *failure)
{
    struct jr_failure *cause = lead->early_verdict.cause = jr_failure_copy(failure);
    cause->task = task;
    cause->after_ms = jr_loop_now() - lead->began;
    give_up(lead, JR_OUTCOME_FAILED, cause->status);
}

static void fail_to_start(struct jr_lead *lead, struct jr_error *fault)
{
    struct jr_failure failure = jr_fault_as_failure(fault);
    fail(lead, lead->config->task, &failure);
}

/* Appends "2 of 16 tasks", and to `who`, "tasks 7,12 on gpu[07,12]". Returns the first of them. */
static int describe_missing(const struct jr_roster *roster, struct jr_buf *count,
                            struct jr_buf *who)
{
    JR_AUTO_FREE bool *missing = jr_alloc((size_t)roster->tasks, sizeof *missing);
    JR_AUTO_FREE const char **hosts = jr_alloc((size_t)roster->tasks, sizeof *hosts);
    size_t host_count = 0;
    int first = -1;
    for (int task = 0; task < roster->tasks; task++) {
        missing[task] = roster->seats[task].state != JR_SEAT_READY;
        const char *host = missing[task] ? roster->hosts[task] : NULL;
        if (host != NULL && (host_count == 0 || strcmp(hosts[host_count - 1], host) != 0))
            hosts[host_count++] = host;
        first = missing[task] && first < 0 ? task : first;
    }
    jr_buf_printf(count, "%d of %d tasks", jr_set_describe(who, "task", missing, roster->tasks),
                  roster->tasks);
    if (host_count > 0) {
        jr_buf_add_text(who, " on ");
        jr_hostlist_describe(who, hosts, host_count);
    }
    return first;
}

static char *where_to_reach(const struct jr_lead *lead)
{
    const struct jr_strings *names = &lead->config->joining.lead.hosts;
    return jr_host_and_port(names->count > 0 ? names->items[0] : jr_task_hello(lead->task).host,
                            lead->config->joining.listening_port);
}

static void on_timer(void *ctx)
{
    struct jr_lead *lead = ctx;
    JR_AUTO_BUF struct jr_buf count = {0};
    JR_AUTO_BUF struct jr_buf who = {0};
    int first = describe_missing(&lead->roster, &count, &who);
    struct jr_short_text waited = jr_duration_text(jr_loop_now() - lead->began);
    if (jr_loop_now() < lead->join_by) {
        jr_log(JR_LOG_WARN, "%s have not joined after %s: %s", count.data, waited.text, who.data);
        lead->remind_at = jr_loop_now() + JR_REMINDER_MS;
        jr_timer_set(lead->joining_timer, JR_MIN(lead->remind_at, lead->join_by));
        return;
    }
    JR_AUTO_FREE char *address = where_to_reach(lead);
    JR_AUTO_FREE char *detail =
        jr_format("%s did not join within %s: %s", count.data, waited.text, who.data);
    JR_AUTO_FREE char *hint = jr_format(
        "check that jaxrun started there and can reach %s, or raise --join-timeout", address);
    fail(lead, first,
         &(struct jr_failure){JR_FAILURE_JOIN_TIMEOUT, -1, .status = JR_EXIT_LOST, .detail = detail,
                              .hint = hint});
}

enum jr_admission jr_joining_admit(void *ctx, const struct jr_hello *hello, struct jr_error *why)
{
    struct jr_lead *lead = ctx;
    enum jr_admission admission = jr_roster_admit(&lead->roster, hello, why);
    /* The task now leaves its deadline to us, as only the lead knows whom to name. */
    if (admission == JR_ADMITTED && lead->joining_timer != NULL) {
        lead->join_by = JR_MIN(lead->join_by, jr_loop_now() + hello->patience_ms);
        jr_timer_set(lead->joining_timer, JR_MIN(lead->remind_at, lead->join_by));
    }
    return admission;
}

/* A host's own name often gives loopback, so the address is the one that another host came to. */
static struct jr_address_text own_address(const struct jr_lead *lead)
{
    for (int task = 0; task < lead->roster.tasks; task++) {
        if (task == lead->config->task)
            continue;
        struct jr_address_text address = jr_local_address(jr_link_server_fd(lead->server, task));
        if (!address.is_loopback)
            return address;
    }
    return (struct jr_address_text){"127.0.0.1", true};
}

static struct jr_address_text address_of(const struct jr_lead *lead, int task,
                                         struct jr_address_text own)
{
    if (task == lead->config->task)
        return own;
    struct jr_address_text address = jr_remote_address(jr_link_server_fd(lead->server, task));
    return address.is_loopback ? own : address;
}

static void start_all_tasks(struct jr_lead *lead)
{
    const struct jr_roster *roster = &lead->roster;
    struct jr_address_text own = own_address(lead), rank0 = address_of(lead, 0, own);
    struct jr_start start = {.size = roster->size,
                             .rank0_address = rank0.text,
                             .rank0_host = roster->hosts[0],
                             .stock_port = lead->stock_port};
    for (int task = 0; task < roster->tasks; task++) {
        struct jr_address_text address = address_of(lead, task, own);
        start.first_rank = roster->seats[task].first_rank;
        start.address = address.text;
        jr_link_server_send(lead->server, task,
                            &(struct jr_message){JR_MESSAGE_START, .start = start});
    }
    start.first_rank = roster->seats[roster->lead].first_rank;
    start.address = own.text;
    jr_task_start_ranks(lead->task, &start);
}

static void form(struct jr_lead *lead)
{
    struct jr_error err;
    if (jr_roster_form(&lead->roster, &err) < 0) {
        fail_to_start(lead, &err);
        return;
    }
    jr_joining_stop(lead);
    if (jr_lead_is_recording(lead)) {
        struct jr_job_facts facts = jr_lead_facts(lead);
        jr_lead_record(lead, jr_job_started_json(&facts));
    }
    jr_lead_start_coordinator(lead);
    if (lead->server != NULL)
        start_all_tasks(lead);
    else
        jr_task_start_ranks(lead->task, NULL);
}

bool jr_joining_ready(struct jr_lead *lead, int task, int stock_port)
{
    if (!jr_roster_mark_ready(&lead->roster, task))
        return false;
    if (task != lead->config->task)
        jr_log(JR_LOG_DEBUG, "task %d has joined, from %s", task, lead->roster.hosts[task]);
    if (task == 0)
        lead->stock_port = stock_port;
    if (lead->roster.ready_count == lead->roster.tasks)
        form(lead);
    return true;
}

void jr_joining_event(struct jr_lead *lead, const struct jr_event *event)
{
    int signo = event->signo;
    if (event->kind == JR_EVENT_TASK_LOST) {
        lead->awaits_latecomers = event->failure->kind == JR_FAILURE_EXIT;
        fail(lead, event->task, event->failure);
    } else if (event->kind == JR_EVENT_SIGNAL && signo != SIGUSR1 && signo != SIGUSR2) {
        jr_log(JR_LOG_ERROR, "received %s before the job had formed", jr_signal_name(signo).text);
        give_up(lead, jr_outcome_of_signal(signo), JR_EXIT_SIGNAL_BASE + signo);
    }
}

void jr_joining_task_ended(void *ctx, int task, int status)
{
    struct jr_lead *lead = ctx;
    if (lead->coordinator == NULL && lead->verdict == NULL)
        fail(lead, task,
             &(struct jr_failure){JR_FAILURE_LOST_TASK, -1, .status = status,
                                  .detail = (char *)"it ended before the job had formed"});
}

/* A second task with the lead's index connects to no one, so no one would refuse it. */
static void on_lead_found(void *ctx, int fd, bool is_self)
{
    struct jr_lead *lead = ctx;
    struct jr_error err;
    jr_error_set(&err, JR_EXIT_LOST, "a duplicate index: this job's lead already runs at %s",
                 jr_remote_address(fd).text);
    jr_error_hint(&err, JR_DUPLICATE_HINT);
    close(fd);
    if (!is_self)
        fail_to_start(lead, &err);
}

static void on_other_lead_found(void *ctx, const struct jr_error *why)
{
    jr_log(JR_LOG_WARN, "the other tasks will not find this lead, as its address leads to %s",
           why->message);
}

static void on_first_turn(void *ctx)
{
    struct jr_lead *lead = ctx;
    const struct jr_joining *joining = &lead->config->joining;
    jr_joining_stop(lead);
    if (!jr_task_prepare(lead->task, lead->run)) {
        lead->awaits_latecomers = lead->server != NULL;
        fail_to_start(lead, &lead->config->fault);
        return;
    }
    lead->join_by = lead->began + joining->join_timeout_ms;
    lead->remind_at = lead->began + JR_FIRST_REMINDER_MS;
    lead->joining_timer = jr_timer_new(on_timer, lead);
    jr_timer_set(lead->joining_timer, JR_MIN(lead->remind_at, lead->join_by));
    if (lead->server != NULL)
        jr_log(JR_LOG_DEBUG, "listening for the other tasks on port %d", joining->listening_port);
    if (lead->server != NULL && joining->lead.hosts.count > 0) {
        struct jr_hello own = jr_task_hello(lead->task);
        lead->twin_search = jr_dialer_new(
            &joining->lead,
            (struct jr_greeting){own.job_id, own.tasks, joining->has_token, own.instance},
            TWIN_SEARCH_DELAY_MS,
            (struct jr_dialer_hooks){lead, on_lead_found, on_other_lead_found});
    }
    jr_joining_ready(lead, lead->config->task, jr_task_stock_port(lead->task));
}

/* On the loop's first turn, since the task does not know its role yet. */
void jr_joining_begin(struct jr_lead *lead)
{
    lead->joining_timer = jr_timer_new(on_first_turn, lead);
    jr_timer_set(lead->joining_timer, 0);
}
