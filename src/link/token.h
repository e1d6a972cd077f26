/* The job's secret. */
#pragma once

#include "base/strlist.h"

#define JR_MIN_TOKEN_LEN 32
#define JR_MAX_TOKEN_FILE (4 * JR_KIB)

/* From `file`, else JAXRUN_TOKEN, else ~/.config/jaxrun/token. With none, `*token` is NULL. The
 * caller frees it. */
JR_CHECKED int jr_token_find(const char *file, const struct jr_strings *env, char **token,
                             struct jr_error *err);

/* The caller frees it. */
char *jr_token_make(void);

void jr_token_warn_of_none(void);
