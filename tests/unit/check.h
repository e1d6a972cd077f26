/* cmocka, and a seeded generator for the property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (strstr((text), (part)) == NULL)                                                        \
            fail_msg("'%s' lacks '%s'", (text), (part));                                           \
    } while (0)

/* From 0 to `bound` - 1. */
static inline int draw(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

/* Fills `text` with fewer than `size` characters of `alphabet`, and a NUL. Returns how many. */
static inline size_t draw_text(uint64_t *seed, const char *alphabet, char *text, int size)
{
    int len = draw(seed, size);
    for (int i = 0; i < len; i++)
        text[i] = alphabet[draw(seed, (int)strlen(alphabet))];
    text[len] = '\0';
    return (size_t)len;
}
