/* The rooflines of a modelled trace: of the whole, and of each function's own code. */
#ifndef ZS_ANALYSIS_ROOFLINES_H
#define ZS_ANALYSIS_ROOFLINES_H

#include "analysis/recording.h"
#include "model/roofline.h"

struct zs_roofed {
    uint32_t function; /* ZS_UNKNOWN for the whole */
    struct zs_work work;
    struct zs_roofline line;
};

struct zs_rooflines {
    struct zs_roofed whole;
    struct zs_roofed *functions; /* those that the model met, the slowest first */
    size_t count;
};

/* The model divides `seconds` among the functions. Free `lines` even if this fails. */
int zs_rooflines_find(const struct zs_recording *recording, const struct zs_core *core,
                      const struct zs_flop_count *count, const struct zs_model *model,
                      double seconds, struct zs_rooflines *lines, struct zs_error *error);
void zs_rooflines_free(struct zs_rooflines *lines);

#endif
