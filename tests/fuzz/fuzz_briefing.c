/* A task's standard input. A briefing that is accepted can be sent on, and then reads the same. */
#include "base/files.h"
#include "fuzz.h"
#include "link/briefing.h"

/* Appends the briefing as it would be sent on. False if it is refused. */
static bool relay(struct jr_span input, struct jr_buf *out)
{
    JR_AUTO_CLOSE int fd = jr_memory_file(input);
    REQUIRE(fd >= 0);
    JR_AUTO_BUF struct jr_buf bytes = {0};
    struct jr_briefing briefing;
    struct jr_error err = {0};
    bool is_accepted = jr_briefing_read(fd, &bytes, &briefing, &err) == 0;
    if (is_accepted) {
        REQUIRE(briefing.task < briefing.tasks);
        jr_briefing_encode(&briefing, out);
    } else {
        require_explained(&err);
    }
    jr_briefing_free(&briefing);
    return is_accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    require_stable_relay(span_of_input(data, size), relay);
    return 0;
}
