#include "client.h"

#include <endian.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "io/loop.h"
#include "io/sockets.h"
#include "jaxwire/dialect.h"
#include "jaxwire/frame.h"

/* JAX's own client asks for this window and this size of frame. */
#define WINDOW (4 << 20)
#define READ_BYTES (128 * JR_KIB)

struct client {
    struct jr_watch *watch;
    nghttp2_session *http;
    struct jr_buf unsent;
    void (*answered)(void *ctx, struct jr_span reply);
    void *ctx;

    const char *method;
    struct jr_buf request; /* what nghttp2 has yet to take */
    struct jr_frame reply;
    bool succeeded, ended;
    struct jr_buf error;
};

void load_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "load: %s\n", jr_vformat(format, args));
    va_end(args);
    _exit(1);
}

static void check(ssize_t result)
{
    if (result < 0)
        load_fail("HTTP/2: %s", nghttp2_strerror((int)result));
}

static int on_header(nghttp2_session *http, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *ctx)
{
    struct client *client = ctx;
    if (strcmp((const char *)name, "grpc-status") == 0)
        client->succeeded = strcmp((const char *)value, "0") == 0;
    else if (strcmp((const char *)name, "grpc-message") == 0)
        jr_buf_add(&client->error, value, value_len);
    return 0;
}

static int on_data(nghttp2_session *http, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *ctx)
{
    struct client *client = ctx;
    struct jr_span bytes = {(const char *)data, len};
    if (jr_frame_feed(&client->reply, bytes, JR_MAX_MESSAGE) != JR_FRAME_OK)
        load_fail("%s: the reply's framing is malformed", client->method);
    return 0;
}

static int on_stream_close(nghttp2_session *http, int32_t id, uint32_t error, void *ctx)
{
    ((struct client *)ctx)->ended = true;
    return 0;
}

static ssize_t read_request(nghttp2_session *http, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *ctx)
{
    struct jr_buf *request = &((struct client *)ctx)->request;
    size_t len = JR_MIN(room, request->len);
    memcpy(to, request->data, len);
    jr_buf_drop_front(request, len);
    if (request->len == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)len;
}

static void end_call(struct client *client)
{
    if (!client->succeeded || !jr_frame_complete(&client->reply))
        load_fail("%s failed: %s", client->method, jr_buf_text(&client->error));
    struct jr_frame reply = client->reply;
    client->reply = (struct jr_frame){0};
    client->succeeded = client->ended = false;
    client->answered(client->ctx, jr_buf_span(&reply.body));
    jr_frame_free(&reply);
}

static void receive(struct client *client)
{
    uint8_t bytes[READ_BYTES];
    ssize_t got = recv(jr_watch_fd(client->watch), bytes, sizeof bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        load_fail("%s: %s", client->method, got == 0 ? "the service hung up" : strerror(errno));
    check(nghttp2_session_mem_recv(client->http, bytes, (size_t)got));
    if (client->ended)
        end_call(client);
}

static void flush(struct client *client)
{
    struct jr_buf *unsent = &client->unsent;
    const uint8_t *data;
    for (ssize_t len; (len = nghttp2_session_mem_send(client->http, &data)) != 0;) {
        check(len);
        jr_buf_add(unsent, data, (size_t)len);
    }
    ssize_t sent = 0;
    if (unsent->len > 0)
        sent = send(jr_watch_fd(client->watch), unsent->data, unsent->len, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        load_fail("%s: %s", client->method, strerror(errno));
    jr_buf_drop_front(unsent, (size_t)JR_MAX(sent, 0));
    jr_watch_set(client->watch, unsent->len > 0 ? JR_READABLE | JR_WRITABLE : JR_READABLE);
}

static void on_ready(void *ctx, int events)
{
    if (events & JR_READABLE)
        receive(ctx);
    flush(ctx);
}

struct client *client_new(int port, void (*answered)(void *ctx, struct jr_span reply), void *ctx)
{
    union jr_socket_address loopback = {
        .v4 = {.sin_family = AF_INET, .sin_addr = {htobe32(INADDR_LOOPBACK)}}};
    int fd = jr_begin_connecting(loopback, port);
    if (fd < 0)
        load_fail("cannot connect: %s", strerror(errno));
    struct client *client = jr_alloc(1, sizeof *client);
    client->answered = answered;
    client->ctx = ctx;
    client->watch = jr_watch_new_paused(fd, on_ready, client);
    jr_watch_set(client->watch, JR_WRITABLE);

    nghttp2_session_callbacks *callbacks;
    check(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    check(nghttp2_session_client_new(&client->http, callbacks, client));
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW},
                                         {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, WINDOW}};
    check(nghttp2_submit_settings(client->http, NGHTTP2_FLAG_NONE, settings, JR_COUNT(settings)));
    check(nghttp2_session_set_local_window_size(client->http, NGHTTP2_FLAG_NONE, 0, WINDOW));
    return client;
}

void client_free(struct client *client)
{
    nghttp2_session_del(client->http);
    jr_watch_free(client->watch);
    jr_buf_free(&client->unsent);
    jr_buf_free(&client->request);
    jr_buf_free(&client->error);
    free(client);
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

/* The call leaves when on_ready() next flushes: on connecting, or right after the last answer. */
void client_call(struct client *client, const char *method, const void *request)
{
    client->method = method;
    uint32_t len = htobe32((uint32_t)protobuf_c_message_get_packed_size(request));
    jr_buf_add(&client->request, "", 1);
    jr_buf_add(&client->request, &len, sizeof len);
    jr_add_message(&client->request, request);

    JR_AUTO_FREE char *path = jr_format("%s%s", jr_dialect_x.path_prefix, method);
    nghttp2_nv headers[] = {
        header(":method", "POST"), header(":scheme", "http"),
        header(":path", path),     header(":authority", "127.0.0.1"),
        header("te", "trailers"),  header("content-type", "application/grpc"),
    };
    nghttp2_data_provider body = {.read_callback = read_request};
    check(nghttp2_submit_request(client->http, NULL, headers, JR_COUNT(headers), &body, NULL));
}
