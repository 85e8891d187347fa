#include "base/merge.h"

#include <stdlib.h>
#include <string.h>

size_t zs_merge(void *items, size_t count, size_t element_size,
                int (*compare)(const void *left, const void *right),
                void (*absorb)(void *kept, const void *other))
{
    if (count < 2)
        return count;
    char *first = items, *kept = first;
    size_t sorted = 1;
    while (sorted < count &&
           compare(first + (sorted - 1) * element_size, first + sorted * element_size) < 0)
        sorted++;
    if (sorted == count)
        return count;
    qsort(items, count, element_size, compare);
    for (const char *next = first + element_size; next < first + count * element_size;
         next += element_size) {
        if (compare(kept, next) == 0)
            absorb(kept, next);
        else
            kept = memmove(kept + element_size, next, element_size);
    }
    return (size_t)(kept - first) / element_size + 1;
}
