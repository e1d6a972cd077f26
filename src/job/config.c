#include "job/config.h"

void jr_job_config_free(struct jr_job_config *config)
{
    jr_strings_free(&config->command);
    jr_strings_free(&config->wrap);
    jr_strings_free(&config->env);
    free(config->shown);
}
