#include "cli/variants.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A backslash before a comma keeps it in the value. Spaces around a value are not part of it. */
static int split_values(struct zs_variants *variants, char *from, struct zs_error *error)
{
    for (bool more = true; more; from++) {
        if (variants->count == ZS_EXPERIMENT_MAX_VARIANTS)
            return zs_fail(error, ZS_ERR_ARGUMENT, "--vary takes at most %d values",
                           ZS_EXPERIMENT_MAX_VARIANTS);
        from += strspn(from, " ");
        char *value = from, *to = from;
        for (; *from && *from != ','; from++) {
            from += from[0] == '\\' && from[1] == ',';
            *to++ = *from;
        }
        more = *from;
        while (to > value && to[-1] == ' ')
            to--;
        *to = '\0';
        variants->all[variants->count++].value = value;
    }
    if (variants->count >= 2)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_ARGUMENT, "--vary %s has one value, and nothing to compare it with",
                 variants->name);
    zs_error_advise(error, "give two or more, with commas between them");
    return ZS_ERR_ARGUMENT;
}

/* NULL when out of memory. */
static char *substitute(const char *word, const char *placeholder, const char *value)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    for (const char *at; (at = strstr(word, placeholder)); word = at + strlen(placeholder))
        fprintf(stream, "%.*s%s", (int)(at - word), word, value);
    fputs(word, stream);
    if (fclose(stream) == 0)
        return text;
    free(text);
    return NULL;
}

static bool fill_in(struct zs_variant_command *variant, const char *placeholder,
                    char *const *command, size_t words, const char *function)
{
    if (!(variant->command = calloc(words + 1, sizeof *variant->command)))
        return false;
    for (size_t i = 0; i < words; i++)
        if (!(variant->command[i] = substitute(command[i], placeholder, variant->value)))
            return false;
    return !function || (variant->function = substitute(function, placeholder, variant->value));
}

int zs_variants_make(struct zs_variants *variants, const char *vary, char *const *command,
                     const char *function, struct zs_error *error)
{
    *variants = (struct zs_variants){0};
    int length = (int)strcspn(vary, "=");
    if (length == 0 || !vary[length])
        return zs_fail(error, ZS_ERR_ARGUMENT, "--vary takes NAME=A,B,... and not '%s'", vary);
    char *placeholder;
    if (!(variants->name = strdup(vary)) || asprintf(&placeholder, "{%.*s}", length, vary) < 0)
        return zs_fail_memory(error);
    variants->placeholder = placeholder;
    variants->name[length] = '\0';
    ZS_TRY(split_values(variants, variants->name + length + 1, error));

    size_t words = 0;
    bool used = function && strstr(function, placeholder);
    for (; command[words]; words++)
        used |= strstr(command[words], placeholder) != NULL;
    if (!used) {
        zs_error_set(error, ZS_ERR_ARGUMENT,
                     "the command never uses %s, so every variant would be the same", placeholder);
        zs_error_advise(error,
                        "write %s where the value belongs; for a variable, env NAME=%s COMMAND",
                        placeholder, placeholder);
        return ZS_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < variants->count; i++)
        if (!fill_in(&variants->all[i], placeholder, command, words, function))
            return zs_fail_memory(error);
    return ZS_OK;
}

void zs_variants_free(struct zs_variants *variants)
{
    for (size_t i = 0; i < variants->count; i++) {
        for (char **word = variants->all[i].command; word && *word; word++)
            free(*word);
        free(variants->all[i].command);
        free(variants->all[i].function);
    }
    free(variants->name);
    free(variants->placeholder);
}
