/* A metadata server on loopback, in a thread of the test. */
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/strlist.h"
#include "check.h"

#define MOCK_SILENCE "" /* as a scripted reply: say nothing until the client gives up */

struct mock_metadata {
    struct jr_strings values;  /* KEY=VALUE */
    const char *const *script; /* raw replies to the first requests, up to a NULL */
    atomic_int requests;
    char address[32];
    int listener;
    pthread_t thread;
};

static inline char *mock_reply(struct mock_metadata *mock, const char *request)
{
    char key[64] = "";
    if (mock->script != NULL && *mock->script != NULL)
        return jr_strdup(*mock->script++);
    if (strstr(request, "\r\nMetadata-Flavor: Google\r\n") == NULL)
        return jr_strdup("HTTP/1.1 403 Forbidden\r\n\r\n");
    sscanf(request, "GET /computeMetadata/v1/instance/attributes/%63s", key);
    const char *value = jr_env_get(&mock->values, key);
    if (value == NULL)
        return jr_strdup("HTTP/1.1 404 Not Found\r\n\r\n<html>not found</html>");
    return jr_format("HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n%s", strlen(value), value);
}

static inline void *mock_serve(void *arg)
{
    struct mock_metadata *mock = arg;
    for (int fd; (fd = accept4(mock->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        char request[1024] = "";
        if (recv(fd, request, sizeof request - 1, 0) <= 0)
            continue;
        mock->requests++;
        JR_AUTO_FREE char *reply = mock_reply(mock, request);
        if (*reply == '\0')
            recv(fd, request, sizeof request, 0);
        else
            send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    }
    return NULL;
}

/* Returns a socket that is bound to a port of loopback, and writes its HOST:PORT. */
static inline int bind_loopback(char address[static 32])
{
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof at;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&at, len), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&at, &len), 0);
    snprintf(address, 32, "127.0.0.1:%d", ntohs(at.sin_port));
    return fd;
}

static inline void mock_metadata_start(struct mock_metadata *mock)
{
    mock->listener = bind_loopback(mock->address);
    assert_int_equal(listen(mock->listener, 8), 0);
    assert_int_equal(pthread_create(&mock->thread, NULL, mock_serve, mock), 0);
}

static inline void mock_metadata_stop(struct mock_metadata *mock)
{
    shutdown(mock->listener, SHUT_RDWR);
    pthread_join(mock->thread, NULL);
    close(mock->listener);
    jr_strings_free(&mock->values);
}

static inline void mock_metadata_describe(struct mock_metadata *mock, const char *type, int worker,
                                          const char *endpoints)
{
    jr_env_set(&mock->values, "accelerator-type", "%s", type);
    jr_env_set(&mock->values, "agent-worker-number", "%d", worker);
    jr_env_set(&mock->values, "worker-network-endpoints", "%s", endpoints);
}
