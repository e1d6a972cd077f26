#include "io/writer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/queue.h>

#include "base/files.h"

#define FULL_BYTES (512 * JR_KIB)
#define CHUNK_BYTES (64 * JR_KIB)
#define CHUNK_OVERHEAD 128

struct chunk {
    STAILQ_ENTRY(chunk) link;
    struct jr_sink *sink;
    struct jr_buf bytes;
};

struct jr_writer {
    struct jr_wakeup *wakeup;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t work;
    STAILQ_HEAD(, chunk) queue;
    struct chunk *last; /* the queue's tail, which can still grow */
    size_t queued;      /* memory held, the chunk being written included */
    bool wants_room, wants_idle, closing;
};

/* Called and left with the lock held. */
static void write_next_chunk(struct jr_writer *writer)
{
    struct chunk *chunk = STAILQ_FIRST(&writer->queue);
    STAILQ_REMOVE_HEAD(&writer->queue, link);
    if (chunk == writer->last)
        writer->last = NULL;
    pthread_mutex_unlock(&writer->lock);

    size_t len = chunk->bytes.len;
    bool failed = chunk->sink->error == 0 && jr_write_all(chunk->sink->fd, chunk->bytes.data, len);
    if (failed)
        chunk->sink->error = errno;
    jr_buf_free(&chunk->bytes);
    free(chunk);

    pthread_mutex_lock(&writer->lock);
    writer->queued -= len + CHUNK_OVERHEAD;
    bool has_room = writer->wants_room && writer->queued < FULL_BYTES / 2;
    if (has_room)
        writer->wants_room = false;
    if (failed || has_room || (writer->wants_idle && writer->queued == 0))
        jr_wakeup_send(writer->wakeup);
}

static void *write_until_closed(void *arg)
{
    struct jr_writer *writer = arg;
    pthread_mutex_lock(&writer->lock);
    while (!writer->closing || !STAILQ_EMPTY(&writer->queue)) {
        if (STAILQ_EMPTY(&writer->queue))
            pthread_cond_wait(&writer->work, &writer->lock);
        else
            write_next_chunk(writer);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct jr_writer *jr_writer_new(jr_callback *changed, void *ctx)
{
    struct jr_writer *writer = jr_alloc(1, sizeof *writer);
    writer->wakeup = jr_wakeup_new(changed, ctx);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->work, NULL);
    STAILQ_INIT(&writer->queue);
    return writer;
}

void jr_writer_add(struct jr_writer *writer, struct jr_sink *sink, struct jr_span bytes)
{
    if (bytes.len == 0 || sink->error != 0)
        return;
    /* A silent job never pays for the thread. */
    if (!writer->started)
        writer->started = pthread_create(&writer->thread, NULL, write_until_closed, writer) == 0;

    pthread_mutex_lock(&writer->lock);
    struct chunk *chunk = writer->last;
    if (chunk == NULL || chunk->sink != sink || chunk->bytes.len + bytes.len > CHUNK_BYTES) {
        chunk = writer->last = jr_alloc(1, sizeof *chunk);
        chunk->sink = sink;
        STAILQ_INSERT_TAIL(&writer->queue, chunk, link);
        writer->queued += CHUNK_OVERHEAD;
    }
    jr_buf_add(&chunk->bytes, bytes.data, bytes.len);
    writer->queued += bytes.len;
    if (!writer->started)
        write_next_chunk(writer); /* at the limit of processes, blocking beats losing output */
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->work);
}

bool jr_writer_full(struct jr_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool full = writer->queued >= FULL_BYTES;
    writer->wants_room |= full;
    pthread_mutex_unlock(&writer->lock);
    return full;
}

bool jr_writer_idle(struct jr_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool idle = writer->queued == 0;
    writer->wants_idle = !idle;
    pthread_mutex_unlock(&writer->lock);
    return idle;
}

void jr_writer_free(struct jr_writer *writer)
{
    if (writer == NULL)
        return;
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->work);
    if (writer->started)
        pthread_join(writer->thread, NULL);
    pthread_cond_destroy(&writer->work);
    pthread_mutex_destroy(&writer->lock);
    jr_wakeup_free(writer->wakeup);
    free(writer);
}
