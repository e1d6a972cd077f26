/* What the ranks run: a script or a module with its Python, or any command. */
#pragma once

#include "cli/options.h"
#include "job/config.h"

/* Fills the config's `command` and `wrap`, and checks that they exist. Its `env` must be filled. */
JR_CHECKED int jr_choose_program(const struct jr_options *options, struct jr_job_config *config,
                                 struct jr_error *err);
