/* What topdown --model and roofline share: trace the target once, time it natively, and run the
 * trace through the pipeline model. */
#ifndef ZS_CLI_MODELLED_RUN_H
#define ZS_CLI_MODELLED_RUN_H

#include "cli/command.h"
#include "cli/repeat.h"
#include "model/calibrate.h"
#include "model/verdict.h"

struct zs_modelled_run {
    struct zs_invocation *call;
    const char *function; /* or NULL */
    struct zs_reader *reader;

    /* From zs_modelled_run_replay(). */
    struct zs_calibration calibration;
    struct zs_timed timed;
    struct zs_model model;

    struct zs_repeat repeat;
    FILE *trace;
    int wait_status;
    struct zs_error untimed; /* `timed.why_not` may point into it */
};

/* Traces the target. Close the run even if this fails. */
int zs_modelled_run_open(struct zs_modelled_run *run, struct zs_invocation *call,
                         const char *function, struct zs_error *error);
/* Calibrates if need be, times the target and models the trace. */
int zs_modelled_run_replay(struct zs_modelled_run *run, struct zs_error *error);
/* Sets the invocation's exit status. */
void zs_modelled_run_close(struct zs_modelled_run *run);

#endif
