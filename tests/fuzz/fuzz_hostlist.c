/* Slurm's notation. Hosts that are described in it expand to the same hosts. */
#include "detect/hostlist.h"
#include "fuzz.h"

static void require_round_trip(const struct jr_hosts *hosts)
{
    JR_AUTO_FREE const char **names = jr_alloc(hosts->count, sizeof *names);
    for (size_t i = 0; i < hosts->count; i++)
        names[i] = hosts->items[i].name;
    JR_AUTO_BUF struct jr_buf description = {0};
    jr_hostlist_describe(&description, names, hosts->count);

    /* A long one ends in " and 40 more". */
    const char *text = jr_buf_text(&description);
    struct jr_span listed = {text, strcspn(text, " ")};
    JR_AUTO_HOSTS struct jr_hosts again = {0};
    struct jr_error err;
    REQUIRE(jr_hostlist_expand(listed, &again, &err) == 0);
    REQUIRE(listed.len < description.len ? again.count < hosts->count
                                         : again.count == hosts->count);
    for (size_t i = 0; i < again.count; i++)
        REQUIRE(strcmp(again.items[i].name, hosts->items[i].name) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    JR_AUTO_HOSTS struct jr_hosts hosts = {0};
    struct jr_error err = {0};
    if (jr_hostlist_expand(span_of_input(data, size), &hosts, &err) < 0)
        require_explained(&err);
    else
        require_round_trip(&hosts);
    return 0;
}
