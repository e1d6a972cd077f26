#include "detect/survey.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "detect/hostfile.h"
#include "detect/hostlist.h"

struct jr_survey jr_survey_new(const struct jr_strings *env, const struct jr_given *given,
                               const char *root)
{
    struct jr_survey survey = {.env = env, .given = given, .root = root};
    survey.task = survey.tasks = survey.local_task = survey.local_tasks = JR_UNKNOWN;
    return survey;
}

void jr_survey_free(struct jr_survey *survey)
{
    jr_hosts_free(&survey->hosts);
    jr_buf_free(&survey->problems);
    free(survey->host_of_task);
    free(survey->job_id);
    *survey = jr_survey_new(survey->env, survey->given, survey->root);
}

struct jr_origin jr_origin(const char *format, ...)
{
    struct jr_origin origin;
    va_list args;
    va_start(args, format);
    JR_AUTO_FREE char *text = jr_vformat(format, args);
    va_end(args);
    snprintf(origin.text, sizeof origin.text, "%s", text);
    return origin;
}

struct jr_origin jr_number_text(struct jr_number number)
{
    return jr_origin("%s (%d)", number.origin.text, number.value);
}

void jr_survey_problem(struct jr_survey *survey, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    JR_AUTO_FREE char *problem = jr_vformat(format, args);
    va_end(args);
    /* A long list can be wrong in more places than a message has room for. */
    if (survey->problems.len < JR_KIB)
        jr_buf_printf(&survey->problems, "%s%s", survey->problems.len > 0 ? "; " : "", problem);
}

void jr_survey_reject(struct jr_survey *survey, const char *name, const struct jr_error *err)
{
    const char *value = jr_survey_get(survey, name);
    if (value != NULL)
        jr_survey_problem(survey, "%s='%.*s': %s", name, jr_quoted_len(jr_span_of(value)), value,
                          err->message);
    else
        jr_survey_problem(survey, "%s: %s", name, err->message);
}

const char *jr_survey_get(const struct jr_survey *survey, const char *name)
{
    const char *value = name != NULL ? jr_env_get(survey->env, name) : NULL;
    return value != NULL && jr_trim(jr_span_of(value)).len > 0 ? value : NULL;
}

const char *jr_survey_need(struct jr_survey *survey, const char *name)
{
    const char *value = jr_survey_get(survey, name);
    if (value == NULL)
        jr_survey_problem(survey, "%s is set, but %s is not", survey->evidence, name);
    return value;
}

const char *jr_survey_has(const struct jr_survey *survey, const char *name)
{
    return jr_survey_get(survey, name) != NULL ? name : NULL;
}

const char *jr_survey_either(const struct jr_survey *survey, const char *name, const char *other)
{
    return !jr_survey_has(survey, name) && jr_survey_has(survey, other) ? other : name;
}

static struct jr_number read_number(struct jr_survey *survey, const char *name, int min, int max)
{
    if (name == NULL)
        return JR_UNKNOWN;
    const char *text = jr_survey_get(survey, name);
    int64_t value = -1;
    if (text != NULL && !jr_parse_int(jr_span_of(text), min, max, &value))
        jr_survey_problem(survey, "%s='%.*s' is not a number from %d to %d", name,
                          jr_quoted_len(jr_span_of(text)), text, min, max);
    return (struct jr_number){(int)value, jr_origin("%s", name)};
}

struct jr_number jr_survey_index(struct jr_survey *survey, const char *name)
{
    return read_number(survey, name, 0, JR_MAX_TASKS - 1);
}

struct jr_number jr_survey_count(struct jr_survey *survey, const char *name)
{
    return read_number(survey, name, 1, JR_MAX_TASKS);
}

struct jr_number jr_survey_need_index(struct jr_survey *survey, const char *name)
{
    return jr_survey_need(survey, name) != NULL ? jr_survey_index(survey, name) : JR_UNKNOWN;
}

bool jr_survey_check_below(struct jr_survey *survey, struct jr_number index, struct jr_number count)
{
    if (count.value < 0 || index.value < count.value)
        return true;
    jr_survey_problem(survey, "%s counts from 0, so it must be less than %s",
                      jr_number_text(index).text, jr_number_text(count).text);
    return false;
}

bool jr_survey_check_equal(struct jr_survey *survey, struct jr_number a, struct jr_number b)
{
    if (a.value < 0 || b.value < 0 || a.value == b.value)
        return true;
    jr_survey_problem(survey, "%s contradicts %s", jr_number_text(a).text, jr_number_text(b).text);
    return false;
}

void jr_survey_read_task(struct jr_survey *survey, struct jr_task_variables names)
{
    survey->task = survey->given->task.value < 0 ? jr_survey_need_index(survey, names.task)
                                                 : jr_survey_index(survey, names.task);
    survey->tasks = jr_survey_count(survey, names.tasks);
    survey->local_task = jr_survey_index(survey, names.local_task);
    survey->local_tasks = jr_survey_count(survey, names.local_tasks);
    jr_survey_read_job_id(survey, names.job_id);
}

void jr_survey_number_by_group(struct jr_survey *survey, struct jr_number group,
                               struct jr_number group_size, struct jr_number member)
{
    if (group.value < 0 || group_size.value < 0 || member.value < 0 ||
        !jr_survey_check_below(survey, member, group_size))
        return;
    int64_t task = (int64_t)group.value * group_size.value + member.value;
    struct jr_origin origin =
        jr_origin("%s * %s + %s", group.origin.text, group_size.origin.text, member.origin.text);
    if (task < JR_MAX_TASKS)
        survey->task = (struct jr_number){(int)task, origin};
    else
        jr_survey_problem(survey, "%s is past the limit of %d tasks", origin.text, JR_MAX_TASKS);
}

void jr_survey_read_job_id(struct jr_survey *survey, const char *name)
{
    const char *id = jr_survey_get(survey, name);
    if (id == NULL)
        return;
    free(survey->job_id);
    survey->job_id = jr_strdup(id);
    survey->job_id_origin = jr_origin("%s", name);
}

void jr_survey_add_array_index(struct jr_survey *survey, const char *name)
{
    const char *text = jr_survey_get(survey, name);
    int64_t index;
    if (survey->job_id == NULL || text == NULL ||
        !jr_parse_int(jr_span_of(text), 1, INT32_MAX, &index))
        return;
    JR_AUTO_FREE char *shared = survey->job_id;
    survey->job_id = jr_format("%s.%d", shared, (int)index);
    survey->job_id_origin = jr_origin("%s and %s", survey->job_id_origin.text, name);
}

void jr_survey_set_coordinator_host(struct jr_survey *survey, const char *host, const char *origin)
{
    struct jr_error err;
    if (jr_host_name_check(jr_span_of(host), &err) < 0) {
        jr_survey_reject(survey, origin, &err);
        return;
    }
    snprintf(survey->coordinator.host, sizeof survey->coordinator.host, "%s", host);
    survey->host_origin = jr_origin("%s", origin);
}

/* Returns the address's port, or 0. */
static int read_address(struct jr_survey *survey, const char *name)
{
    const char *text = jr_survey_get(survey, name);
    struct jr_address address;
    struct jr_error err;
    if (text == NULL || survey->given->coordinator.host[0] != '\0')
        return 0;
    if (jr_address_parse(text, &address, &err) < 0) {
        jr_survey_reject(survey, name, &err);
        return 0;
    }
    jr_survey_set_coordinator_host(survey, address.host, name);
    return address.port;
}

void jr_survey_read_coordinator_host(struct jr_survey *survey, const char *name)
{
    read_address(survey, name);
}

void jr_survey_read_coordinator(struct jr_survey *survey, const char *name, const char *port_name)
{
    int port = read_address(survey, name);
    if (port > 0) {
        survey->coordinator.port = port;
        survey->port_origin = jr_origin("%s", name);
    } else {
        jr_survey_read_port(survey, port_name);
    }
}

void jr_survey_read_port(struct jr_survey *survey, const char *name)
{
    if (survey->given->coordinator.port > 0)
        return;
    struct jr_number port = read_number(survey, name, 1, UINT16_MAX);
    if (port.value > 0) {
        survey->coordinator.port = port.value;
        survey->port_origin = port.origin;
    }
}

void jr_survey_add_host(struct jr_survey *survey, struct jr_span address, const char *origin)
{
    JR_AUTO_FREE char *text = jr_strndup(address.data, address.len);
    struct jr_address parsed;
    struct jr_error err;
    if (jr_address_parse(text, &parsed, &err) < 0 ||
        jr_hosts_add(&survey->hosts, jr_span_of(parsed.host), &err) < 0)
        jr_survey_reject(survey, origin, &err);
    if (survey->hosts_origin.text[0] == '\0')
        survey->hosts_origin = jr_origin("%s", origin);
}

static void check_some_hosts(struct jr_survey *survey, const char *name)
{
    if (survey->hosts.count == 0 && survey->problems.len == 0)
        jr_survey_reject(survey, name, &(struct jr_error){.message = "it names no host"});
}

void jr_survey_read_hosts(struct jr_survey *survey, const char *name)
{
    const char *list = jr_survey_need(survey, name);
    if (list == NULL)
        return;
    size_t known_problems = survey->problems.len;
    struct jr_span rest = jr_span_of(list), address;
    while (survey->problems.len == known_problems && jr_next_word(&rest, "," JR_BLANKS, &address))
        jr_survey_add_host(survey, address, name);
    check_some_hosts(survey, name);
}

void jr_survey_read_hostlist(struct jr_survey *survey, const char *name)
{
    const char *list = jr_survey_need(survey, name);
    struct jr_error err;
    survey->hosts_origin = jr_origin("%s", name);
    if (list != NULL && jr_hostlist_expand(jr_span_of(list), &survey->hosts, &err) < 0) {
        jr_survey_reject(survey, name, &err);
        jr_hosts_free(&survey->hosts);
    }
    check_some_hosts(survey, name);
}

void jr_survey_read_node_file(struct jr_survey *survey, const char *name)
{
    const char *path = jr_survey_need(survey, name);
    JR_AUTO_BUF struct jr_buf text = {0};
    struct jr_error err;
    if (path == NULL)
        return;
    if (jr_hostfile_load(path, &text, &err) < 0) {
        jr_survey_problem(survey, "%s: %s", name, err.message);
        return;
    }
    struct jr_span rest = jr_span_of(jr_buf_text(&text)), line, host, previous = jr_span_of("");
    while (survey->problems.len == 0 && jr_next_word(&rest, "\r\n", &line)) {
        /* With a line for each core, a large job has more lines than a list may have hosts. */
        if (jr_next_word(&line, JR_BLANKS, &host) && !jr_span_equal(host, previous)) {
            jr_survey_add_host(survey, host, name);
            previous = host;
        }
    }
    check_some_hosts(survey, name);
}

struct jr_number jr_survey_host_count(const struct jr_survey *survey)
{
    if (survey->hosts.count == 0)
        return JR_UNKNOWN;
    return (struct jr_number){(int)survey->hosts.count,
                              jr_origin("the length of %s", survey->hosts_origin.text)};
}

void jr_survey_one_task_per_host(struct jr_survey *survey)
{
    struct jr_number count = jr_survey_host_count(survey);
    if (count.value < 0 || survey->problems.len > 0 ||
        !jr_survey_check_equal(survey, survey->tasks, count))
        return;
    if (survey->tasks.value < 0)
        survey->tasks = count;
    survey->host_of_task = jr_alloc(survey->hosts.count, sizeof *survey->host_of_task);
    for (int task = 0; task < count.value; task++)
        survey->host_of_task[task] = task;
    if (survey->coordinator.host[0] == '\0')
        jr_survey_set_coordinator_host(survey, survey->hosts.items[0].name,
                                       survey->hosts_origin.text);
}

void jr_survey_in_job_shell(struct jr_survey *survey, enum jr_fan_out fan_out)
{
    struct jr_error err;
    if (jr_hosts_merge_repeats(&survey->hosts, &err) < 0)
        jr_survey_reject(survey, survey->hosts_origin.text, &err);
    for (size_t i = 0; i < survey->hosts.count; i++)
        survey->hosts.items[i].slots = 0;
    survey->fan_out = fan_out;
}

bool jr_survey_offers_pmi1(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "PMI_FD") ||
           (jr_survey_has(survey, "PMI_PORT") && jr_survey_has(survey, "PMI_ID"));
}

bool jr_survey_offers_pmix(const struct jr_survey *survey)
{
    return jr_survey_has(survey, "PMIX_RANK") && jr_survey_has(survey, "PMIX_NAMESPACE");
}

void jr_survey_find_exchange(struct jr_survey *survey)
{
    if (jr_survey_offers_pmi1(survey))
        survey->exchange = JR_EXCHANGE_PMI1;
    else if (jr_survey_offers_pmix(survey))
        survey->exchange = JR_EXCHANGE_PMIX;
}
