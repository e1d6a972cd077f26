#include "link/coder.h"

#include <string.h>

#include "base/budget.h"

/* A number is folded so that small negative ones are short too, then sent 7 bits to a byte. */
#define MORE 0x80U

struct jr_span jr_coder_take(struct jr_coder *coder, size_t len)
{
    coder->failed |= len > coder->in.len;
    if (coder->failed)
        return (struct jr_span){"", 0};
    struct jr_span taken = {coder->in.data, len};
    coder->in = (struct jr_span){coder->in.data + len, coder->in.len - len};
    return taken;
}

static void write_int(struct jr_buf *out, int64_t value)
{
    uint64_t bits = value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
    unsigned char bytes[10];
    size_t len = 0;
    for (; bits >= MORE; bits >>= 7)
        bytes[len++] = (unsigned char)(bits | MORE);
    bytes[len++] = (unsigned char)bits;
    jr_buf_add(out, bytes, len);
}

static int64_t read_int(struct jr_coder *coder)
{
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        unsigned byte = (unsigned char)jr_coder_take(coder, 1).data[0];
        bits |= (uint64_t)(byte & ~MORE) << shift;
        if (!(byte & MORE))
            return (int64_t)((bits & 1) ? ~(bits >> 1) : bits >> 1);
    }
    coder->failed = true;
    return 0;
}

int64_t jr_code_int(struct jr_coder *coder, int64_t value, int64_t min, int64_t max)
{
    if (coder->out != NULL) {
        write_int(coder->out, value);
        return value;
    }
    value = read_int(coder);
    coder->failed |= value < min || value > max;
    return coder->failed ? JR_MAX(min, 0) : value;
}

size_t jr_code_count(struct jr_coder *coder, size_t count)
{
    return (size_t)jr_code_int(coder, (int64_t)count, 0, (int64_t)coder->in.len);
}

size_t jr_code_list_count(struct jr_coder *coder, size_t count, size_t item_bytes)
{
    size_t most = JR_MIN(coder->in.len, jr_budget_limit() / item_bytes);
    return (size_t)jr_code_int(coder, (int64_t)count, 0, (int64_t)most);
}

struct jr_span jr_code_span(struct jr_coder *coder, struct jr_span value)
{
    size_t len = jr_code_count(coder, value.len);
    if (coder->out == NULL)
        return jr_coder_take(coder, len);
    if (len > 0)
        jr_buf_add(coder->out, value.data, len);
    return value;
}

/* Its NUL travels too, so that the reader needs no copy. */
const char *jr_code_text(struct jr_coder *coder, const char *value, size_t max_len)
{
    if (coder->out != NULL) {
        jr_buf_add(coder->out, value, strnlen(value, max_len));
        jr_buf_add(coder->out, "", 1);
        return value;
    }
    size_t len = coder->in.len > 0 ? strnlen(coder->in.data, coder->in.len) : 0;
    coder->failed |= len > max_len;
    return jr_coder_take(coder, len + 1).data;
}

const char *jr_code_text_or_null(struct jr_coder *coder, const char *value, size_t max_len)
{
    bool is_there = jr_code_int(coder, value != NULL, 0, 1);
    return is_there ? jr_code_text(coder, value != NULL ? value : "", max_len) : NULL;
}
