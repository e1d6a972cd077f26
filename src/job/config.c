#include "job/config.h"

void jr_job_config_free(struct jr_job_config *config)
{
    jr_strings_free(&config->joining.lead.hosts);
    jr_close_at(&config->joining.listener);
    free(config->joining.expected_hosts);
    jr_strings_free(&config->command);
    jr_strings_free(&config->wrap);
    jr_strings_free(&config->env);
    jr_strings_free(&config->inherited);
    jr_device_plan_free(&config->devices);
    free(config->shown);
}
