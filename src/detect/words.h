/* Cutting text into words, without copying it. */
#pragma once

#include "base/buf.h"

#define JR_BLANKS " \t\r\n"

/* Takes the next word off `rest`. Runs of separators count as one. False at the end. */
bool jr_next_word(struct jr_span *rest, const char *separators, struct jr_span *word);
/* As above, but a separator between [ and ] is part of the word. */
bool jr_next_bracketed_word(struct jr_span *rest, const char *separators, struct jr_span *word);

/* Splits `text` at its first `mark`. If there is none, all of it is `before`. */
bool jr_cut(struct jr_span text, char mark, struct jr_span *before, struct jr_span *after);
struct jr_span jr_trim(struct jr_span text);
/* How many digits end `text`. */
size_t jr_trailing_digits(struct jr_span text);
/* As jr_parse_int(), but with no sign and no blanks. */
JR_CHECKED bool jr_parse_digits(struct jr_span text, int64_t min, int64_t max, int64_t *value);
