/* One backend, ready to capture the calling thread again and again. */
#ifndef ZS_API_CAPTURER_H
#define ZS_API_CAPTURER_H

#include "api/trace.h"
#include "lbr/lbr.h"

/* A zeroed one is closed. */
struct zs_capturer {
    enum zs_backend backend;
    struct zs_helper *helper;
    struct zs_lbr *lbr;

    /* The capture in progress, if `tid` is not 0. */
    pid_t pid, tid;
    struct zs_named_region region;
    int fd;
    struct zs_step_capture *step;
};

/* Opens the backend that `options` name, or else the first that has no ceiling. */
int zs_capturer_open(struct zs_capturer *capturer, const struct zs_tracer_options *options,
                     struct zs_error *error);
void zs_capturer_close(struct zs_capturer *capturer);

/* Capturing begins here, except that LBR waits for zs_lbr_start() or zs_lbr_call(). */
int zs_capturer_arm(struct zs_capturer *capturer, const struct zs_named_region *region,
                    bool for_call, struct zs_error *error);
/* Calls the routine that was armed `for_call`, and collects. `returned` and `result` may be NULL.
 */
int zs_capturer_call(struct zs_capturer *capturer, const long arguments[ZS_CALL_MAX_ARGUMENTS],
                     long *returned, struct zs_trace **result, struct zs_error *error);
/* LBR must have been stopped. `result` may be NULL. */
int zs_capturer_collect(struct zs_capturer *capturer, struct zs_trace **result,
                        struct zs_error *error);

#endif
