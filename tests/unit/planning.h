/* Cases for the device planner: a row says what goes in, and what one rank gets or why none does.
 * Variables are written as a shell's words. */
#pragma once

#include "base/buf.h"
#include "check.h"
#include "devices/plan.h"

/* Later designators override the defaults. */
#pragma GCC diagnostic ignored "-Woverride-init"
#define OPTIONS(...) .options = {.slot = -1, .slice_id = -1, __VA_ARGS__}

#define PRESET_OPTIONS .custom_prng = true, .prng = "rbg", .matmul_precision = "HIGHEST"
#define PRESET                                                                                     \
    " JAX_ENABLE_CUSTOM_PRNG=1 JAX_DEFAULT_PRNG_IMPL=rbg JAX_DEFAULT_MATMUL_PRECISION=highest"

struct expectation {
    const char *error; /* part of the message and hint; the rest is then unused */
    int ranks;         /* 0 is 1 */
    int rank;          /* the one that is looked at */
    const char *has;   /* NAME=VALUE in its environment, or !NAME */
    const char *only;  /* all that the plan sets */
    const char *cpus;  /* NULL: not pinned */
    const char *warning;
};

static inline struct jr_strings words_of(const char *text)
{
    struct jr_strings words = {0};
    struct jr_error err;
    assert_int_equal(jr_strings_add_words(&words, text != NULL ? text : "", &err), 0);
    return words;
}

static inline int take_preferred_port(void *ctx, int preferred)
{
    return preferred;
}

static inline void expect_error(const char *row, const struct jr_error *err, const char *part)
{
    JR_AUTO_FREE char *text = jr_format("%s; %s", err->message, err->hint);
    if (part == NULL || strstr(text, part) == NULL || err->status != JR_EXIT_USAGE)
        fail_msg("%s: status %d: %s", row, err->status, text);
}

/* Returns how many there are. */
static inline size_t expect_variables(const char *row, const struct jr_strings *env,
                                      const char *text)
{
    JR_AUTO_STRINGS struct jr_strings wanted = words_of(text);
    for (size_t i = 0; i < wanted.count; i++) {
        char *value = wanted.items[i];
        const char *name = strsep(&value, "=");
        const char *got = jr_env_get(env, name + (*name == '!'));
        if (value == NULL ? got != NULL : got == NULL || strcmp(got, value) != 0)
            fail_msg("%s: %s is '%s'", row, name, got != NULL ? got : "(unset)");
    }
    return wanted.count;
}

static inline void expect_rank(const char *row, const struct jr_strings *inherited,
                               const struct jr_rank_devices *rank, const struct expectation *want)
{
    JR_AUTO_STRINGS struct jr_strings env = {0};
    jr_strings_add_all(&env, inherited->items);
    jr_rank_devices_apply(rank, &env);
    expect_variables(row, &env, want->has);
    if (want->only != NULL && expect_variables(row, &rank->set, want->only) != rank->set.count)
        fail_msg("%s: %zu variables are set", row, rank->set.count);
    JR_AUTO_FREE char *cpus = rank->pinned ? jr_cpu_list_text(&rank->cpus) : jr_strdup("none");
    if (strcmp(cpus, want->cpus != NULL ? want->cpus : "none") != 0)
        fail_msg("%s: pinned to %s", row, cpus);
}

static inline void expect_plan(const char *row, const struct jr_device_request *request,
                               const struct expectation *want)
{
    struct jr_device_plan plan;
    struct jr_error err;
    if (jr_device_plan_make(request, &plan, &err) < 0) {
        expect_error(row, &err, want->error);
        return;
    }
    if (want->error != NULL || plan.rank_count != JR_MAX(want->ranks, 1))
        fail_msg("%s: planned %d ranks", row, plan.rank_count);
    const char *warning = plan.warnings.count > 0 ? plan.warnings.items[0] : "";
    if (want->warning != NULL ? strstr(warning, want->warning) == NULL : *warning != '\0')
        fail_msg("%s: the warning is '%s'", row, warning);
    expect_rank(row, request->env, &plan.ranks[want->rank], want);
    jr_device_plan_free(&plan);
}
