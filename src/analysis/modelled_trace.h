/* A trace with all that the model needs beside it, and all that the model made of it. */
#ifndef ZS_ANALYSIS_MODELLED_TRACE_H
#define ZS_ANALYSIS_MODELLED_TRACE_H

#include "analysis/sharing.h"
#include "model/calibrate.h"
#include "model/verdict.h"

/* Starts zeroed, but for `query`. */
struct zs_modelled_trace {
    struct zs_query query;
    struct zs_recording recording;
    struct zs_sharing sharing;
    struct zs_contention contention; /* has a line for each of `sharing`, in that order */

    /* The caller's to fill. */
    struct zs_calibration calibration;
    struct zs_timed timed;
    struct zs_model model;
};

/* Names the code, and finds the lines that threads shared. `reader` stays the caller's. Close the
 * trace even if this fails. */
int zs_modelled_trace_open(struct zs_modelled_trace *trace, struct zs_reader *reader,
                           struct zs_error *error);
void zs_modelled_trace_close(struct zs_modelled_trace *trace);

#endif
