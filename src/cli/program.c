#include "cli/program.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "ranks/spawn.h"

static const char *search_path(const struct jr_job_config *config)
{
    const char *set = jr_env_get(&config->env, "PATH");
    return set != NULL ? set : getenv("PATH");
}

static int check_runnable(const char *name, const struct jr_job_config *config,
                          struct jr_error *err)
{
    /* With a placeholder, the answer differs from rank to rank. */
    const char *path = search_path(config);
    if (strchr(name, '{') != NULL || (path != NULL && strchr(path, '{') != NULL))
        return 0;
    JR_AUTO_FREE char *found = jr_find_program(name, path, err);
    return found != NULL ? 0 : -1;
}

/* jaxrun in a virtual environment's bin uses that environment, whether or not it is active. */
static char *default_python(void)
{
    static const char *const names[] = {"python3", "python"};
    char self[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    for (size_t i = 0; slash != NULL && i < JR_COUNT(names); i++) {
        char *beside = jr_format("%.*s/%s", (int)(slash - self), self, names[i]);
        if (access(beside, X_OK) == 0)
            return beside;
        free(beside);
    }
    return jr_strdup("python3");
}

static bool is_another_kind_of_program(const char *script)
{
    JR_AUTO_BUF struct jr_buf head = {0};
    struct stat info;
    if (jr_ends_with(script, ".py") || stat(script, &info) < 0 || !S_ISREG(info.st_mode) ||
        jr_read_file(script, 256, &head) < 0)
        return false;
    const char *text = jr_buf_text(&head);
    JR_AUTO_FREE char *first_line = jr_strndup(text, strcspn(text, "\r\n"));
    return jr_starts_with(first_line, "\177ELF") ||
           (jr_starts_with(first_line, "#!") && jr_ends_with(first_line, "sh") &&
            strstr(text, "python") == NULL);
}

static int check_script(const char *script, const struct jr_job_config *config,
                        struct jr_error *err)
{
    if (access(script, R_OK) < 0) {
        int errnum = errno;
        bool is_command = strchr(script, '/') == NULL && check_runnable(script, config, err) == 0;
        jr_error_sys(err, errnum == EACCES ? JR_EXIT_CANNOT_RUN : JR_EXIT_NOT_FOUND, errnum,
                     "cannot open the script %s", script);
        return is_command ? jr_error_hint(err, "to run the command, write: jaxrun -- %s", script)
                          : jr_error_hint(err, "check its path, and that you may read it");
    }
    if (is_another_kind_of_program(script)) {
        jr_error_set(err, JR_EXIT_USAGE, "%s is not a Python script", script);
        return jr_error_hint(err, "to run it as a command, write: jaxrun -- %s%s",
                             strchr(script, '/') == NULL ? "./" : "", script);
    }
    return 0;
}

static int add_python(const struct jr_options *options, struct jr_job_config *config,
                      struct jr_error *err)
{
    if (options->module == NULL && check_script(options->operands[0], config, err) < 0)
        return -1;
    jr_strings_adopt(&config->command,
                     options->python != NULL ? jr_strdup(options->python) : default_python());
    if (options->module != NULL) {
        jr_strings_add(&config->command, "-m");
        jr_strings_add(&config->command, options->module);
    }
    return 0;
}

int jr_choose_program(const struct jr_options *options, struct jr_job_config *config,
                      struct jr_error *err)
{
    if (options->module == NULL && options->operands[0] == NULL) {
        jr_error_set(err, JR_EXIT_USAGE, "nothing to run");
        return jr_error_hint(err, "give SCRIPT.py, -m MODULE or -- COMMAND; see jaxrun --help");
    }
    if (options->is_command && options->python != NULL) {
        jr_error_set(err, JR_EXIT_USAGE, "--python has no effect on a command after --");
        return jr_error_hint(err, "name that Python in the command, or drop the --");
    }
    if (!options->is_command && add_python(options, config, err) < 0)
        return -1;
    jr_strings_add_all(&config->command, options->operands);
    if (options->wrap != NULL && jr_strings_add_words(&config->wrap, options->wrap, err) < 0)
        return jr_error_prefix(err, "--wrap");

    /* A wrapper may find the command where we cannot, as a container runtime does. */
    if (config->wrap.count > 0)
        return check_runnable(config->wrap.items[0], config, err);
    if (check_runnable(config->command.items[0], config, err) == 0)
        return 0;
    return options->is_command ? -1 : jr_error_hint(err, "name a Python with --python PATH");
}
