/* What the parts of the lead share. Only they include this. */
#pragma once

#include "coord/coordinator.h"
#include "job/role.h"
#include "link/server.h"
#include "report/report.h"

struct jr_follower_state {
    uint64_t last_call;
    bool knows_the_end;
};

struct jr_lead {
    struct jr_task *task;
    struct jr_job_config *config;
    struct jr_roster roster;
    struct jr_link_server *server;       /* NULL in a job of one task */
    struct jr_follower_state *followers; /* by task */
    uint64_t run;
    int64_t began;

    /* Until the job has formed. */
    struct jr_timer *joining_timer;
    int64_t join_by, remind_at;
    int stock_port;
    struct jr_dialer *twin_search;
    struct jr_verdict early_verdict;

    /* From then on. */
    struct jr_coordinator *coordinator;
    struct jr_timer *coordinator_timer;

    /* Once it is over. */
    const struct jr_verdict *verdict;
    struct jr_timer *parting_timer;
    bool awaits_latecomers, has_released, has_waited_enough;
    int informed;
};

/* lead.c */
struct jr_job_facts jr_lead_facts(const struct jr_lead *lead);
/* Whether anyone would see an event. */
bool jr_lead_is_recording(const struct jr_lead *lead);
/* Takes over `json`, which may be NULL. */
void jr_lead_record(struct jr_lead *lead, char *json);
void jr_lead_start_coordinator(struct jr_lead *lead);

/* lead_joining.c */
void jr_joining_begin(struct jr_lead *lead);
void jr_joining_stop(struct jr_lead *lead);
enum jr_admission jr_joining_admit(void *ctx, const struct jr_hello *hello, struct jr_error *why);
/* False if the task said so twice. */
bool jr_joining_ready(struct jr_lead *lead, int task, int stock_port);
void jr_joining_event(struct jr_lead *lead, const struct jr_event *event);
void jr_joining_task_ended(void *ctx, int task, int status);

/* lead_parting.c */
/* Writes the report, and then tells every task. `verdict` outlives the lead's run. */
void jr_parting_begin(struct jr_lead *lead, const struct jr_verdict *verdict);
void jr_parting_inform(struct jr_lead *lead, int task);
void jr_parting_sum_up(void *ctx);
bool jr_parting_may_exit(void *ctx);
