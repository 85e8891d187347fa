/* A binary heap in an array, with its least item first. */
#ifndef ZS_BASE_HEAP_H
#define ZS_BASE_HEAP_H

#include <stdbool.h>
#include <string.h>

/* Puts `item`, which lies outside the array, at `at` or as far below it as it belongs. */
static inline void zs_heap_sift_down(void *items, size_t count, size_t item_size, size_t at,
                                     const void *item,
                                     bool (*is_less)(const void *a, const void *b))
{
    char *heap = items;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        const char *left = heap + child * item_size;
        child += child + 1 < count && is_less(left + item_size, left);
        if (!is_less(heap + child * item_size, item))
            break;
        memcpy(heap + at * item_size, heap + child * item_size, item_size);
    }
    memcpy(heap + at * item_size, item, item_size);
}

/* Restores the order after the item at `at` has grown. */
#define zs_vec_sift_down(vec, at, is_less)                                                         \
    zs_heap_sift_down((vec)->items, (vec)->count, sizeof *(vec)->items, (at),                      \
                      (__typeof__(*(vec)->items)[]){(vec)->items[at]}, (is_less))

#endif
