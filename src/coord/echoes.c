#include "coord/echoes.h"

bool jr_is_echo(struct jr_echoes *echoes, int64_t now, int task, int tasks)
{
    if (echoes->counts == NULL || now - echoes->last_at > JR_ECHO_WINDOW_MS) {
        free(echoes->counts);
        *echoes = (struct jr_echoes){.counts = jr_alloc((size_t)tasks, sizeof *echoes->counts)};
    }
    if (++echoes->counts[task] <= echoes->most)
        return true;
    echoes->most++;
    echoes->last_at = now;
    return false;
}

void jr_echoes_free(struct jr_echoes *echoes)
{
    free(echoes->counts);
}
