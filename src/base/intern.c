#include "base/intern.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

const char *zs_intern(struct zs_intern *set, const char *text)
{
    for (uint64_t key = XXH3_64bits(text, strlen(text));; key++) {
        uint64_t *number = zs_map_insert(&set->by_hash, key);
        if (!number)
            return NULL;
        if (!*number) {
            char *copy = strdup(text);
            if (!copy || !zs_vec_push(&set->texts, copy)) {
                free(copy);
                return NULL;
            }
            *number = set->texts.count;
            return copy;
        }
        if (strcmp(set->texts.items[*number - 1], text) == 0)
            return set->texts.items[*number - 1];
    }
}

const char *zs_intern_format(struct zs_intern *set, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;
    const char *stored = zs_intern(set, text);
    free(text);
    return stored;
}

void zs_intern_free(struct zs_intern *set)
{
    zs_vec_each (text, &set->texts)
        free(*text);
    zs_vec_free(&set->texts);
    zs_map_free(&set->by_hash);
}
