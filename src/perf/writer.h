/* Writing perf.data: in the file layout where the descriptor can seek, else in the pipe layout. */
#ifndef ZS_PERF_WRITER_H
#define ZS_PERF_WRITER_H

#include "perf/features.h"

struct zs_perf_writer {
    int fd;
    bool piped;
    const struct zs_meta *meta;
    struct zs_perf_header header;
    struct zs_perf_bytes pending;
    uint64_t written; /* bytes, in all */
};

/* `fd` and `meta` stay the caller's. Only binaries may be added to `meta` from now on. Free the
 * writer even if this fails. */
int zs_perf_writer_begin(struct zs_perf_writer *writer, int fd, const struct zs_meta *meta,
                         struct zs_error *error);
int zs_perf_writer_add(struct zs_perf_writer *writer, const struct zs_record *record,
                       struct zs_error *error);
int zs_perf_writer_flush(struct zs_perf_writer *writer, struct zs_error *error);
/* Until this is done, a file reads as cut off. */
int zs_perf_writer_finish(struct zs_perf_writer *writer, struct zs_error *error);
void zs_perf_writer_free(struct zs_perf_writer *writer);

#endif
