/* The routines that work on strings or allocate memory. Their path depends on lengths, alignment
 * and the state of the heap, and so says nothing of what their caller decided. */
#ifndef ZS_CODE_ROUTINES_H
#define ZS_CODE_ROUTINES_H

#include "base/map.h"
#include "code/image.h"

bool zs_name_is_routine(const char *symbol);
/* Adds to `entries` the addresses of the variants that IFUNCs choose among, which a stripped file
 * leaves without names. False when out of memory. */
bool zs_routines_find_variants(struct zs_image *image, struct zs_map *entries);

#endif
