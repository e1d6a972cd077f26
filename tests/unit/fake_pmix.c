/* A stand-in for libpmix, in a job of 4 tasks whose store is the file FAKE_PMIX_STORE.
 * FAKE_PMIX_FENCE makes the fence "hang", "fail" or "die". */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "exchange/pmix_library.h"

int PMIx_Init(struct jr_pmix_process *self, struct jr_pmix_info *info, size_t info_count);
int PMIx_Finalize(const struct jr_pmix_info *info, size_t info_count);
int PMIx_Put(uint8_t scope, const char *key, struct jr_pmix_value *value);
int PMIx_Commit(void);
int PMIx_Fence(const struct jr_pmix_process *members, size_t member_count,
               const struct jr_pmix_info *info, size_t info_count);
int PMIx_Get(const struct jr_pmix_process *owner, const char *key, const struct jr_pmix_info *info,
             size_t info_count, struct jr_pmix_value **value);
const char *PMIx_Error_string(int status);

static char text[8192];

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value != NULL ? value : "";
}

int PMIx_Init(struct jr_pmix_process *self, struct jr_pmix_info *info, size_t info_count)
{
    *self = (struct jr_pmix_process){"job", (uint32_t)strtol(setting("PMIX_RANK"), NULL, 10)};
    return 0;
}

int PMIx_Finalize(const struct jr_pmix_info *info, size_t info_count)
{
    return 0;
}

int PMIx_Put(uint8_t scope, const char *key, struct jr_pmix_value *value)
{
    snprintf(text, sizeof text, "%s", value->data.string);
    return 0;
}

int PMIx_Commit(void)
{
    FILE *store = fopen(setting("FAKE_PMIX_STORE"), "we");
    if (store == NULL)
        return -1;
    fputs(text, store);
    return fclose(store);
}

int PMIx_Fence(const struct jr_pmix_process *members, size_t member_count,
               const struct jr_pmix_info *info, size_t info_count)
{
    const char *behaviour = setting("FAKE_PMIX_FENCE");
    if (strcmp(behaviour, "hang") == 0)
        pause();
    if (strcmp(behaviour, "die") == 0)
        _exit(1);
    return strcmp(behaviour, "fail") == 0 ? -1 : 0;
}

int PMIx_Get(const struct jr_pmix_process *owner, const char *key, const struct jr_pmix_info *info,
             size_t info_count, struct jr_pmix_value **value)
{
    static struct jr_pmix_value found;
    *value = &found;
    if (strcmp(key, "pmix.lrank") == 0) {
        found = (struct jr_pmix_value){JR_PMIX_UINT16, {.uint16 = (uint16_t)(owner->rank % 2)}};
    } else if (owner->rank == JR_PMIX_WHOLE_JOB) {
        uint32_t size = strcmp(key, "pmix.job.size") == 0 ? 4 : 2;
        found = (struct jr_pmix_value){JR_PMIX_UINT32, {.uint32 = size}};
    } else {
        FILE *store = fopen(setting("FAKE_PMIX_STORE"), "re");
        if (store == NULL)
            return -1;
        text[fread(text, 1, sizeof text - 1, store)] = '\0';
        fclose(store);
        found = (struct jr_pmix_value){JR_PMIX_STRING, {.string = text}};
    }
    return 0;
}

const char *PMIx_Error_string(int status)
{
    return "UNREACHABLE";
}
