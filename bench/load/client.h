/* A gRPC connection to a port on loopback, which makes one call at a time. */
#pragma once

#include "base/buf.h"

/* Any fault ends the run, since a figure from it would mean nothing. */
_Noreturn void load_fail(const char *format, ...) JR_PRINTF(1, 2);

struct client;

/* `answered` gets the message of each call, and may make the next call. */
struct client *client_new(int port, void (*answered)(void *ctx, struct jr_span reply), void *ctx);
void client_free(struct client *client);

/* `request` is any of protobuf-c's messages, in the newest dialect. Borrows `method`. */
void client_call(struct client *client, const char *method, const void *request);
