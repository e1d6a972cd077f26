#include "devices/survey.h"

int jr_survey_take(const struct jr_strings *env, const struct jr_device_options *options,
                   struct jr_survey *survey, struct jr_error *err)
{
    *survey = (struct jr_survey){0};
    if (jr_device_options_check(options, err) < 0)
        return -1;
    jr_hardware_read(env, jr_platform_wanted(options, env), &survey->hardware);
    const struct jr_metadata_server server = jr_metadata_server(env);
    if (jr_slice_read(env, options, &survey->hardware, &server, &survey->slice, err) == 0)
        return 0;
    jr_survey_free(survey);
    return -1;
}

void jr_survey_free(struct jr_survey *survey)
{
    jr_hardware_free(&survey->hardware);
    jr_slice_free(&survey->slice);
}
