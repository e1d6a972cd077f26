/* Stands in for libFuzzer: gives a target each file of a folder. Usage: fuzz_NAME FOLDER */
#include <glob.h>

#include "base/files.h"
#include "fuzz.h"

static void replay(const char *path)
{
    JR_AUTO_BUF struct jr_buf content = {0};
    fprintf(stderr, "%s\n", path);
    REQUIRE(jr_read_file(path, JR_MIB, &content) == 0);
    /* With no spare byte after it, so that ASan sees a read past its end. */
    JR_AUTO_FREE uint8_t *input = jr_alloc(content.len, 1);
    memcpy(input, jr_buf_text(&content), content.len);
    LLVMFuzzerTestOneInput(input, content.len);
}

int main(int argc, char **argv)
{
    glob_t files;
    if (argc != 2)
        return JR_EXIT_USAGE;
    JR_AUTO_FREE char *pattern = jr_format("%s/*", argv[1]);
    if (glob(pattern, 0, NULL, &files) != 0) {
        fprintf(stderr, "no inputs in %s\n", argv[1]);
        return 1;
    }
    for (size_t i = 0; i < files.gl_pathc; i++)
        replay(files.gl_pathv[i]);
    globfree(&files);
    return 0;
}
