#include "submit/json.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

json_t *jr_json_text(const char *text)
{
    JR_AUTO_FREE char *valid = jr_text_utf8(text);
    return json_string(valid);
}

json_t *jr_json_texts(const struct jr_strings *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, jr_json_text(texts->items[i]));
    return array;
}

json_t *jr_json_env(const struct jr_strings *env)
{
    json_t *object = json_object();
    for (size_t i = 0; i < env->count; i++) {
        JR_AUTO_FREE char *name = jr_strndup(env->items[i], strcspn(env->items[i], "="));
        json_object_set_new(object, name, jr_json_text(env->items[i] + strlen(name) + 1));
    }
    return object;
}

json_t *jr_json_at(const json_t *root, const char *path)
{
    JR_AUTO_FREE char *keys = jr_strdup(path);
    for (char *rest = keys; rest != NULL;)
        root = json_object_get(root, strsep(&rest, "|"));
    return (json_t *)root;
}

const char *jr_json_text_at(const json_t *root, const char *path)
{
    const char *text = json_string_value(jr_json_at(root, path));
    return text != NULL ? text : "";
}

bool jr_json_is(const json_t *root, const char *path, const char *text)
{
    return strcmp(jr_json_text_at(root, path), text) == 0;
}

static bool needs_no_quotes(const char *text)
{
    static const char *const keywords[] = {"y",  "n",   "yes",  "no",   "true",
                                           "on", "off", "null", "false"};
    for (size_t i = 0; i < JR_COUNT(keywords); i++) {
        if (strcasecmp(text, keywords[i]) == 0)
            return false;
    }
    return strspn(text, LETTERS "/") > 0 && text[strspn(text, LETTERS "0123456789/._-")] == '\0';
}

/* YAML forbids some characters as they are, and takes others for the end of a line. Returns the
 * length of such a character at `at`, or 0. */
static size_t special_at(const unsigned char *at, unsigned *code)
{
    *code = at[0];
    if (at[0] < ' ' || at[0] == 0x7F)
        return 1;
    if (at[0] == 0xC2 && (*code = at[1]) < 0xA0)
        return 2;
    if ((at[0] & 0xF0) != 0xE0)
        return 0;
    *code = (at[0] & 0xFU) << 12 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU);
    return *code == 0x2028 || *code == 0x2029 || *code == 0xFEFF || *code >= 0xFFFE ? 3 : 0;
}

static void add_string(struct jr_buf *out, const char *text)
{
    if (needs_no_quotes(text)) {
        jr_buf_add_text(out, text);
        return;
    }
    jr_buf_add_text(out, "\"");
    while (*text != '\0') {
        unsigned code;
        size_t len = special_at((const unsigned char *)text, &code);
        if (*text == '\n')
            jr_buf_add_text(out, "\\n");
        else if (len > 0)
            jr_buf_printf(out, "\\u%04X", code);
        else
            jr_buf_printf(out, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
        text += JR_MAX(len, 1);
    }
    jr_buf_add_text(out, "\"");
}

static bool is_nested(const json_t *value)
{
    return json_object_size(value) + json_array_size(value) > 0;
}

/* The first line is indented already. jansson bounds the depth of what it has read. */
static void add_value(struct jr_buf *out, json_t *value, int indent) // NOLINT(misc-no-recursion)
{
    const char *key;
    size_t i, count = 0;
    json_t *item;
    json_object_foreach (value, key, item) {
        jr_buf_printf(out, "%*s", count++ > 0 ? indent : 0, "");
        add_string(out, key);
        int inner = indent + (json_is_array(item) ? 0 : 2);
        if (is_nested(item))
            jr_buf_printf(out, ":\n%*s", inner, "");
        else
            jr_buf_add_text(out, ": ");
        add_value(out, item, inner);
    }
    json_array_foreach (value, i, item) {
        jr_buf_printf(out, "%*s- ", i > 0 ? indent : 0, "");
        add_value(out, item, indent + 2);
    }
    if (is_nested(value))
        return;
    if (json_is_string(value)) {
        add_string(out, json_string_value(value));
    } else {
        JR_AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
        jr_buf_add_text(out, text);
    }
    jr_buf_add_text(out, "\n");
}

void jr_json_add_yaml(struct jr_buf *out, const json_t *object)
{
    jr_buf_add_text(out, "---\n");
    add_value(out, (json_t *)object, 0);
}
