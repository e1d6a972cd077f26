/* The first bytes from whatever holds the lead's port. */
#include "fuzz.h"
#include "link/greeting.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct jr_greeting own = {.job_id = "job", .tasks = 2, .has_token = true, .instance = 1};
    struct jr_error why = {0};
    enum jr_greeter greeter = jr_greeting_judge(span_of_input(data, size), &own, &why);
    if (greeter == JR_GREETER_LEAD || greeter == JR_GREETER_SELF)
        REQUIRE(memmem(data, size, own.job_id, strlen(own.job_id) + 1) != NULL);
    else
        require_explained(&why);
    return 0;
}
