#include "analysis/input.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/spool.h"
#include "base/util.h"
#include "trace/reader.h"

static bool has_magic(const char *start, size_t size, const char *magic)
{
    /* A file that was cut inside its magic is still of that kind. */
    return size && memcmp(start, magic, ZS_MIN(size, strlen(magic))) == 0;
}

/* JSON may come after a byte order mark, in UTF-8 or UTF-16. */
static bool looks_like_json(const char *start, size_t size)
{
    size_t at = 0;
    while (at < size && strchr(" \t\r\n\xef\xbb\xbf\xff\xfe", start[at]))
        at++;
    return at < size && start[at] == '{';
}

static int sniff(void *context, const char *start, size_t size, struct zs_error *error)
{
    struct zs_input *input = context;
    if (has_magic(start, size, ZS_TRACE_MAGIC)) {
        input->kind = ZS_INPUT_TRACE;
    } else if (has_magic(start, size, "PERFILE2") || has_magic(start, size, "2ELIFREP") ||
               has_magic(start, size, "PERFFILE")) {
        input->kind = ZS_INPUT_SURVEY;
    } else if (looks_like_json(start, size)) {
        input->kind = ZS_INPUT_JSON;
    } else {
        zs_error_set(error, ZS_ERR_FORMAT,
                     size ? "%s is neither a trace nor a perf.data file" : "%s is empty",
                     input->name);
        zs_error_advise(error, "record one with `zenscope trace` or `zenscope sample`");
        return ZS_ERR_FORMAT;
    }
    return ZS_OK;
}

int zs_input_open(const char *path, struct zs_input *input, struct zs_error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    *input = (struct zs_input){.path = path, .name = is_stdin ? "standard input" : path, .fd = -1};
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    int status = zs_spool(fd, input->name, sniff, input, &input->fd, error);
    if (!is_stdin)
        close(fd);
    return status;
}

void zs_input_close(struct zs_input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    input->fd = -1;
}
