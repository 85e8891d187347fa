/* Reading the argument of an option, by its type. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/near.h"
#include "cli/command.h"
#include "cli/options.h"

#define KIBI 1024.0L
#define MEBI (1024 * KIBI)
#define GIBI (1024 * MEBI)

struct unit {
    const char *suffix;
    long double scale;
};

struct quantity {
    const char *expected;
    const struct unit *units; /* ended by {0} */
    bool whole, grouped;
};

static const struct quantity count_quantity = {
    "a whole number, such as 5000 or 2M",
    (const struct unit[]){{"", 1}, {"k", 1e3L}, {"M", 1e6L}, {"G", 1e9L}, {"T", 1e12L}, {0}},
    .whole = true,
    .grouped = true,
};

static const struct quantity size_quantity = {
    "a size, such as 4096, 64K or 2M",
    (const struct unit[]){{"", 1},
                          {"B", 1},
                          {"K", KIBI},
                          {"KB", KIBI},
                          {"KiB", KIBI},
                          {"M", MEBI},
                          {"MB", MEBI},
                          {"MiB", MEBI},
                          {"G", GIBI},
                          {"GB", GIBI},
                          {"GiB", GIBI},
                          {0}},
    .grouped = true,
};

static const struct quantity duration_quantity = {
    "a time above zero, such as 2, 0.5 or 250ms",
    .units = (const struct unit[]){{"", 1e9L},
                                   {"s", 1e9L},
                                   {"ms", 1e6L},
                                   {"us", 1e3L},
                                   {"m", 60e9L},
                                   {"min", 60e9L},
                                   {"h", 3600e9L},
                                   {0}},
};

static const struct quantity time_quantity = {
    "a time above zero with its unit (ns, us, ms or s), such as 5ms",
    .units = (const struct unit[]){{"s", 1e9L}, {"ms", 1e6L}, {"us", 1e3L}, {"ns", 1}, {0}},
};

static const struct quantity percent_quantity = {
    "a percentage, such as 5 or 2.5%", .units = (const struct unit[]){{"", 1}, {"%", 1}, {0}}};

static const struct quantity real_quantity = {"a number, such as 2.5",
                                              .units = (const struct unit[]){{"", 1}, {0}}};

/* Drops the commas of 1,234,567 as our own reports print it. Any other comma is left, to be
 * refused: 1,5 may well mean 1.5. */
static void ungroup(char *text)
{
    size_t lead = strspn(text, "0123456789");
    if (lead < 1 || lead > 3 || text[0] == '0')
        return;
    const char *end = text + lead;
    while (*end == ',' && strspn(end + 1, "0123456789") == 3)
        end += 4;
    if (*end)
        return;
    for (char *comma; (comma = strchr(text, ','));)
        memmove(comma, comma + 1, strlen(comma));
}

/* A long double holds every 64-bit integer exactly. */
static bool parse(const struct quantity *quantity, const char *text, long double *number)
{
    char copy[64], *suffix;
    if (snprintf(copy, sizeof copy, "%s", text + strspn(text, " \t")) >= (int)sizeof copy)
        return false;
    for (size_t length = strlen(copy); length && isspace((unsigned char)copy[length - 1]);)
        copy[--length] = '\0';
    if (quantity->grouped)
        ungroup(copy);
    *number = strtold(copy, &suffix);
    if (suffix == copy || !isfinite((double)*number))
        return false;
    suffix += *suffix == ' ';
    for (const struct unit *unit = quantity->units; unit->suffix; unit++) {
        if (strcasecmp(suffix, unit->suffix) == 0) {
            *number *= unit->scale;
            return !quantity->whole || fabsl(*number - roundl(*number)) < 1e-4L;
        }
    }
    return false;
}

static int refuse(const struct zs_option *option, const char *expected, const char *text,
                  struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_ARGUMENT, "--%s takes %s, not '%s'", option->name, expected, text);
    if (strchr(text, ',') && !option->choice)
        zs_error_advise(error, "write a fraction with a point, and leave out other separators");
    return ZS_ERR_ARGUMENT;
}

static int store_number(const struct zs_option *option, const char *text, struct zs_error *error)
{
    const struct quantity *quantity = option->count         ? &count_quantity
                                      : option->size        ? &size_quantity
                                      : option->duration_ns ? &duration_quantity
                                      : option->time_ns     ? &time_quantity
                                      : option->percent     ? &percent_quantity
                                                            : &real_quantity;
    long double number;
    if (!parse(quantity, text, &number) || (number < 0 && !option->real) ||
        ((option->duration_ns || option->time_ns) && number < 1))
        return refuse(option, quantity->expected, text, error);
    uint64_t max = option->max ? option->max : UINT64_MAX;
    if (!option->real && (number < option->min || number > max))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--%s must be at %s %" PRIu64 ", not '%s'",
                       option->name, number > max ? "most" : "least",
                       number > max ? max : option->min, text);
    double *real = option->percent ? option->percent : option->real;
    uint64_t *whole = option->count     ? option->count
                      : option->size    ? option->size
                      : option->time_ns ? option->time_ns
                                        : option->duration_ns;
    if (real)
        *real = (double)number;
    if (whole)
        *whole = (uint64_t)roundl(number);
    return ZS_OK;
}

void zs_option_list_choices(const struct zs_option *option, char *text, size_t size)
{
    text[0] = '\0';
    for (const char *const *choice = option->choices; choice && *choice; choice++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s%s", !used ? "" : choice[1] ? ", " : " or ", *choice);
    }
}

static int store_choice(const struct zs_option *option, const char *text, struct zs_error *error)
{
    struct zs_near near = {.wanted = text};
    for (int i = 0; option->choices[i]; i++) {
        if (strcasecmp(option->choices[i], text) == 0) {
            *option->choice = i;
            return ZS_OK;
        }
        zs_near_offer(&near, option->choices[i]);
    }
    char list[256];
    zs_option_list_choices(option, list, sizeof list);
    refuse(option, list, text, error);
    zs_near_advise(&near, error);
    return ZS_ERR_ARGUMENT;
}

int zs_option_store(const struct zs_option *option, const char *text, struct zs_error *error)
{
    if (option->given)
        *option->given = true;
    if (option->flag) {
        *option->flag = true;
        return ZS_OK;
    }
    /* An empty argument is nearly always a shell variable that was not set. */
    if (!*text)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the argument of --%s is empty", option->name);
    if (option->text) {
        *option->text = text;
        return ZS_OK;
    }
    if (option->texts)
        return zs_vec_push(option->texts, text) ? ZS_OK : zs_fail_memory(error);
    return option->choice ? store_choice(option, text, error) : store_number(option, text, error);
}

int zs_option_join(const struct zs_strings *lists, char **joined, struct zs_error *error)
{
    *joined = NULL;
    if (!lists->count)
        return ZS_OK;
    size_t size = 1;
    zs_vec_each (list, lists)
        size += strlen(*list) + 1;
    char *end = malloc(size);
    if (!end)
        return zs_fail_memory(error);
    *joined = end;
    for (size_t i = 0; i < lists->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), lists->items[i]);
    return ZS_OK;
}
