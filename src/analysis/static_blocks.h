/* Divides a function into basic blocks, whether they ran or not. */
#ifndef ZS_ANALYSIS_STATIC_BLOCKS_H
#define ZS_ANALYSIS_STATIC_BLOCKS_H

#include "analysis/listing.h"

enum zs_row_role {
    ZS_ROW_INSIDE,
    ZS_ROW_LEADER,  /* a block starts here */
    ZS_ROW_PADDING, /* alignment, which is part of no block */
};

/* Sets an enum zs_row_role for each row of `listing`. A block starts at the entry, after a branch,
 * and at the target of a direct branch or of a jump table in `image`. Every block either ran whole
 * or did not run: one that a crash or an unforeseen jump cut in two is split there. */
void zs_listing_find_blocks(const struct zs_listing *listing, struct zs_image *image,
                            uint8_t *roles);

#endif
