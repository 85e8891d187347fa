/* Reading caches and TLBs off the time that a dependent load takes in working sets of each size. */
#ifndef ZS_MODEL_CURVES_H
#define ZS_MODEL_CURVES_H

#include "model/machine.h"

#define ZS_CURVE_POINTS 31 /* from 8 KiB to 256 MiB, two to an octave */

struct zs_curve {
    double size[ZS_CURVE_POINTS], cycles[ZS_CURVE_POINTS]; /* sizes are in lines, and rise */
    size_t count;
};

/* In `packed` the lines lie side by side, and in `spread` each has a page of its own. Fills in the
 * size and latency of each level and each TLB. */
void zs_curves_interpret(struct zs_curve packed, struct zs_curve spread,
                         struct zs_machine *machine);

/* What translation adds to a random load from `bytes` of memory. */
double zs_curve_translation(const struct zs_machine *machine, double bytes);

#endif
