#include "detect/words.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static bool next_word(struct jr_span *rest, const char *separators, bool heed_brackets,
                      struct jr_span *word)
{
    size_t start = 0;
    while (start < rest->len && is_one_of(rest->data[start], separators))
        start++;
    size_t end = start;
    for (bool inside = false; end < rest->len; end++) {
        char c = rest->data[end];
        if (!inside && is_one_of(c, separators))
            break;
        inside = heed_brackets && (c == '[' || (inside && c != ']'));
    }
    *word = (struct jr_span){rest->data + start, end - start};
    *rest = (struct jr_span){rest->data + end, rest->len - end};
    return word->len > 0;
}

bool jr_next_word(struct jr_span *rest, const char *separators, struct jr_span *word)
{
    return next_word(rest, separators, false, word);
}

bool jr_next_bracketed_word(struct jr_span *rest, const char *separators, struct jr_span *word)
{
    return next_word(rest, separators, true, word);
}

bool jr_cut(struct jr_span text, char mark, struct jr_span *before, struct jr_span *after)
{
    size_t len = 0;
    while (len < text.len && text.data[len] != mark)
        len++;
    size_t skipped = JR_MIN(len + 1, text.len);
    *before = (struct jr_span){text.data, len};
    *after = (struct jr_span){text.data + skipped, text.len - skipped};
    return len < text.len;
}

struct jr_span jr_trim(struct jr_span text)
{
    while (text.len > 0 && is_one_of(text.data[0], JR_BLANKS))
        text = (struct jr_span){text.data + 1, text.len - 1};
    while (text.len > 0 && is_one_of(text.data[text.len - 1], JR_BLANKS))
        text.len--;
    return text;
}

size_t jr_trailing_digits(struct jr_span text)
{
    size_t count = 0;
    while (count < text.len && isdigit((unsigned char)text.data[text.len - count - 1]))
        count++;
    return count;
}

bool jr_parse_digits(struct jr_span text, int64_t min, int64_t max, int64_t *value)
{
    return jr_trailing_digits(text) == text.len && jr_parse_int(text, min, max, value);
}
