#include "base/sized.h"

#include <string.h>

#include "base/util.h"

enum { MAX_SIZE = 4096 };

static int size_of(const void *theirs, size_t *size, struct zs_error *error)
{
    *size = theirs ? *(const size_t *)theirs : 0;
    if (*size < sizeof *size || *size > MAX_SIZE)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a structure's `size` must be set to its sizeof");
    return ZS_OK;
}

int zs_sized_read(void *ours, size_t our_size, const void *theirs, struct zs_error *error)
{
    size_t size;
    memset(ours, 0, our_size);
    if (!theirs)
        return ZS_OK;
    ZS_TRY(size_of(theirs, &size, error));
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return zs_fail(error, ZS_ERR_ARGUMENT,
                           "an option is set that libzenscope " ZS_VERSION_STRING " does not know");
    memcpy(ours, theirs, ZS_MIN(size, our_size));
    return ZS_OK;
}

int zs_sized_write(void *theirs, const void *ours, size_t our_size, struct zs_error *error)
{
    size_t size;
    ZS_TRY(size_of(theirs, &size, error));
    memset(theirs, 0, size);
    memcpy(theirs, ours, ZS_MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
    return ZS_OK;
}
