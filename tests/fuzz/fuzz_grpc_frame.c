/* A gRPC message reads the same however it is cut up. The first byte is the size of the pieces. */
#include "fuzz.h"
#include "jaxwire/frame.h"

#define LIMIT (16 * JR_KIB)

static bool read_in_pieces(struct jr_frame *frame, struct jr_span rest, size_t piece)
{
    while (rest.len > 0) {
        if (jr_frame_feed(frame, take_bytes(&rest, piece), LIMIT) != JR_FRAME_OK)
            return false;
        REQUIRE(frame->body.len <= LIMIT);
    }
    return jr_frame_complete(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jr_span bytes = span_of_input(data, size);
    size_t piece = take_byte(&bytes) + 1;
    struct jr_frame whole = {0}, cut = {0};
    bool is_message = read_in_pieces(&whole, bytes, bytes.len);
    REQUIRE(read_in_pieces(&cut, bytes, piece) == is_message);
    REQUIRE(!is_message || jr_span_equal(jr_buf_span(&whole.body), jr_buf_span(&cut.body)));
    jr_frame_free(&whole);
    jr_frame_free(&cut);
    return 0;
}
