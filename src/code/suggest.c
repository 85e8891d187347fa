#include "code/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "code/names.h"

enum { SHORTEST_PART = 4, FAR = ZS_SUGGESTION_SIZE };

/* Both are shorter than ZS_SUGGESTION_SIZE. Case does not count. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[ZS_SUGGESTION_SIZE], length = strlen(b);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
            diagonal = row[j + 1];
            row[j + 1] = ZS_MIN(replace, ZS_MIN(row[j], diagonal) + 1);
        }
    }
    return row[length];
}

static size_t distance_between(const char *wanted, const char *name)
{
    const char *scope = strrchr(name, ':');
    size_t length = strlen(wanted), allowed = length < SHORTEST_PART ? 1 : 2 + length / 8;
    size_t distance = edit_distance(wanted, name);
    if (scope)
        distance = ZS_MIN(distance, edit_distance(wanted, scope + 1));
    if (distance <= allowed)
        return distance;
    return length >= SHORTEST_PART && strcasestr(name, wanted) ? allowed + 1 : FAR;
}

static void insert(struct zs_suggestions *suggestions, const char *name, size_t distance)
{
    size_t at = 0;
    for (; at < suggestions->count && suggestions->best[at].distance <= distance; at++)
        if (strcmp(suggestions->best[at].name, name) == 0)
            return;
    if (at == ZS_SUGGESTIONS)
        return;
    suggestions->count += suggestions->count < ZS_SUGGESTIONS;
    for (size_t i = suggestions->count - 1; i > at; i--)
        suggestions->best[i] = suggestions->best[i - 1];
    suggestions->best[at].distance = distance;
    snprintf(suggestions->best[at].name, ZS_SUGGESTION_SIZE, "%s", name);
}

void zs_suggestions_offer(struct zs_suggestions *suggestions, const char *symbol)
{
    char *name = zs_name_bare(symbol);
    if (name && strlen(name) < ZS_SUGGESTION_SIZE &&
        strlen(suggestions->wanted) < ZS_SUGGESTION_SIZE) {
        size_t distance = distance_between(suggestions->wanted, name);
        if (distance < FAR)
            insert(suggestions, name, distance);
    }
    free(name);
}

void zs_suggestions_advise(const struct zs_suggestions *suggestions, struct zs_error *error)
{
    char list[ZS_SUGGESTIONS * (ZS_SUGGESTION_SIZE + sizeof ", ")] = "";
    for (size_t i = 0, used = 0; i < suggestions->count; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "",
                                 suggestions->best[i].name);
    if (suggestions->count)
        zs_error_advise(error, "Did you mean %s?", list);
}
