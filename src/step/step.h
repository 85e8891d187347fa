/* Steps the calling thread with the trap flag.
 *
 * A signal's disposition belongs to the process, so this backend alone keeps state outside its
 * handles: the SIGTRAP handler that it displaced, to which it passes every trap but its own, and
 * the stubs of handlers.h. */
#ifndef ZS_STEP_STEP_H
#define ZS_STEP_STEP_H

#include "step/log.h"

struct zs_step_capture;

bool zs_step_is_active(void);

int zs_step_start(struct zs_step_capture **result, struct zs_error *error);
/* These two are for the thread that started it. Finishing writes what ran, and frees `step`. */
void zs_step_stop(struct zs_step_capture *step);
void zs_step_finish(struct zs_step_capture *step, const struct zs_step_output *output);
/* On any thread, or in a forked child. The stepped thread goes back to full speed. */
void zs_step_abandon(struct zs_step_capture *step);

#endif
