/* Reads the one gRPC message of a unary call, as its bytes arrive: a flag that says whether it is
 * compressed, four bytes of length, and the body. */
#pragma once

#include "base/buf.h"

#define JR_FRAME_HEADER 5

/* The largest request, both as sent and after inflation. */
#define JR_MAX_MESSAGE (512 * JR_MIB)

enum jr_frame_result { JR_FRAME_OK, JR_FRAME_MALFORMED, JR_FRAME_TOO_LARGE };

/* Zero-initialise it. Memory follows the bytes that came, not the length that was announced. */
struct jr_frame {
    unsigned char header[JR_FRAME_HEADER];
    size_t header_len, remaining;
    struct z_stream_s *inflater;
    bool inflated;
    struct jr_buf body;
};

/* Refuses a body that would grow past `limit`. */
JR_CHECKED enum jr_frame_result jr_frame_feed(struct jr_frame *frame, struct jr_span bytes,
                                              size_t limit);
bool jr_frame_complete(const struct jr_frame *frame);
void jr_frame_free(struct jr_frame *frame);
