#include "trace/bytes.h"

#include <string.h>

#include "base/util.h"
#include "base/vec.h"

uint8_t *zs_bytes_reserve(struct zs_bytes *bytes, size_t size)
{
    if (!zs_vec_reserve(bytes, size + 1))
        bytes->failed = true;
    return bytes->failed ? NULL : bytes->items + bytes->count;
}

void zs_bytes_put(struct zs_bytes *bytes, const void *data, size_t size)
{
    uint8_t *at = zs_bytes_reserve(bytes, size);
    if (!at || size == 0)
        return;
    memcpy(at, data, size);
    bytes->count += size;
}

void zs_bytes_put_number(struct zs_bytes *bytes, uint64_t number)
{
    uint8_t *at = zs_bytes_reserve(bytes, ZS_NUMBER_MAX_SIZE);
    if (at)
        bytes->count += (size_t)(zs_number_encode(at, number) - at);
}

void zs_bytes_put_string(struct zs_bytes *bytes, const char *string)
{
    zs_bytes_put(bytes, string, strlen(string) + 1);
}

void zs_bytes_free(struct zs_bytes *bytes)
{
    free(bytes->items);
    *bytes = (struct zs_bytes){0};
}

void zs_repeat_bytes(void *at, size_t distance, size_t size)
{
    const uint8_t *from = (uint8_t *)at - distance;
    for (size_t done = 0; done < size;) {
        size_t part = ZS_MIN(distance + done, size - done);
        memcpy((uint8_t *)at + done, from, part);
        done += part;
    }
}

uint64_t zs_span_number(struct zs_byte_span *span, uint64_t most)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && span->at != span->end; shift += 7) {
        uint8_t byte = *span->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (number > most)
            break;
        if (byte < 0x80)
            return number;
    }
    zs_span_fail(span);
    return 0;
}

const char *zs_span_string(struct zs_byte_span *span)
{
    const uint8_t *end = span->at ? memchr(span->at, 0, (size_t)(span->end - span->at)) : NULL;
    if (!end) {
        zs_span_fail(span);
        return "";
    }
    const char *string = (const char *)span->at;
    span->at = end + 1;
    return string;
}
