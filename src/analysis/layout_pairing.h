/* Tells a layout what two traces know of where ASLR put things. */
#ifndef ZS_ANALYSIS_LAYOUT_PAIRING_H
#define ZS_ANALYSIS_LAYOUT_PAIRING_H

#include "analysis/layout.h"
#include "analysis/recording.h"

/* `pair` holds two. Pairs the programs that they started, and the mappings that each thread made,
 * in order. */
int zs_layout_pair_traces(struct zs_layout *layout, const struct zs_recording *pair,
                          struct zs_error *error);
/* Call it when a thread starts, and when it comes into other address spaces, as by an exec. */
void zs_layout_pair_spaces(struct zs_layout *layout, const struct zs_recording *pair,
                           const uint32_t spaces[2]);

/* Only traces with data addresses can tell. */
bool zs_environments_differ(const struct zs_recording *pair);

#endif
