/* A write buffer in front of a file or, with no file, one that grows in memory. */
#ifndef ZS_REPORT_RENDER_SINK_H
#define ZS_REPORT_RENDER_SINK_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* A zeroed one is an empty buffer in memory. After a failure, writes are dropped. */
struct zs_sink {
    char *data;
    size_t used, capacity;
    FILE *file;
    void (*before_write)(void); /* may be NULL */
    int failure;                /* an errno, or 0 */
};

bool zs_sink_make_room(struct zs_sink *sink, size_t size);

/* Room for `size` bytes, or NULL. The caller adds what it fills to `used`. */
static inline char *zs_sink_room(struct zs_sink *sink, size_t size)
{
    bool fits = sink->capacity - sink->used > size || zs_sink_make_room(sink, size);
    return fits ? sink->data + sink->used : NULL;
}

static inline void zs_sink_write(struct zs_sink *sink, const void *bytes, size_t size)
{
    char *room = zs_sink_room(sink, size);
    if (room && size) {
        memcpy(room, bytes, size);
        sink->used += size;
    }
}

static inline void zs_sink_text(struct zs_sink *sink, const char *text)
{
    zs_sink_write(sink, text, strlen(text));
}

static inline void zs_sink_byte(struct zs_sink *sink, char byte)
{
    zs_sink_write(sink, &byte, 1);
}

void zs_sink_spaces(struct zs_sink *sink, size_t count);
void zs_sink_format(struct zs_sink *sink, const char *format, ...) ZS_PRINTF(2);

/* Writes the buffer to the file, and reports any failure so far. */
int zs_sink_flush(struct zs_sink *sink, struct zs_error *error);
/* Drops what has not been flushed. */
void zs_sink_free(struct zs_sink *sink);

#endif
