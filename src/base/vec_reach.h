/* Growable arrays as tables by number. */
#ifndef ZS_BASE_VEC_REACH_H
#define ZS_BASE_VEC_REACH_H

#include <string.h>

#include "base/vec.h"

/* Adds zeroed elements until there is one at `index`. False when out of memory. */
#define zs_vec_reach(vec, index)                                                                   \
    ((size_t)(index) < (vec)->count ||                                                             \
     (zs_vec_reserve((vec), (size_t)(index) + 1 - (vec)->count) &&                                 \
      (memset((vec)->items + (vec)->count, 0,                                                      \
              ((size_t)(index) + 1 - (vec)->count) * sizeof *(vec)->items),                        \
       (vec)->count = (size_t)(index) + 1, true)))

#endif
