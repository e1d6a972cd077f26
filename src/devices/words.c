#include "devices/words.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define MAX_HOST_NAME 253

char *jr_trimmed(struct jr_span text)
{
    while (text.len > 0 && isspace((unsigned char)text.data[0]))
        text = (struct jr_span){text.data + 1, text.len - 1};
    while (text.len > 0 && isspace((unsigned char)text.data[text.len - 1]))
        text.len--;
    return jr_strndup(text.data, text.len);
}

struct jr_strings jr_split(const char *text, char separator)
{
    struct jr_strings pieces = {0};
    for (bool more = *text != '\0'; more;) {
        const char *end = strchrnul(text, separator);
        jr_strings_adopt(&pieces, jr_trimmed((struct jr_span){text, (size_t)(end - text)}));
        more = *end != '\0';
        text = end + 1;
    }
    return pieces;
}

char *jr_field(const char *lines, const char *key, char separator)
{
    size_t key_len = strlen(key);
    for (const char *line = lines; *line != '\0'; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        if (strncmp(line, key, key_len) == 0 && line[key_len] == separator) {
            const char *value = line + key_len + 1;
            return jr_trimmed((struct jr_span){value, strcspn(value, "\n")});
        }
    }
    return NULL;
}

int jr_number(const char *text, int max)
{
    int64_t value;
    return text != NULL && jr_parse_int(jr_span_of(text), 0, max, &value) ? (int)value : -1;
}

const char *jr_env_filled(const struct jr_strings *env, const char *name)
{
    const char *value = jr_env_get(env, name);
    return value != NULL && *value != '\0' ? value : NULL;
}

char *jr_number_run(int first, int count)
{
    struct jr_buf run = {0};
    for (int i = 0; i < count; i++)
        jr_buf_printf(&run, "%s%d", i > 0 ? "," : "", first + i);
    return jr_buf_take(&run);
}

static bool is_ipv6(const char *text)
{
    struct in6_addr unused;
    return inet_pton(AF_INET6, text, &unused) == 1;
}

static bool is_host_name(const char *text)
{
    size_t len = 0;
    while (isalnum((unsigned char)text[len]) || (len > 0 && text[len] && strchr(".-_", text[len])))
        len++;
    return len > 0 && len <= MAX_HOST_NAME && text[len] == '\0';
}

char *jr_address_host(const char *address, int *port)
{
    *port = 0;
    if (is_ipv6(address))
        return jr_strdup(address);
    bool bracketed = *address == '[';
    const char *start = address + bracketed;
    const char *end = strchrnul(start, bracketed ? ']' : ':');
    if (bracketed && *end == '\0')
        return NULL;
    const char *rest = end + bracketed;
    if (*rest == ':')
        *port = jr_number(rest + 1, UINT16_MAX);
    char *host = jr_strndup(start, (size_t)(end - start));
    if ((*rest == '\0' || *port > 0) && (bracketed ? is_ipv6(host) : is_host_name(host)))
        return host;
    free(host);
    return NULL;
}

void jr_address_add(struct jr_buf *out, const char *host, int port)
{
    if (strchr(host, ':') != NULL)
        jr_buf_printf(out, "[%s]:%d", host, port);
    else
        jr_buf_printf(out, "%s:%d", host, port);
}

const char *jr_plural(int count)
{
    return count == 1 ? "" : "s";
}
