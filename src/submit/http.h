/* Requests to one HTTP server, through libcurl, which is loaded only here. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct jr_http;

/* `base` is http://HOST:PORT or the like, and is borrowed. NULL if there is no libcurl. */
struct jr_http *jr_http_new(const char *base, struct jr_error *err);
/* Free its downloads first. Accepts NULL. */
void jr_http_free(struct jr_http *http);

/* For all later requests. */
void jr_http_add_header(struct jr_http *http, const char *header);

/* Returns the reply's status, and appends its body; or -1 if there was no whole reply. */
JR_CHECKED int jr_http_call(struct jr_http *http, const char *method, const char *path,
                            struct jr_span body, struct jr_buf *reply, struct jr_error *err);

/* A GET whose body is handed over as it comes. Fill the first two. */
struct jr_download {
    void (*received)(void *ctx, struct jr_span bytes);
    void *ctx;
    void *handle; /* NULL unless it runs */
    bool is_whole;
};

void jr_download_start(struct jr_http *http, struct jr_download *download, const char *path);
void jr_download_stop(struct jr_http *http, struct jr_download *download);
size_t jr_http_downloads(const struct jr_http *http);
/* Waits briefly, and moves the downloads on. */
void jr_http_pump(struct jr_http *http);
