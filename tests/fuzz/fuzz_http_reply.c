/* The metadata server's reply. What is decided early must hold once more has come. The first byte
 * is how much is still on its way. */
#include "devices/http_reply.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jr_span all = span_of_input(data, size);
    size_t late = take_byte(&all);
    struct jr_span start = {all.data, all.len - JR_MIN(late, all.len)};
    JR_AUTO_BUF struct jr_buf body = {0};
    JR_AUTO_BUF struct jr_buf early_body = {0};
    int status, early_status;
    enum jr_http_progress final = jr_http_reply_parse(all, true, &status, &body);
    enum jr_http_progress early = jr_http_reply_parse(start, false, &early_status, &early_body);

    REQUIRE(final != JR_HTTP_PARTIAL);
    REQUIRE(early == JR_HTTP_PARTIAL || early == final);
    if (final == JR_HTTP_COMPLETE)
        REQUIRE(status >= 100 && status <= 599 && body.len < all.len);
    if (early == JR_HTTP_COMPLETE)
        REQUIRE(early_status == status &&
                jr_span_equal(jr_buf_span(&early_body), jr_buf_span(&body)));
    return 0;
}
