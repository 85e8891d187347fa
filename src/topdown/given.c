#include "topdown/given.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/near.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define ROUNDING 0.002501 /* five shares, each rounded to a tenth of a percent */

static int find_bucket(const char *text, size_t length, enum zs_bucket *bucket,
                       struct zs_error *error)
{
    char name[ZS_NEAR_LENGTH + 1];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    for (length = strlen(name); length && strchr(BLANKS, name[length - 1]);)
        name[--length] = '\0';
    for (char *gap = name; (gap = strpbrk(gap, "- "));)
        *gap = '_';
    struct zs_near near = {.wanted = name};
    for (*bucket = 0; *bucket < ZS_BUCKET_COUNT; ++*bucket) {
        if (strcasecmp(name, zs_bucket_name(*bucket)) == 0)
            return ZS_OK;
        zs_near_offer(&near, zs_bucket_name(*bucket));
    }
    zs_error_set(error, ZS_ERR_FORMAT, "no bucket is named '%s'", name);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "use retiring, frontend, bad_speculation, core and memory");
    return ZS_ERR_FORMAT;
}

/* A name never starts with a digit, so a comma before one is a decimal comma. */
static size_t value_length(const char *text)
{
    size_t length = strcspn(text, ",;");
    if (text[length] == ',' && strspn(text + length + 1, DIGITS))
        length += 1 + strcspn(text + length + 1, ",;");
    return length;
}

static int parse_share(const char *text, size_t length, enum zs_bucket bucket, double *share,
                       struct zs_error *error)
{
    char number[64], *end;
    snprintf(number, sizeof number, "%.*s", (int)length, text);
    if ((end = strchr(number, ',')))
        *end = '.';
    double percent = strtod(number, &end);
    if (end == number || end[strspn(end, BLANKS "%")] || length >= sizeof number ||
        !isfinite(percent) || percent < 0)
        return zs_fail(error, ZS_ERR_FORMAT,
                       "the share of %s must be a finite percentage that is not negative, not "
                       "'%.*s'",
                       zs_bucket_name(bucket), (int)length, text);
    if (!isnan(*share))
        return zs_fail(error, ZS_ERR_FORMAT, "%s is given twice", zs_bucket_name(bucket));
    *share = fabs(percent) / 100;
    return ZS_OK;
}

static int parse_shares(const char *at, double *share, struct zs_error *error)
{
    while (*(at += strspn(at, BLANKS ",;"))) {
        size_t length = strcspn(at, "=,;");
        if (at[length] != '=')
            return zs_fail(error, ZS_ERR_FORMAT, "'%.*s' in the shares is not NAME=PERCENT",
                           (int)length, at);
        enum zs_bucket bucket;
        ZS_TRY(find_bucket(at, length, &bucket, error));
        at += length + 1;
        length = value_length(at);
        ZS_TRY(parse_share(at, length, bucket, &share[bucket], error));
        at += length;
    }
    return ZS_OK;
}

/* Shares that sum to 100 leave nothing for a bucket that they do not name. */
static int settle_family(double *share, enum zs_bucket parent, struct zs_error *error)
{
    double *child = &share[zs_bucket_first_child(parent)];
    double parts = fmax(child[0], 0) + fmax(child[1], 0);
    bool both = !isnan(child[0] + child[1]), neither = isnan(child[0]) && isnan(child[1]);
    if (isnan(share[parent])) {
        share[parent] = parts;
    } else if (!neither &&
               (parts > share[parent] + ROUNDING || (both && parts < share[parent] - ROUNDING))) {
        return zs_fail(error, ZS_ERR_FORMAT, "%s is %g%%, but its parts come to %g%%",
                       zs_bucket_name(parent), 100 * share[parent], 100 * parts);
    }
    return ZS_OK;
}

int zs_given_slots(double width, double cycles, const char *shares, struct zs_slots *slots,
                   struct zs_error *error)
{
    zs_slots_init(slots, ZS_SLOTS_GIVEN);
    if (!(width > 0) || !(cycles > 0) || !isfinite(width * cycles))
        return zs_fail(error, ZS_ERR_FORMAT, "the %s must be finite and above zero",
                       width > 0 && isfinite(width) ? "number of cycles" : "width");
    ZS_TRY(parse_shares(shares, slots->share, error));
    double sum = fmax(slots->share[ZS_BUCKET_SMT_CONTENTION], 0);
    for (enum zs_bucket parent = 0; parent <= ZS_BUCKET_BACKEND; parent++) {
        ZS_TRY(settle_family(slots->share, parent, error));
        sum += slots->share[parent];
    }
    if (fabs(sum - 1) > ROUNDING) {
        zs_error_set(error, ZS_ERR_FORMAT, "the shares sum to %g, not 100", 100 * sum);
        zs_error_advise(error, "give every slot to exactly one bucket, in percent");
        return ZS_ERR_FORMAT;
    }
    snprintf(slots->source, sizeof slots->source, "shares as given");
    slots->width = width;
    slots->cycles = cycles;
    slots->instructions = slots->share[ZS_BUCKET_RETIRING] * width * cycles;
    zs_slots_note(slots, "IPC takes each retiring slot as one instruction.");
    return ZS_OK;
}
