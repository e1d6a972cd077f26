/* Messages written out byte by byte, so that the tests do not depend on our .proto files. */
#pragma once

#include "check.h"
#include "jaxwire/dialect.h"

#define T "/tensorflow.CoordinationService/"
#define X "/xla.coordination.CoordinationService/"

/* Pairs of hex digits, with blanks anywhere between pairs; 'text' stands for its own bytes. */
static inline struct jr_buf bytes_of(const char *spelling)
{
    struct jr_buf bytes = {0};
    for (const char *at = spelling; *at != '\0'; at++) {
        if (*at == '\'') {
            size_t len = strcspn(at + 1, "'");
            jr_buf_add(&bytes, at + 1, len);
            at += len + 1;
        } else if (*at != ' ') {
            char byte = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
            jr_buf_add(&bytes, &byte, 1);
            at++;
        }
    }
    return bytes;
}

static inline struct jr_route route_to(const char *path)
{
    struct jr_route route = jr_route_find(jr_span_of(path));
    if (route.dialect == NULL)
        fail_msg("%s leads nowhere", path);
    return route;
}
