/* What topdown --model and roofline share: trace the target once, time it natively, and run the
 * trace through the pipeline model. */
#ifndef ZS_CLI_MODELLED_RUN_H
#define ZS_CLI_MODELLED_RUN_H

#include "analysis/modelled_trace.h"
#include "cli/command.h"
#include "cli/rerun.h"

struct zs_modelled_run {
    struct zs_invocation *call;
    const char *function; /* or NULL */
    struct zs_reader *reader;
    struct zs_modelled_trace modelled; /* from zs_modelled_run_replay() */

    struct zs_rerun rerun;
    FILE *trace;
    int wait_status;
    struct zs_error untimed; /* `why_not` of the timing may point into it */
};

/* Traces the target. Close the run even if this fails. */
int zs_modelled_run_open(struct zs_modelled_run *run, struct zs_invocation *call,
                         const char *function, struct zs_error *error);
/* Calibrates if need be, times the target and models the trace. */
int zs_modelled_run_replay(struct zs_modelled_run *run, struct zs_error *error);
/* Sets the invocation's exit status. */
void zs_modelled_run_close(struct zs_modelled_run *run);

#endif
