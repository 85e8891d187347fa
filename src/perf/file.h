/* Reading perf.data, in its file and pipe layouts. Messages give the byte position of a fault. */
#ifndef ZS_PERF_FILE_H
#define ZS_PERF_FILE_H

#include "perf/order.h"

struct zs_perf_file {
    int fd;
    uint64_t size, data_start, data_end;
    bool piped;
    /* Complete after opening, except in the pipe layout, where it fills in during the walk. */
    struct zs_meta meta;

    /* Final after the walk. */
    bool compressed;
    char cut[160]; /* how the recording was cut short, or empty */
    uint64_t late; /* see struct zs_order */
};

/* Whether a file that starts with these bytes is perf.data, of any age or byte order. */
bool zs_perf_file_has_magic(const void *bytes, size_t size);

/* `fd` is seekable, is read from its start, and stays the caller's. Close the file even if
 * opening fails. */
int zs_perf_file_open(struct zs_perf_file *file, int fd, struct zs_error *error);
void zs_perf_file_close(struct zs_perf_file *file);

/* Visits every intact record in order of time. Once only. */
int zs_perf_file_walk(struct zs_perf_file *file, zs_perf_visit *visit, void *context,
                      struct zs_error *error);

/* Sets the error for a record that is too short for its own fields, and returns its status. */
int zs_perf_item_refuse(const struct zs_perf_item *item, struct zs_error *error);

#endif
