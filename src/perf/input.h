/* The records of a perf.data file's data section in stored order, with compressed ones unpacked. */
#ifndef ZS_PERF_INPUT_H
#define ZS_PERF_INPUT_H

#include "base/error.h"
#include "perf/record.h"

struct zs_perf_input_window {
    uint8_t *bytes;
    size_t at, filled;
};

struct zs_perf_input {
    int fd;
    uint64_t next, end; /* file positions: of the next stored record, and of the section's end */
    uint64_t position;  /* of the record last returned, or of its compressed container */
    bool compressed;    /* there has been a compressed record */
    struct zs_perf_input_window stored, unpacked;

    struct ZSTD_DCtx_s *zstd;
    struct zs_scan packed; /* what is left of the current compressed record */
    bool unpacking;        /* the decoder may have more to give */
    uint64_t packed_bytes, unpacked_bytes;
};

/* `fd` is seekable, and stays the caller's. */
int zs_perf_input_init(struct zs_perf_input *input, int fd, uint64_t start, uint64_t end,
                       struct zs_error *error);
void zs_perf_input_free(struct zs_perf_input *input);

/* 1 with a record that is good until the next call, 0 at the end, or a status. */
int zs_perf_input_next(struct zs_perf_input *input, struct zs_record *record,
                       struct zs_error *error);

/* After the end: whether it fell inside a record. */
bool zs_perf_input_is_torn(const struct zs_perf_input *input);

/* Reads exactly `size` bytes. */
int zs_perf_input_read(int fd, uint64_t position, void *bytes, size_t size, struct zs_error *error);

#endif
