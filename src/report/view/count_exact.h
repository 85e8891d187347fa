/* What `count --exact` shows of a trace. Its JSON is what `diff` compares. */
#ifndef ZS_REPORT_VIEW_COUNT_EXACT_H
#define ZS_REPORT_VIEW_COUNT_EXACT_H

#include "base/vec.h"
#include "report/request.h"

/* Indices of the events that a trace gives. */
struct zs_exact_events {
    ZS_VEC(size_t) chosen;
};

/* Appends those of a comma-separated list. The caller frees `chosen`. */
int zs_exact_events_parse(struct zs_exact_events *events, const char *list, struct zs_error *error);

/* The request has one trace. */
int zs_count_exact_view(const struct zs_exact_events *events, const struct zs_request *request,
                        struct zs_error *error);

#endif
