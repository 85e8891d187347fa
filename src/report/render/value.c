#include "report/render/value.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/notes.h"
#include "base/util.h"

#define BAR_WIDTH 40
#define MAX_DECIMALS 12
#define MAX_FIXED 1e20 /* a larger real gets an exponent */

bool zs_value_is_known(const struct zs_value *value)
{
    if (value->kind == ZS_VALUE_TEXT)
        return value->text;
    if (value->kind == ZS_VALUE_RANGE)
        return isfinite(value->range[0]) && isfinite(value->range[1]);
    return value->kind >= ZS_VALUE_REAL ? isfinite(value->real) : value->kind != ZS_VALUE_NULL;
}

/* Each put_ function returns the end of what it wrote. */
static char *put_text(char *out, const char *text)
{
    return mempcpy(out, text, strlen(text));
}

static char *put_decimal(char *out, uint64_t number)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (size_t i = length; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
    return out + length;
}

static char *put_integer(char *out, int64_t number)
{
    if (number < 0)
        *out++ = '-';
    return put_decimal(out, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
}

static char *put_address(char *out, uint64_t address)
{
    out = put_text(out, "0x");
    for (int shift = (63 - __builtin_clzll(address | 1)) & ~3; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[address >> shift & 15];
    return out;
}

static char *put_real(char *out, double real, int decimals)
{
    char text[ZS_VALUE_TEXT_SIZE / 2];
    snprintf(text, sizeof text, fabs(real) < MAX_FIXED ? "%.*f" : "%.*e",
             ZS_MIN(decimals, MAX_DECIMALS), real);
    bool negative_zero = text[strspn(text, "-0.")] == '\0' && text[0] == '-';
    return put_text(out, text + negative_zero);
}

static char *put_bytes(char *out, uint64_t bytes)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return put_text(put_real(out, amount, amount == floor(amount) ? 0 : 1), units[unit]);
}

static char *put_seconds(char *out, double seconds)
{
    static const char *const units[] = {" s", " ms", " us", " ns"};
    size_t unit = 0;
    for (; seconds != 0 && fabs(seconds) < 1 && unit + 1 < ZS_COUNT(units); unit++)
        seconds *= 1000;
    int decimals = fabs(seconds) < 10 ? 3 : fabs(seconds) < 100 ? 2 : 1;
    return put_text(put_real(out, seconds, decimals), units[unit]);
}

static char *put_bar(char *out, double percent)
{
    size_t length = (size_t)lround(fmin(fmax(percent, 0), 100) * BAR_WIDTH / 100);
    return (char *)memset(out, '#', length) + length;
}

static char *put_for_machines(char *out, const struct zs_value *value)
{
    switch (value->kind) {
    case ZS_VALUE_FLAG:
        return put_text(out, value->count ? "true" : "false");
    case ZS_VALUE_COUNT:
    case ZS_VALUE_BYTES:
        return put_decimal(out, value->count);
    case ZS_VALUE_INTEGER:
    case ZS_VALUE_CHANGE:
        return put_integer(out, value->integer);
    case ZS_VALUE_ADDRESS:
        return put_address(out, value->count);
    case ZS_VALUE_RANGE:
        out = put_real(put_text(out, "["), value->range[0], value->decimals);
        return put_text(put_real(put_text(out, ", "), value->range[1], value->decimals), "]");
    default:
        return put_real(out, value->real, value->decimals);
    }
}

static char *put_for_people(char *out, const struct zs_value *value)
{
    if ((value->kind == ZS_VALUE_CHANGE && value->integer > 0) ||
        (value->kind == ZS_VALUE_PERCENT_CHANGE && value->real > 0))
        *out++ = '+';
    switch (value->kind) {
    case ZS_VALUE_FLAG:
        return put_text(out, value->count ? "yes" : "no");
    case ZS_VALUE_COUNT:
    case ZS_VALUE_CHANGE:
    case ZS_VALUE_REAL:
        return zs_group_digits(out, put_for_machines(out, value));
    case ZS_VALUE_PERCENT:
    case ZS_VALUE_PERCENT_CHANGE:
        return put_text(zs_group_digits(out, put_for_machines(out, value)), "%");
    case ZS_VALUE_BYTES:
        return put_bytes(out, value->count);
    case ZS_VALUE_SECONDS:
        return put_seconds(out, value->real);
    case ZS_VALUE_RANGE:
        out = put_text(put_real(out, value->range[0], value->decimals), " to ");
        return put_real(out, value->range[1], value->decimals);
    case ZS_VALUE_BAR:
        return put_bar(out, value->real);
    default:
        return put_for_machines(out, value);
    }
}

size_t zs_value_for_people(const struct zs_value *value, char text[ZS_VALUE_TEXT_SIZE])
{
    return (size_t)(put_for_people(text, value) - text);
}

size_t zs_value_for_machines(const struct zs_value *value, char text[ZS_VALUE_TEXT_SIZE])
{
    return (size_t)(put_for_machines(text, value) - text);
}

const char *zs_value_spell(struct zs_value value, char text[ZS_VALUE_TEXT_SIZE])
{
    if (!zs_value_is_known(&value))
        return "-";
    if (value.kind == ZS_VALUE_TEXT)
        return value.text;
    text[zs_value_for_people(&value, text)] = '\0';
    return text;
}
