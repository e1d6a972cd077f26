/* The lists, fields and addresses that drivers, libtpu and the metadata server write. */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

/* Without blanks at either end. The caller frees it. */
char *jr_trimmed(struct jr_span text);

/* The trimmed pieces between separators. Empty text has none. The caller frees them. */
struct jr_strings jr_split(const char *text, char separator);

/* The trimmed rest of the first line that is `key`, then `separator`. NULL if there is no such
 * line. The caller frees it. */
char *jr_field(const char *lines, const char *key, char separator);

/* `text` as a number from 0 to `max`, else -1. Accepts NULL. */
int jr_number(const char *text, int max);

/* As jr_env_get(), but NULL for an empty value too. */
const char *jr_env_filled(const struct jr_strings *env, const char *name);

/* "2,3,4" for 2 and 3. The caller frees it. */
char *jr_number_run(int first, int count);

/* Reads HOST, HOST:PORT, IPV6 or [IPV6]:PORT, and returns the host, which the caller frees; NULL if
 * it is none of them. `*port` is 0 where there is none. */
char *jr_address_host(const char *address, int *port);

/* Appends HOST:PORT, with brackets where the host needs them. */
void jr_address_add(struct jr_buf *out, const char *host, int port);

/* "s", unless `count` is 1. */
const char *jr_plural(int count);
