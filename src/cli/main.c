#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"

/* If one were closed, the next pipe or socket would take its number and get the ranks' output. */
static void open_standard_streams(void)
{
    for (int fd = 0; fd < 3; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR); // NOLINT(android-cloexec-open): ranks inherit it
    }
}

int main(int argc, char **argv)
{
    open_standard_streams();
    char **args = argc > 0 ? argv + 1 : argv;
    enum jr_command command = JR_COMMAND_RUN;
    if (*args != NULL && strcmp(*args, "serve") == 0) {
        command = JR_COMMAND_SERVE;
        args++;
    }

    struct jr_options options;
    struct jr_error err;
    int status = 0;
    if (jr_options_parse(command, args, &options, &err) < 0) {
        status = jr_error_print(&err);
    } else if (options.help) {
        jr_print_help(command);
    } else if (options.version) {
        puts("jaxrun " JR_VERSION);
    } else {
        jr_log_set_level((enum jr_log_level)options.log_level);
        status = command == JR_COMMAND_RUN ? jr_command_run(&options) : jr_command_serve(&options);
    }
    jr_options_free(&options);
    return status;
}
