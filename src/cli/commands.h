/* The subcommands. Each returns the exit status. */
#pragma once

#include "cli/options.h"

int jr_command_run(const struct jr_options *options);
int jr_command_serve(const struct jr_options *options);
