#include "job/rank_plan.h"

#include <string.h>

#include "base/text.h"
#include "devices/cpu.h"

struct identity {
    int rank, local_rank, attempt;
};

static char *fill_placeholders(const char *text, struct identity identity)
{
    const struct {
        const char *name;
        int value;
    } placeholders[] = {
        {"{rank}", identity.rank},
        {"{local_rank}", identity.local_rank},
        {"{attempt}", identity.attempt},
    };
    struct jr_buf out = {0};
    while (*text != '\0') {
        size_t i = 0;
        while (i < JR_COUNT(placeholders) && !jr_starts_with(text, placeholders[i].name))
            i++;
        if (i < JR_COUNT(placeholders)) {
            jr_buf_printf(&out, "%d", placeholders[i].value);
            text += strlen(placeholders[i].name);
        } else {
            jr_buf_add(&out, text++, 1);
        }
    }
    return jr_buf_take(&out);
}

static void add_users_variables(struct jr_strings *env, const struct jr_strings *settings,
                                struct identity identity)
{
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i];
        size_t name_len = strcspn(setting, "=");
        JR_AUTO_FREE char *name = jr_strndup(setting, name_len);
        JR_AUTO_FREE char *value = fill_placeholders(setting + name_len + 1, identity);
        jr_env_set(env, name, "%s", value);
    }
}

static void add_shim(struct jr_strings *env, const struct jr_scratch *scratch,
                     enum jr_init_mode init)
{
    static const char *const modes[] = {"auto", "explicit", "off"};
    JR_AUTO_BUF struct jr_buf path = {0};
    jr_buf_add_text(&path, scratch->shim_path);
    const char *inherited = jr_env_get(env, "PYTHONPATH");
    /* An empty entry would add the working directory, which an empty variable does not. */
    JR_AUTO_FREE char *entries = inherited != NULL && *inherited ? jr_strdup(inherited) : NULL;
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":")) != NULL;) {
        if (!jr_is_shim_path(entry))
            jr_buf_printf(&path, ":%s", entry);
    }
    jr_env_set(env, "PYTHONPATH", "%s", path.data);
    jr_env_set(env, "JAXRUN_SHIM_SOCKET", "%s", scratch->agent_socket);
    jr_env_set(env, "JAXRUN_SHIM_INIT", "%s", modes[init]);
    jr_env_unset(env, "JAXRUN_SHIM_OUTERMOST");
}

void jr_rank_plan_make(struct jr_rank_plan *plan, const struct jr_job_config *config,
                       const struct jr_scratch *scratch, char *const *inherited_env, int attempt,
                       int local_rank)
{
    struct identity identity = {config->first_rank + local_rank, local_rank, attempt};
    *plan = (struct jr_rank_plan){0};
    for (size_t i = 0; i < config->wrap.count; i++)
        jr_strings_adopt(&plan->argv, fill_placeholders(config->wrap.items[i], identity));
    jr_strings_add_all(&plan->argv, config->command.items);

    struct jr_strings *env = &plan->env;
    jr_strings_add_all(env, inherited_env);
    jr_env_set(env, "PYTHONUNBUFFERED", "1");
    add_users_variables(env, &config->env, identity);
    if (config->platform == JR_PLATFORM_CPU)
        jr_cpu_select(env);
    if (config->devices_per_proc > 0)
        jr_cpu_set_device_count(env, config->devices_per_proc);
    add_shim(env, scratch, config->init);
    jr_env_unset(env, "JAXRUN_TOKEN");
    jr_env_set(env, "JAXRUN_RANK", "%d", identity.rank);
    jr_env_set(env, "JAXRUN_SIZE", "%d", config->size);
    jr_env_set(env, "JAXRUN_LOCAL_RANK", "%d", local_rank);
    jr_env_set(env, "JAXRUN_LOCAL_SIZE", "%d", config->local_size);
    jr_env_set(env, "JAXRUN_ATTEMPT", "%d", attempt);
    jr_env_set(env, "JAXRUN_JOB_ID", "%s", config->job_id);
}

void jr_rank_plan_free(struct jr_rank_plan *plan)
{
    jr_strings_free(&plan->argv);
    jr_strings_free(&plan->env);
}
