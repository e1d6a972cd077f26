/* jaxrun [options] PROGRAM: turns the options into a job, and runs it. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/rankset.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/program.h"
#include "job/task.h"

#define DEFAULT_GRACE_MS 30000

static int choose_size(const struct jr_options *options, struct jr_job_config *config,
                       struct jr_error *err)
{
    if (options->ranks > 0 && options->ranks_per_task > 0 &&
        options->ranks != options->ranks_per_task) {
        jr_error_set(err, JR_EXIT_USAGE, "-n %d contradicts --nproc-per-node %d on one host",
                     (int)options->ranks, (int)options->ranks_per_task);
        return jr_error_hint(err, "give only one of them");
    }
    config->size = (int)JR_MAX(JR_MAX(options->ranks, options->ranks_per_task), 1);
    config->local_size = config->size;
    if (config->local_size <= JR_MAX_RANKS_PER_TASK)
        return 0;
    jr_error_set(err, JR_EXIT_USAGE, "-n %d is too many ranks for one host", config->size);
    return jr_error_hint(err, "the limit is %d", JR_MAX_RANKS_PER_TASK);
}

static bool is_set_by_jaxrun(const char *name)
{
    static const char *const names[] = {"JAXRUN_RANK",       "JAXRUN_SIZE",    "JAXRUN_LOCAL_RANK",
                                        "JAXRUN_LOCAL_SIZE", "JAXRUN_ATTEMPT", "JAXRUN_JOB_ID",
                                        "JAXRUN_TOKEN"};
    for (size_t i = 0; i < JR_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return jr_starts_with(name, "JAXRUN_SHIM_");
}

static int add_variable(const char *setting, struct jr_job_config *config, struct jr_error *err)
{
    size_t name_len = strcspn(setting, "=");
    JR_AUTO_FREE char *name = jr_strndup(setting, name_len);
    if (name_len == 0 || strpbrk(name, " \t\r\n") != NULL) {
        jr_error_set(err, JR_EXIT_USAGE, "--env cannot set a variable named '%s'", name);
        return jr_error_hint(err, "write it as --env NAME=VALUE, with no space around the =");
    }
    if (is_set_by_jaxrun(name)) {
        jr_error_set(err, JR_EXIT_USAGE, "--env cannot set %s, which is jaxrun's own", name);
        return jr_error_hint(err, "choose another name");
    }
    if (setting[name_len] == '=')
        jr_env_set(&config->env, name, "%s", setting + name_len + 1);
    else if (getenv(name) == NULL) /* otherwise the ranks inherit it */
        jr_log(JR_LOG_WARN, "--env %s passes nothing on: it is not set here", name);
    return 0;
}

static int choose_output(const struct jr_options *options, struct jr_job_config *config,
                         struct jr_error *err)
{
    config->interactive = config->size == 1 ? 0 : -1;
    if (options->interactive >= config->local_size) {
        jr_error_set(err, JR_EXIT_USAGE, "--interactive %d names no rank on this host",
                     (int)options->interactive);
        return jr_error_hint(err, "give a local rank from 0 to %d", config->local_size - 1);
    }
    if (options->interactive >= 0)
        config->interactive = (int)options->interactive;
    if (options->show_ranks == NULL || strcmp(options->show_ranks, "all") == 0)
        return 0;
    config->shown = jr_alloc((size_t)config->size, sizeof *config->shown);
    if (jr_rankset_parse(options->show_ranks, config->shown, config->size, err) < 0)
        return jr_error_prefix(err, "--show-ranks");
    return 0;
}

static int configure(const struct jr_options *options, struct jr_job_config *config,
                     struct jr_error *err)
{
    if (choose_size(options, config, err) < 0 || choose_output(options, config, err) < 0)
        return -1;
    for (size_t i = 0; i < options->env.count; i++) {
        if (add_variable(options->env.items[i], config, err) < 0)
            return -1;
    }
    return jr_choose_program(options, config, err);
}

int jr_command_run(const struct jr_options *options)
{
    JR_AUTO_FREE char *random_id = jr_format("%08" PRIx32, (uint32_t)jr_random());
    struct jr_job_config config = {
        .job_id = options->job_id != NULL ? options->job_id : random_id,
        .service = (enum jr_service_choice)options->service,
        .init = (enum jr_init_mode)options->init,
        .platform = (enum jr_platform)options->platform,
        .devices_per_proc = (int)JR_MAX(options->devices_per_proc, 0),
        .grace_ms = options->grace_ms >= 0 ? options->grace_ms : DEFAULT_GRACE_MS,
        .failure_grace_ms = JR_MAX(options->failure_grace_ms, 0),
        .log_dir = options->log_dir,
        .tag = (enum jr_tag_mode)options->tag,
    };
    struct jr_error err;
    int status =
        configure(options, &config, &err) < 0 ? jr_error_print(&err) : jr_task_run(&config);
    jr_job_config_free(&config);
    return status;
}
