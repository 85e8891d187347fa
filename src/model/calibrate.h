/* Measuring this machine for the pipeline model, and keeping the result. */
#ifndef ZS_MODEL_CALIBRATE_H
#define ZS_MODEL_CALIBRATE_H

#include <limits.h>

#include "model/machine.h"

/* Where this CPU's figures are kept. Empty if the user has no cache folder. */
void zs_calibration_cache_path(char path[PATH_MAX]);

struct zs_calibration {
    struct zs_machine machine;
    char path[PATH_MAX]; /* empty if the user has no cache folder */
    bool measured;       /* just now */
    /* Each has the status ZS_OK unless it happened. Neither keeps `machine` from being used. */
    struct zs_error damaged, unsaved;
};

/* Reads this CPU's file in the user's cache folder, or the one that $ZENSCOPE_CALIBRATION names.
 * If that is absent or damaged, or with `afresh`, it calibrates and writes the file. A named file
 * that cannot be read is an error unless `afresh`, since it may be anything of the user's. */
int zs_calibration_get(struct zs_calibration *calibration, bool afresh, struct zs_progress progress,
                       struct zs_error *error);

#endif
