#include "report/render/sink.h"

#include <errno.h>
#include <stdarg.h>

#include "base/util.h"
#include "base/vec.h"

#define FILE_BUFFER_SIZE 65536

static void drain(struct zs_sink *sink)
{
    if (!sink->file || !sink->used)
        return;
    if (sink->before_write)
        sink->before_write();
    if (!sink->failure &&
        (fwrite(sink->data, 1, sink->used, sink->file) != sink->used || fflush(sink->file) != 0))
        sink->failure = errno;
    sink->used = 0;
}

bool zs_sink_make_room(struct zs_sink *sink, size_t size)
{
    drain(sink);
    size_t needed = ZS_MAX(sink->used + size + 1, sink->file ? FILE_BUFFER_SIZE : 0);
    if (!sink->failure && needed > sink->capacity &&
        !zs_vec_grow(&sink->data, &sink->capacity, needed, 1))
        sink->failure = ENOMEM;
    return !sink->failure;
}

void zs_sink_spaces(struct zs_sink *sink, size_t count)
{
    char *room = zs_sink_room(sink, count);
    if (room) {
        memset(room, ' ', count);
        sink->used += count;
    }
}

void zs_sink_format(struct zs_sink *sink, const char *format, ...)
{
    for (size_t size = 128;;) {
        char *room = zs_sink_room(sink, size);
        if (!room)
            return;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(room, size, format, arguments);
        va_end(arguments);
        if (length < 0) {
            sink->failure = errno;
            return;
        }
        if ((size_t)length < size) {
            sink->used += (size_t)length;
            return;
        }
        size = (size_t)length + 1;
    }
}

int zs_sink_flush(struct zs_sink *sink, struct zs_error *error)
{
    drain(sink);
    if (sink->failure == ENOMEM)
        return zs_fail_memory(error);
    errno = sink->failure;
    return sink->failure ? zs_fail_errno(error, "cannot write the result") : ZS_OK;
}

void zs_sink_free(struct zs_sink *sink)
{
    free(sink->data);
    sink->data = NULL;
    sink->used = sink->capacity = 0;
}
