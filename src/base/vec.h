/* Growable arrays. A zeroed one is empty. The macros evaluate `vec` more than once. */
#ifndef ZS_BASE_VEC_H
#define ZS_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ZS_VEC(type)                                                                               \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

struct zs_strings {
    const char **items;
    size_t count, capacity;
};

/* Grows the array whose pointer is at `items` to hold `needed` elements. */
bool zs_vec_grow(void *items, size_t *capacity, size_t needed, size_t element_size);

/* Makes room for `extra` more elements. False when out of memory, with the array unchanged. */
#define zs_vec_reserve(vec, extra)                                                                 \
    (((vec)->items && (vec)->capacity - (vec)->count >= (size_t)(extra)) ||                        \
     zs_vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count + (size_t)(extra),                  \
                 sizeof *(vec)->items))

/* False when out of memory. */
#define zs_vec_push(vec, ...)                                                                      \
    (zs_vec_reserve((vec), 1) ? ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true) \
                              : false)

/* Runs the next statement with `item` pointing at each element. */
#define zs_vec_each(item, vec)                                                                     \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items;                                         \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define zs_vec_sort(vec, compare)                                                                  \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, (compare))         \
                      : (void)0)

#define zs_vec_free(vec)                                                                           \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

#endif
