/* A pattern for lines of output, in the syntax of Perl and Python. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Only this much of a line is searched, which bounds what a pattern can cost. */
#define JR_MAX_SEARCHED_LINE (4 * JR_KIB)

struct jr_pattern;

/* NULL, with status 2, for one that is malformed. */
struct jr_pattern *jr_pattern_new(const char *text, struct jr_error *err);
void jr_pattern_free(struct jr_pattern *pattern); /* accepts NULL */

/* Whether any of these lines holds a match. A carriage return ends a line too. */
bool jr_pattern_is_in(struct jr_pattern *pattern, struct jr_span lines);
