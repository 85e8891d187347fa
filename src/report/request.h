/* What a report is asked to show. */
#ifndef ZS_REPORT_REQUEST_H
#define ZS_REPORT_REQUEST_H

#include "analysis/query.h"
#include "report/render/result.h"

struct zs_request {
    struct zs_query query;
    struct zs_result *result; /* see zs_request_set_result() */
    char gate_failure[200];   /* why a gate was not met, or empty */

    const char *view;   /* one of zs_view_names; or NULL, for the one that suits the rest */
    const char *export; /* one of zs_export_names, with ZS_FORMAT_EXPORT */
    const char *output; /* the file that the result goes to, for commands that use it; or NULL */
    uint64_t top;       /* 0 when not given */
    bool full_names;    /* do not fold long names */

    /* Each of these is for a few views only. */
    const char *by;      /* the one table of the memory view to show; or NULL */
    const char *address; /* whose history to show */
    const char *at;      /* THREAD:POSITION, for the stack view */
    bool inclusive;      /* add the cost of callees to the functions view */
    bool has_fail_under;
    double fail_under;
};

/* Also sends the query's notes there, and folds its names if people read the result. */
void zs_request_set_result(struct zs_request *request, struct zs_result *result);

static inline bool zs_request_is(const struct zs_request *request, enum zs_format format)
{
    return zs_result_format(request->result) == format;
}

/* --top, or else `for_people` in text and no limit for machines. */
size_t zs_request_row_limit(const struct zs_request *request, size_t for_people);

/* How many of `available` rows to show. Notes it when some are left out unasked. */
static inline size_t zs_request_rows(const struct zs_request *request, size_t available,
                                     size_t for_people)
{
    size_t limit = zs_request_row_limit(request, for_people);
    if (limit >= available)
        return available;
    if (!request->top)
        zs_result_note(request->result, "showing %zu of %zu; --top N shows more", limit, available);
    return limit;
}

/* The first reason is kept. */
void zs_request_fail_gate(struct zs_request *request, const char *format, ...) ZS_PRINTF(2);

#endif
