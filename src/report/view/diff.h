/* Compares two recordings. */
#ifndef ZS_REPORT_VIEW_DIFF_H
#define ZS_REPORT_VIEW_DIFF_H

#include "analysis/lockstep.h"
#include "report/request.h"

struct zs_diff_options {
    bool has_fail_over, has_same;
    double fail_over;
    enum zs_sameness same;
    bool shows_calls;
    const char *noise; /* with `shows_calls`, the path of a second good run; or NULL */
};

/* `request` has two inputs. Begins its result and fills it. */
int zs_diff(struct zs_request *request, const struct zs_diff_options *options,
            struct zs_error *error);

/* The verdict of --same and the places that differ, inside a result that has begun. */
void zs_lockstep_show(struct zs_lockstep *comparison, const struct zs_traces *traces,
                      enum zs_sameness sameness, struct zs_request *request);

#endif
