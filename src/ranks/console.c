#include "ranks/console.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

#define ERASE_TO_END_OF_LINE "\x1b[K"

/* One file, pipe or terminal. */
struct device {
    struct jr_writer *writer;
    bool is_terminal;
    const void *author; /* of the last text */
    enum jr_position position;
};

struct jr_console {
    struct device devices[JR_CHANNELS];
    struct device *device_of[JR_CHANNELS];
    struct jr_sink sinks[JR_CHANNELS];
    bool warned;
    jr_callback *changed;
    void *ctx;
};

static void on_writer_changed(void *ctx)
{
    struct jr_console *console = ctx;
    int error = console->sinks[JR_STDOUT].error;
    if (error != 0 && !console->warned) {
        console->warned = true;
        /* A reader that has had enough, as `head` has, is not news. */
        jr_log(error == EPIPE ? JR_LOG_INFO : JR_LOG_WARN,
               "cannot write to standard output: %s; the job goes on without it", strerror(error));
    }
    console->changed(console->ctx);
}

static void on_log(void *ctx, const char *line, size_t len)
{
    jr_console_write(ctx, JR_STDERR, ctx, (struct jr_span){line, len});
}

static bool outputs_are_one_file(void)
{
    struct stat out, err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

struct jr_console *jr_console_new(jr_callback *changed, void *ctx)
{
    struct jr_console *console = jr_alloc(1, sizeof *console);
    console->changed = changed;
    console->ctx = ctx;
    /* Two threads writing to one pipe would tear each other's long lines. */
    bool shared = outputs_are_one_file();
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        int fd = channel == JR_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
        struct device *device = &console->devices[shared ? 0 : channel];
        console->sinks[channel].fd = fd;
        console->device_of[channel] = device;
        if (device->writer == NULL) {
            device->writer = jr_writer_new(on_writer_changed, console);
            device->is_terminal = isatty(fd);
        }
    }
    jr_log_set_sink(on_log, console);
    return console;
}

void jr_console_free(struct jr_console *console)
{
    if (console == NULL)
        return;
    jr_log_set_sink(NULL, NULL);
    for (int channel = 0; channel < JR_CHANNELS; channel++)
        jr_writer_free(console->devices[channel].writer);
    free(console);
}

/* What separates this author's text from another's unfinished line. */
static const char *separator(const struct jr_console *console, const struct device *device,
                             const void *author)
{
    if (author == device->author || device->position == JR_LINE_START)
        return "";
    if (device->position == JR_MID_LINE || author == console)
        return "\n";
    return device->is_terminal ? ERASE_TO_END_OF_LINE : "";
}

void jr_console_write(struct jr_console *console, enum jr_channel channel, const void *author,
                      struct jr_span text)
{
    if (text.len == 0)
        return;
    struct device *device = console->device_of[channel];
    struct jr_sink *sink = &console->sinks[channel];
    jr_writer_add(device->writer, sink, jr_span_of(separator(console, device, author)));
    jr_writer_add(device->writer, sink, text);
    device->author = author;
    device->position = jr_position_after(text);
}

enum jr_position jr_console_position(struct jr_console *console, enum jr_channel channel,
                                     const void *author)
{
    const struct device *device = console->device_of[channel];
    return device->author == author ? device->position : JR_LINE_START;
}

bool jr_console_is_terminal(struct jr_console *console, enum jr_channel channel)
{
    return console->device_of[channel]->is_terminal;
}

bool jr_console_full(struct jr_console *console, enum jr_channel channel)
{
    return jr_writer_full(console->device_of[channel]->writer);
}

bool jr_console_idle(struct jr_console *console)
{
    return jr_writer_idle(console->device_of[JR_STDOUT]->writer) &&
           jr_writer_idle(console->device_of[JR_STDERR]->writer);
}
