/* Listening sockets. The functions that make one return its descriptor, or -1. */
#pragma once

#include "base/error.h"

/* The longest path that a unix socket can have. */
#define JR_SOCKET_PATH_MAX 107

/* `type` is SOCK_STREAM or SOCK_SEQPACKET. */
JR_CHECKED int jr_listen_unix(const char *path, int type, struct jr_error *err);

/* `address` is HOST:PORT or [IPV6]:PORT. Port 0 takes a free one. */
JR_CHECKED int jr_listen_tcp(const char *address, struct jr_error *err);

/* Holds a free port without listening on it, so that no one takes it before a gRPC server does. */
JR_CHECKED int jr_reserve_port(struct jr_error *err);

int jr_socket_port(int fd);

/* Accepts connections. `accepted` takes over each descriptor. */
struct jr_listener;
typedef void jr_accept_fn(void *ctx, int fd);

/* Takes over `fd`. */
struct jr_listener *jr_listener_new(int fd, jr_accept_fn *accepted, void *ctx);
void jr_listener_free(struct jr_listener *listener); /* accepts NULL */
