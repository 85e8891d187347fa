#include "base/options.h"

#include <string.h>

#include "base/util.h"

enum { MAX_OPTIONS_SIZE = 512 };

int zs_options_copy(void *options, size_t size, const void *given, struct zs_error *error)
{
    size_t given_size;
    if (!given)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the options are NULL");
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > MAX_OPTIONS_SIZE) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "the options give their size as %zu bytes",
                     given_size);
        zs_error_advise(error, "set their first field to the size of the structure");
        return ZS_ERR_ARGUMENT;
    }
    for (size_t at = size; at < given_size; at++) {
        if (((const char *)given)[at] == 0)
            continue;
        zs_error_set(error, ZS_ERR_ARGUMENT,
                     "the options set byte %zu, and libzenscope %s knows %zu", at,
                     ZS_VERSION_STRING, size);
        zs_error_advise(error, "zero the structure first, or use a newer library");
        return ZS_ERR_ARGUMENT;
    }
    memset(options, 0, size);
    memcpy(options, given, ZS_MIN(size, given_size));
    return ZS_OK;
}
