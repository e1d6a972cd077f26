/* What the parts of the coordinator share. Only they include this. */
#pragma once

#include <signal.h>

#include "coord/blame.h"
#include "coord/coordinator.h"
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

/* coordinator.c */
void jr_co_say(struct jr_coordinator *co, enum jr_log_level level, const char *format, ...)
    JR_PRINTF(3, 4);
struct jr_failure *jr_co_stamp(const struct jr_coordinator *co, struct jr_failure *failure);
void jr_co_add_failure(struct jr_coordinator *co, struct jr_failure *failure);

/* phases.c */
void jr_co_order_all(void *ctx, struct jr_order order);
void jr_co_signal_all(struct jr_coordinator *co, int signo, int spared);
void jr_phase_kill_now(struct jr_coordinator *co);
void jr_phase_decide_failure(struct jr_coordinator *co);
void jr_phase_begin_settling(struct jr_coordinator *co);
void jr_phase_stop(struct jr_coordinator *co, int signo);
void jr_phase_mark_polled(struct jr_coordinator *co, int task);
void jr_phase_advance(struct jr_coordinator *co);
int64_t jr_phase_deadline(const struct jr_coordinator *co);

/* attendance.c */
void jr_attendance_check_for_stranded(struct jr_coordinator *co);
void jr_attendance_mark_left(struct jr_coordinator *co, int rank, bool has_left);
void jr_attendance_claimed(struct jr_coordinator *co, const struct jr_event *event);
void jr_attendance_failed(struct jr_coordinator *co, const struct jr_event *event);
void jr_attendance_ended(struct jr_coordinator *co, int rank);
void jr_attendance_watch(struct jr_coordinator *co);
