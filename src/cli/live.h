/* The terminal view of a survey in progress. */
#ifndef ZS_CLI_LIVE_H
#define ZS_CLI_LIVE_H

#include "survey/sampler.h"

/* The longest wait between updates that still feels prompt at the keyboard. */
#define ZS_LIVE_POLL_MS 50

struct zs_live;

/* Takes over the controlling terminal, which leaves the standard streams to the program. Close the
 * view even if this fails. */
int zs_live_open(const struct zs_sampler *sampler, struct zs_live **opened, struct zs_error *error);
/* A zs_perf_visit, whose context is the view. */
int zs_live_visit(void *context, const struct zs_perf_item *item, struct zs_error *error);
/* Handles keys, and draws if that is due. False once the user has asked to stop. */
bool zs_live_update(struct zs_live *live);
/* Both restore the terminal, and accept NULL. */
void zs_live_leave_screen(struct zs_live *live);
void zs_live_close(struct zs_live *live);

#endif
