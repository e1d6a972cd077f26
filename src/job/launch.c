/* Starting one rank. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/spawn.h"
#include "job/agent_state.h"
#include "job/rank_plan.h"

static bool has_controlling_terminal(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (tcgetpgrp(fd) >= 0)
            return true;
    }
    return false;
}

static struct jr_output_options output_options(const struct jr_rank *rank, bool interactive)
{
    const struct jr_agent_setup *setup = &rank->agent->setup;
    const struct jr_job_config *config = setup->config;
    /* A tag would get in the way of line editing. */
    bool on_terminal = interactive && jr_console_is_terminal(setup->console, JR_STDOUT);
    struct jr_output_options options = {
        .console = setup->console,
        .rank = rank->rank,
        .shown =
            config->shown == NULL || config->shown[rank->rank] || (interactive && config->size > 1),
        .tagged = config->tag == JR_TAG_ALWAYS ||
                  (config->tag == JR_TAG_AUTO && config->size > 1 && !on_terminal),
        .alone = config->size == 1,
        .interactive = interactive,
    };
    struct jr_log_folder *logs = rank->agent->logs;
    if (logs != NULL) {
        options.log_writer = jr_log_folder_writer(logs);
        options.log = jr_log_folder_add_rank(logs, setup->attempt, rank->rank);
    }
    return options;
}

static int spawn_planned(struct jr_rank *rank, const struct jr_rank_plan *plan, bool interactive,
                         struct jr_error *err)
{
    JR_AUTO_FREE char *path =
        jr_find_program(plan->argv.items[0], jr_env_get(&plan->env, "PATH"), err);
    if (path == NULL)
        return -1;
    JR_AUTO_CLOSE int no_input = interactive ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (!interactive && no_input < 0)
        return jr_error_sys(err, JR_EXIT_LOST, errno, "cannot open /dev/null");
    int outputs[JR_CHANNELS];
    rank->output = jr_output_new(output_options(rank, interactive), outputs, err);
    if (rank->output == NULL)
        return -1;

    /* As part of the shell's foreground job, a rank reads the terminal, stops and resumes as any
     * program does, and nothing is taken from the rest of a pipeline. */
    rank->in_foreground = interactive && has_controlling_terminal();
    struct jr_spawn spawn = {
        .path = path,
        .argv = plan->argv.items,
        .envp = plan->env.items,
        .stdio = {interactive ? STDIN_FILENO : no_input, outputs[JR_STDOUT], outputs[JR_STDERR]},
        .group = rank->in_foreground ? rank->agent->setup.foreground_group : 0,
        .cpus = plan->cpus,
    };
    pid_t pid = jr_spawn(&spawn, err);
    close(outputs[JR_STDOUT]);
    close(outputs[JR_STDERR]);
    rank->pid = JR_MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

int jr_rank_launch(struct jr_rank *rank, struct jr_error *err)
{
    const struct jr_agent_setup *setup = &rank->agent->setup;
    int local_rank = rank->rank - setup->config->first_rank;
    struct jr_rank_plan plan;
    jr_rank_plan_make(&plan, setup->config, setup->scratch, setup->attempt, local_rank);
    int result = spawn_planned(rank, &plan, local_rank == setup->config->interactive, err);
    jr_rank_plan_free(&plan);
    return result;
}
