/* Reading an HTTP/1 reply from the bytes that have arrived so far. */
#pragma once

#include "base/buf.h"

enum jr_http_progress { JR_HTTP_PARTIAL, JR_HTTP_COMPLETE, JR_HTTP_MALFORMED };

/* `ended` says that no more will come, so that the result is never JR_HTTP_PARTIAL. For a complete
 * reply, sets `status`, and `body` holds the content. */
enum jr_http_progress jr_http_reply_parse(struct jr_span bytes, bool ended, int *status,
                                          struct jr_buf *body);
