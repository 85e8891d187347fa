#include "base/near.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define MAX_EDITS 3
#define MIN_PART 3 /* a shorter text is part of too many names */

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours each count as one edit. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][ZS_NEAR_LENGTH + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = ZS_MIN(replaced, ZS_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = ZS_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* SIZE_MAX if `name` is not near. A typo ranks before a longer name that holds the wanted one. */
static size_t distance_to(const char *wanted, const char *name)
{
    size_t wanted_length = strlen(wanted), length = strlen(name);
    if (wanted_length > ZS_NEAR_LENGTH || length > ZS_NEAR_LENGTH)
        return SIZE_MAX;
    size_t allowed = ZS_MIN((wanted_length + 1) / 3, MAX_EDITS);
    size_t gap = ZS_MAX(length, wanted_length) - ZS_MIN(length, wanted_length);
    if (gap <= allowed) {
        size_t edits = count_edits(wanted, wanted_length, name, length);
        if (edits <= allowed)
            return edits;
    }
    return wanted_length >= MIN_PART && strcasestr(name, wanted) ? MAX_EDITS + gap : SIZE_MAX;
}

void zs_near_offer(struct zs_near *near, const char *name)
{
    size_t distance = distance_to(near->wanted, name), at = 0;
    if (distance == SIZE_MAX)
        return;
    for (; at < near->count && near->best[at].distance <= distance; at++)
        if (strcmp(near->best[at].name, name) == 0)
            return;
    if (at == ZS_NEAR_MATCHES)
        return;
    near->count = ZS_MIN(near->count + 1, ZS_NEAR_MATCHES);
    for (size_t i = near->count - 1; i > at; i--)
        near->best[i] = near->best[i - 1];
    snprintf(near->best[at].name, sizeof near->best[at].name, "%s", name);
    near->best[at].distance = distance;
}

bool zs_near_advise(const struct zs_near *near, struct zs_error *error)
{
    char list[ZS_NEAR_MATCHES * (ZS_NEAR_LENGTH + sizeof " or ''")];
    size_t used = 0;
    for (size_t i = 0; i < near->count; i++) {
        const char *joint = i == 0 ? "" : i + 1 < near->count ? ", " : " or ";
        used +=
            (size_t)snprintf(list + used, sizeof list - used, "%s'%s'", joint, near->best[i].name);
    }
    if (used)
        zs_error_advise(error, "did you mean %s?", list);
    return used;
}
