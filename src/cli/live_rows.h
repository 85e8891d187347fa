/* The rows that the live view lists. */
#ifndef ZS_CLI_LIVE_ROWS_H
#define ZS_CLI_LIVE_ROWS_H

#include "analysis/binder.h"
#include "report/render/sink.h"
#include "survey/aggregator.h"

enum zs_live_page { ZS_LIVE_FUNCTIONS, ZS_LIVE_EDGES, ZS_LIVE_INSTRUCTIONS };
enum zs_live_order { ZS_LIVE_BY_COUNT, ZS_LIVE_BY_NAME, ZS_LIVE_BY_PLACE, ZS_LIVE_ORDERS };

struct zs_live_row {
    uint64_t key; /* the same from one update to the next */
    uint64_t count, judged, mispredicted;
    struct zs_binding at, to; /* `to` of an edge only */
};

struct zs_live_rows {
    ZS_VEC(struct zs_live_row) all;
    uint64_t total;
};

/* `function` is the one whose instructions to list. False when out of memory. */
bool zs_live_rows_list(struct zs_live_rows *rows, const struct zs_histogram *histogram,
                       const struct zs_binder *binder, enum zs_live_page page, uint32_t function);
void zs_live_rows_sort(struct zs_live_rows *rows, struct zs_program *program,
                       enum zs_live_order order);

/* Appends the row's line, in which the user's bytes are escaped. */
void zs_live_row_write(struct zs_sink *sink, const struct zs_live_rows *rows, size_t index,
                       struct zs_program *program, enum zs_live_page page);
const char *zs_live_heading(enum zs_live_page page);

#endif
