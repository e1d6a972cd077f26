#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "cli/options.h"

static const char run_usage[] =
    "Starts a multi-process JAX job, and looks after it until it ends.\n"
    "\n"
    "Usage:\n"
    "  jaxrun [options] SCRIPT.py [args]\n"
    "  jaxrun [options] -m MODULE [args]\n"
    "  jaxrun [options] -- COMMAND [args]\n"
    "  jaxrun env [--json|--shell] [options]   what would run here, and why\n"
    "  jaxrun check [options]                  is this cluster ready for a JAX job?\n"
    "  jaxrun status [--json] [JOB]            a running job, from any of its hosts\n"
    "  jaxrun stacks [JOB]                     every rank's Python stack\n"
    "  jaxrun submit slurm|k8s|ray|tpu ...     start it on a cluster, and follow it\n"
    "  jaxrun serve --listen HOST:PORT -n N    the coordination service alone\n";

static const char env_usage[] =
    "Shows this task's place in the job, where each value came from, and each rank's variables.\n"
    "It starts nothing.\n"
    "\n"
    "Usage:\n"
    "  jaxrun env [--json|--shell] [options]\n";

static const char check_usage[] =
    "Runs a small job wherever a real one would run, and shows what each host has.\n"
    "\n"
    "Usage:\n"
    "  jaxrun check [options]\n";

static const char live_usage[] =
    "Shows a job of yours that has a task on this host: its state, or every rank's Python stack.\n"
    "JOB is its id, or its jaxrun's process id; with one job here, leave it out.\n"
    "\n"
    "Usage:\n"
    "  jaxrun status [--json] [JOB]\n"
    "  jaxrun stacks [JOB]\n";

static const char run_notes[] =
    "{rank}, {local_rank} and {attempt} are filled in within --env values and --wrap.\n"
    "\n"
    "Examples:\n"
    "  jaxrun -n 4 train.py --lr 0.1\n"
    "  jaxrun -n 2 --platform cpu --devices-per-proc 4 --log-dir logs train.py\n"
    "  jaxrun --hosts a,b,c --nproc-per-node gpu train.py\n"
    "  srun jaxrun train.py\n";

static const char serve_usage[] =
    "Runs JAX's coordination service alone, on TCP, until SIGINT or SIGTERM.\n"
    "Anyone who can reach the port can use it.\n"
    "\n"
    "Usage:\n"
    "  jaxrun serve --listen HOST:PORT -n N [options]\n";

static const char submit_usage[] =
    "Starts a job on a cluster, shows its output, and returns its status. Ctrl-C cancels it.\n"
    "\n"
    "Usage:\n"
    "  jaxrun submit slurm -N 4 --gpus-per-node 8 --time 4h [options] SCRIPT.py [args]\n"
    "  jaxrun submit k8s -N 4 --image IMAGE [options] SCRIPT.py [args]\n"
    "  jaxrun submit ray -N 4 --working-dir . [options] SCRIPT.py [args]\n"
    "  jaxrun submit tpu --tpu NAME --working-dir . [options] SCRIPT.py [args]\n"
    "\n"
    "-m MODULE and -- COMMAND work too. jaxrun submit ENGINE --help lists an engine's options.\n";

const char *jr_command_words(enum jr_command command)
{
    static const char *const by_bit[] = {
        "",           "serve",      "env",    "check",  "submit slurm", "submit k8s",
        "submit ray", "submit tpu", "submit", "status", "stacks"};
    return by_bit[ffs((int)command) - 1];
}

static void print_option(const struct jr_option *option)
{
    JR_AUTO_BUF struct jr_buf form = {0};
    if (option->letter != '\0')
        jr_buf_printf(&form, "-%c%s", option->letter, option->name != NULL ? ", " : "");
    if (option->name != NULL)
        jr_buf_printf(&form, "--%s", option->name);
    if (option->value != NULL)
        jr_buf_printf(&form, " %s", option->value);
    if (form.len > 27)
        printf("  %s\n  %-27s %s\n", form.data, "", option->help);
    else
        printf("  %-27s %s\n", jr_buf_text(&form), option->help);
}

void jr_print_help(enum jr_command command)
{
    fputs(command == JR_COMMAND_RUN                           ? run_usage
          : command == JR_COMMAND_ENV                         ? env_usage
          : command == JR_COMMAND_CHECK                       ? check_usage
          : command == JR_COMMAND_SERVE                       ? serve_usage
          : command & (JR_COMMAND_STATUS | JR_COMMAND_STACKS) ? live_usage
                                                              : submit_usage,
          stdout);
    if (command == JR_COMMAND_SUBMIT)
        return;
    const char *group = "";
    for (size_t i = 0; i < jr_option_count; i++) {
        const struct jr_option *option = &jr_option_table[i];
        if (!(option->commands & (int)command))
            continue;
        if (strcmp(option->group, group) != 0)
            printf("\n%s:\n", option->group);
        group = option->group;
        print_option(option);
    }
    printf("\nA time T is in seconds, or carries ms, s, m or h.\n%s",
           command == JR_COMMAND_RUN ? run_notes : "");
}
