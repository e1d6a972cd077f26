/* Joins what the user said with what the launcher says. */
#include "detect/placement.h"

#include <string.h>

#include "base/text.h"
#include "detect/detectors.h"
#include "detect/given.h"
#include "detect/hostfile.h"

#define OVERRIDE_ADVICE                                                                            \
    "correct that, or place each task yourself with -N, --node-rank and --coordinator; "           \
    "-N 1 --node-rank 0 runs this one alone"

static int read_host_options(const struct jr_placement_options *options, struct jr_survey *survey,
                             struct jr_error *err)
{
    if (options->hosts != NULL && options->hostfile != NULL) {
        jr_error_set(err, JR_EXIT_USAGE, "--hosts and --hostfile both name the hosts");
        return jr_error_hint(err, "give only one of them");
    }
    if (options->hosts != NULL ? jr_hosts_parse_option(options->hosts, &survey->hosts, err) < 0
                               : jr_hostfile_read(options->hostfile, &survey->hosts, err) < 0)
        return -1;
    survey->hosts_origin = jr_origin(options->hosts != NULL ? "--hosts" : "--hostfile");
    survey->fan_out = JR_FAN_OUT_SSH;
    survey->shell_is_outside = true;
    if (jr_survey_check_equal(survey, survey->given->tasks, jr_survey_host_count(survey)))
        return 0;
    jr_error_set(err, JR_EXIT_USAGE, "%s", jr_buf_text(&survey->problems));
    return jr_error_hint(err, "each host runs one task, so the list alone gives their number");
}

/* Turns a list of hosts into tasks: one on each, or on as many as were asked for. */
static void spread_over_hosts(struct jr_survey *survey)
{
    const struct jr_given *given = survey->given;
    struct jr_number hosts = jr_survey_host_count(survey);
    if (given->task.value >= 0) {
        /* Something else starts the tasks, and the others may not see this job's variables. */
        bool listed_by_user = survey->fan_out == JR_FAN_OUT_SSH;
        survey->fan_out = JR_FAN_OUT_NONE;
        free(survey->job_id);
        survey->job_id = NULL;
        if (listed_by_user) {
            jr_survey_one_task_per_host(survey);
        } else if (hosts.value > 0) {
            survey->tasks = hosts;
            jr_survey_set_coordinator_host(survey, survey->hosts.items[0].name,
                                           survey->hosts_origin.text);
        }
        return;
    }
    if (given->tasks.value > hosts.value) {
        jr_survey_check_equal(survey, given->tasks, hosts);
        return;
    }
    if (given->tasks.value > 0)
        jr_hosts_truncate(&survey->hosts, (size_t)given->tasks.value);
    survey->task = (struct jr_number){0, survey->hosts_origin};
    jr_survey_one_task_per_host(survey);
    if (survey->hosts.count == 1 && !survey->shell_is_outside)
        survey->fan_out = JR_FAN_OUT_NONE;
}

/* The launcher's job id, layout and channel hold only for the job that it started. */
static void forget_launchers_job(struct jr_survey *survey)
{
    free(survey->job_id);
    free(survey->host_of_task);
    survey->job_id = NULL;
    survey->host_of_task = NULL;
    survey->exchange = JR_EXCHANGE_NONE;
}

static void renumber(struct jr_survey *survey, struct jr_number task)
{
    if (survey->task.value >= 0 && survey->task.value != task.value) {
        free(survey->host_of_task);
        survey->host_of_task = NULL;
    }
    survey->task = task;
    survey->lead = JR_LEAD_IS_TASK_0;
    survey->exchange = JR_EXCHANGE_NONE;
}

static void apply_given_numbers(struct jr_survey *survey, bool count_is_advisory)
{
    const struct jr_given *given = survey->given;
    bool numbered_by_user = given->task.value >= 0;
    if (numbered_by_user)
        renumber(survey, given->task);
    if (given->tasks.value < 0)
        return;
    if (survey->tasks.value >= 0 && survey->tasks.value != given->tasks.value) {
        if (!numbered_by_user && !count_is_advisory) {
            jr_survey_check_equal(survey, given->tasks, survey->tasks);
            return;
        }
        forget_launchers_job(survey);
    } else if (survey->tasks.value < 0 && given->tasks.value == 1 && !numbered_by_user) {
        /* The index counts something else, such as the trials of a sweep. */
        forget_launchers_job(survey);
        renumber(survey, (struct jr_number){0, given->tasks.origin});
    }
    survey->tasks = given->tasks;
}

static int check_numbers(struct jr_survey *survey, struct jr_error *err)
{
    bool size_comes_later = survey->exchange_tells_size && survey->exchange != JR_EXCHANGE_NONE;
    if (survey->task.value < 0 && survey->tasks.value <= 1) {
        survey->task = (struct jr_number){0};
        survey->tasks.value = 1;
    } else if (survey->task.value < 0) {
        jr_error_set(err, JR_EXIT_USAGE, "%s counts the tasks, but nothing says which one this is",
                     jr_number_text(survey->tasks).text);
        return jr_error_hint(err, "give each task its --node-rank and the --coordinator, or let "
                                  "jaxrun start them with --hosts; for ranks on this host, use -n");
    } else if (survey->tasks.value < 0 && !size_comes_later) {
        bool has_variable = survey->tasks.origin.text[0] != '\0';
        jr_error_set(err, JR_EXIT_USAGE, "%s is this task's index, but %s%s",
                     jr_number_text(survey->task).text, survey->tasks.origin.text,
                     has_variable ? " is not set" : "nothing says how many tasks there are");
        return jr_error_hint(err, "give their number with -N; -N 1 runs this one alone");
    }
    return 0;
}

static int settle_numbers(struct jr_survey *survey, const struct jr_detector *launcher,
                          struct jr_error *err)
{
    bool advisory = launcher != NULL && launcher->count_is_advisory;
    if (!advisory || survey->given->tasks.value < 0)
        jr_survey_check_below(survey, survey->task, survey->tasks);
    jr_survey_check_below(survey, survey->local_task, survey->tasks);
    if (survey->problems.len > 0 && jr_given_is_complete(survey->given))
        jr_survey_free(survey);

    if (survey->problems.len == 0 && survey->fan_out != JR_FAN_OUT_NONE)
        spread_over_hosts(survey);
    if (survey->problems.len == 0)
        apply_given_numbers(survey, advisory);
    if (survey->problems.len == 0)
        jr_survey_check_below(survey, survey->task, survey->tasks);
    if (survey->problems.len == 0)
        return check_numbers(survey, err);

    jr_error_set(err, JR_EXIT_USAGE, "%s", jr_buf_text(&survey->problems));
    if (launcher != NULL)
        jr_error_prefix(err, launcher->title);
    return jr_error_hint(err, OVERRIDE_ADVICE);
}

static void note_source(struct jr_placement *placement, const char *field, struct jr_origin origin)
{
    if (origin.text[0] != '\0')
        jr_env_set(&placement->sources, field, "%s", origin.text);
}

static int take_number(struct jr_placement *placement, const char *field, struct jr_number number,
                       int fallback)
{
    if (number.value < 0)
        return fallback;
    note_source(placement, field, number.origin);
    return number.value;
}

static void take_tasks(struct jr_placement *placement, struct jr_survey *survey)
{
    placement->task = take_number(placement, "task", survey->task, 0);
    placement->tasks = take_number(placement, "tasks", survey->tasks, -1);
    bool alone_on_host = placement->tasks == 1 || survey->fan_out != JR_FAN_OUT_NONE;
    placement->local_task = take_number(placement, "local_task", survey->local_task, 0);
    placement->local_tasks =
        take_number(placement, "local_tasks", survey->local_tasks, alone_on_host ? 1 : -1);
    placement->lead = survey->lead == JR_LEAD_IS_TASK_0 || placement->tasks == 1
                          ? placement->task == 0
                          : survey->lead == JR_LEAD_IS_HERE;
    placement->fan_out = survey->fan_out;
    placement->exchange = placement->tasks == 1 ? JR_EXCHANGE_NONE : survey->exchange;
    if (survey->hosts.count == 0)
        return;
    note_source(placement, "hosts", survey->hosts_origin);
    placement->hosts = survey->hosts.items;
    placement->host_count = survey->hosts.count;
    placement->host_of_task = survey->host_of_task;
    survey->hosts = (struct jr_hosts){0};
    survey->host_of_task = NULL;
}

static void take_coordinator(struct jr_placement *placement, const struct jr_survey *survey)
{
    const struct jr_given *given = survey->given;
    bool host_given = given->coordinator.host[0] != '\0', port_given = given->coordinator.port > 0;
    const char *host = host_given ? given->coordinator.host : survey->coordinator.host;
    if (host[0] != '\0') {
        placement->coordinator_host = jr_strdup(host);
        note_source(placement, "coordinator_host",
                    host_given ? given->host_origin : survey->host_origin);
    } else if (placement->tasks != 1 && placement->exchange == JR_EXCHANGE_NONE &&
               !(placement->lead && survey->lead_needs_no_address)) {
        placement->address_advice = survey->address_advice != NULL
                                        ? survey->address_advice
                                        : "give every task --coordinator with the host of task 0";
    }
    placement->coordinator_port = port_given ? given->coordinator.port : survey->coordinator.port;
    placement->port_is_derived = placement->coordinator_port == 0;
    struct jr_origin port_origin = port_given ? given->port_origin : survey->port_origin;
    note_source(placement, "coordinator_port",
                placement->port_is_derived ? jr_origin("the job id") : port_origin);
}

static void take_job_id(struct jr_placement *placement, const struct jr_survey *survey,
                        const char *chosen)
{
    const char *host = placement->coordinator_host;
    JR_AUTO_FREE char *by_address =
        placement->port_is_derived ? jr_format("%s-%d", host != NULL ? host : "", placement->tasks)
                                   : jr_format("%s-%d-%d", host != NULL ? host : "",
                                               placement->coordinator_port, placement->tasks);
    if (placement->port_is_derived)
        placement->coordinator_port = jr_derived_port(chosen != NULL ? chosen : by_address);

    if (chosen != NULL) {
        placement->job_id = jr_strdup(chosen);
        note_source(placement, "job_id", jr_origin("--job-id"));
    } else if (placement->fan_out != JR_FAN_OUT_NONE) {
        return; /* one shell can start many jobs, so the scheduler's id does not tell them apart */
    } else if (survey->job_id != NULL) {
        jr_placement_name_job(placement, survey->job_id, survey->job_id_origin.text);
    } else if (host != NULL && placement->tasks > 1) {
        jr_placement_name_job(placement, by_address,
                              "the coordinator's address and the task count");
    }
}

static const char *launcher_name(const struct jr_survey *survey, const struct jr_detector *launcher)
{
    if (jr_starts_with(survey->task.origin.text, "JAX_"))
        return "jax";
    if (survey->fan_out == JR_FAN_OUT_SSH)
        return "ssh";
    return launcher != NULL && survey->evidence != NULL ? launcher->name : "none";
}

int jr_placement_detect(const struct jr_strings *env, const struct jr_placement_options *options,
                        const char *root, struct jr_placement *placement, struct jr_error *err)
{
    static const struct jr_strings no_variables = {0};
    *placement = (struct jr_placement){0};
    /* A rank inherits the variables that placed its own task. */
    bool inside_a_rank = jr_env_get(env, "JAXRUN_RANK") != NULL;
    bool hosts_given = options->hosts != NULL || options->hostfile != NULL;
    if (inside_a_rank || hosts_given || options->index_on_joining)
        env = &no_variables;

    struct jr_given given;
    if (jr_given_read(env, options, &given, err) < 0)
        return -1;
    JR_AUTO_SURVEY struct jr_survey survey = jr_survey_new(env, &given, root);
    if (hosts_given && read_host_options(options, &survey, err) < 0)
        return -1;
    const struct jr_detector *launcher = hosts_given ? NULL : jr_detect_launcher(&survey);
    if (settle_numbers(&survey, launcher, err) < 0)
        return -1;

    placement->launcher = launcher_name(&survey, launcher);
    take_tasks(placement, &survey);
    /* torchrun's default host, for tasks that were given only a port. */
    if (options->port > 0 && launcher == NULL && survey.coordinator.host[0] == '\0')
        jr_survey_set_coordinator_host(&survey, "127.0.0.1", options->port_origin);
    placement->index_on_joining = options->index_on_joining;
    take_coordinator(placement, &survey);
    take_job_id(placement, &survey, options->job_id);
    return 0;
}

int jr_placement_check_address(const struct jr_placement *placement, struct jr_error *err)
{
    if (placement->address_advice == NULL)
        return 0;
    jr_error_set(err, JR_EXIT_USAGE,
                 "this is task %d of %d, by %s, but nothing says where the coordinator is",
                 placement->task, placement->tasks, jr_env_get(&placement->sources, "task"));
    return jr_error_hint(err, "%s", placement->address_advice);
}

void jr_placement_free(struct jr_placement *placement)
{
    jr_hosts_free(&(struct jr_hosts){placement->hosts, placement->host_count});
    jr_strings_free(&placement->sources);
    free(placement->coordinator_host);
    free(placement->host_of_task);
    free(placement->job_id);
    *placement = (struct jr_placement){0};
}
