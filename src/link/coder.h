/* Writes or reads a structure's fields with one function, so that the two cannot disagree. */
#pragma once

#include "base/buf.h"

struct jr_coder {
    struct jr_buf *out; /* NULL when reading */
    struct jr_span in;
    bool failed; /* the input was cut short or out of range; every later read gives its least value
                  */
};

/* Each writes the value and returns it, or ignores it and returns what it has read. What is read
 * borrows from the input. */
int64_t jr_code_int(struct jr_coder *coder, int64_t value, int64_t min, int64_t max);
struct jr_span jr_code_span(struct jr_coder *coder, struct jr_span value);
/* Of at most `max_len` bytes; a longer one is cut when it is written. Never NULL. */
const char *jr_code_text(struct jr_coder *coder, const char *value, size_t max_len);
const char *jr_code_text_or_null(struct jr_coder *coder, const char *value, size_t max_len);
/* The length of a list. It is never more than the input could hold. */
size_t jr_code_count(struct jr_coder *coder, size_t count);
/* The same for a list whose items each take `item_bytes` once read. It must fit the budget. */
size_t jr_code_list_count(struct jr_coder *coder, size_t count, size_t item_bytes);

/* Reads `len` plain bytes. */
struct jr_span jr_coder_take(struct jr_coder *coder, size_t len);

#define JR_CODE(coder, field, min, max)                                                            \
    ((field) = (__typeof__(field))jr_code_int(coder, (int64_t)(field), min, max))
#define JR_CODE_BOOL(coder, field) JR_CODE(coder, field, 0, 1)
#define JR_CODE_32(coder, field) JR_CODE(coder, field, INT32_MIN, INT32_MAX)
#define JR_CODE_64(coder, field) JR_CODE(coder, field, INT64_MIN, INT64_MAX)
