#include "perf/event.h"

#include <ctype.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <string.h>

#include "base/prefix.h"
#include "base/util.h"
#include "host/sysfs.h"
#include "perf/event_names.h"
#include "perf/event_pmu.h"

#define BLANKS " \t\r\n"
#define MODIFIERS "ukhIGHpPDe"

struct parser {
    struct zs_error *error;
    struct zs_cpu cpu; /* detected when a name first needs it */
    struct zs_event *event;
    char required[ZS_PMU_ALIAS_SIZE]; /* a term that sysfs leaves to the user, until it is given */
};

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static bool parse_number(const char *text, int base, uint64_t *value)
{
    char *end;
    if (!isxdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : base);
    return !errno && !*end;
}

static bool are_modifiers(const char *text)
{
    return text[0] && !text[strspn(text, MODIFIERS)];
}

static void apply_privilege(struct zs_event *event, const char *text)
{
    struct perf_event_attr *attr = &event->attr;
    if (!strpbrk(text, "ukh"))
        return;
    if (!event->has_privilege)
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 1;
    event->has_privilege = true;
    attr->exclude_user &= !strchr(text, 'u');
    attr->exclude_kernel &= !strchr(text, 'k');
    attr->exclude_hv &= !strchr(text, 'h');
}

static int apply_modifiers(struct zs_event *event, const char *text, struct zs_error *error)
{
    struct perf_event_attr *attr = &event->attr;
    if (text[0] && !are_modifiers(text)) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "'%s' in '%s' is not a list of modifiers", text,
                     event->name);
        zs_error_advise(error, "use u (user), k (kernel), h, I, G, H, p, P, D or e");
        return ZS_ERR_ARGUMENT;
    }
    apply_privilege(event, text);
    if (strpbrk(text, "GH")) {
        attr->exclude_guest = !strchr(text, 'G');
        attr->exclude_host = !strchr(text, 'H');
    }
    attr->exclude_idle |= strchr(text, 'I') != NULL;
    attr->pinned |= !event->follows && strchr(text, 'D');
    attr->exclusive |= !event->follows && strchr(text, 'e');
    event->max_precise |= strchr(text, 'P') != NULL;
    unsigned precise = attr->precise_ip;
    for (const char *at = text; (at = strchr(at, 'p')); at++)
        precise++;
    if (precise > 3)
        return zs_fail(error, ZS_ERR_ARGUMENT, "'%s' has more than three p modifiers", event->name);
    attr->precise_ip = (event->max_precise ? ZS_MAX(precise, 2) : precise) & 3;
    return ZS_OK;
}

static void set_pmu(struct zs_event *event, const char *pmu, uint32_t type, uint64_t config)
{
    snprintf(event->pmu, sizeof event->pmu, "%s", pmu);
    event->attr.type = type;
    event->attr.config = config;
}

/* A name from the table of core events, or rHEX. */
static bool find_core_config(struct parser *parser, const char *name, uint64_t *config)
{
    if (name[0] == 'r' && parse_number(name + 1, 16, config))
        return true;
    const struct zs_core_event *anywhere = zs_core_event_named(name, ZS_CPU_UNKNOWN);
    if (!anywhere)
        return false;
    if (!parser->cpu.facts)
        zs_cpu_detect(&parser->cpu);
    enum zs_generation generation = parser->cpu.facts->generation;
    const struct zs_core_event *here = generation ? zs_core_event_named(name, generation) : NULL;
    parser->event->unsupported = !here;
    *config = (here ? here : anywhere)->config;
    return true;
}

static int set_value(struct parser *parser, const char *term, const char *text)
{
    struct zs_event *event = parser->event;
    uint64_t value;
    if (strcmp(term, parser->required) == 0)
        parser->required[0] = '\0';
    if (!parse_number(text, 10, &value))
        return zs_fail(parser->error, ZS_ERR_ARGUMENT,
                       "%s= in '%s' takes a decimal or 0x number of up to 64 bits, not '%s'", term,
                       event->name, text);
    bool is_frequency = strcmp(term, "freq") == 0;
    if (!is_frequency && strcmp(term, "period") != 0)
        return zs_event_set_term(event, term, value, parser->error);
    if (value == 0 || value > INT64_MAX)
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "%s= in '%s' must be from 1 to 2^63 - 1",
                       term, event->name);
    event->attr.freq = is_frequency;
    event->attr.sample_period = value;
    return ZS_OK;
}

static int apply_alias(struct parser *parser, char *terms)
{
    for (char *value; (value = strsep(&terms, ","));) {
        const char *term = strsep(&value, "=");
        if (value && strcmp(value, "?") == 0)
            snprintf(parser->required, sizeof parser->required, "%s", term);
        else
            ZS_TRY(set_value(parser, term, value ? value : "1"));
    }
    return ZS_OK;
}

static int apply_bare_term(struct parser *parser, const char *term)
{
    struct zs_event *event = parser->event;
    char terms[ZS_PMU_ALIAS_SIZE];
    uint64_t config;
    if (zs_event_get_term(event, term, &config))
        return set_value(parser, term, "1");
    if (zs_pmu_alias(event, term, terms))
        return apply_alias(parser, terms);
    if (event->attr.type == PERF_TYPE_RAW && find_core_config(parser, term, &config)) {
        event->attr.config |= config;
        return ZS_OK;
    }
    return zs_event_set_term(event, term, 1, parser->error);
}

static int apply_terms(struct parser *parser, char *terms)
{
    struct zs_event *event = parser->event;
    if (!*trim(terms))
        return ZS_OK;
    for (char *value; (value = strsep(&terms, ","));) {
        const char *term = trim(strsep(&value, "="));
        if (!*term)
            return zs_fail(parser->error, ZS_ERR_ARGUMENT, "'%s' has an empty term", event->name);
        if (!value)
            ZS_TRY(apply_bare_term(parser, term));
        else if (strcmp(term, "name") != 0)
            ZS_TRY(set_value(parser, term, trim(value)));
        else if (*(value = trim(value)))
            snprintf(event->name, sizeof event->name, "%s", value);
    }
    return ZS_OK;
}

/* 1 if the name is that of an event, 0 if not, or a negative status. */
static int resolve_name(struct parser *parser, const char *name)
{
    struct zs_event *event = parser->event;
    uint32_t type;
    uint64_t config;
    char terms[ZS_PMU_ALIAS_SIZE];
    if (zs_generic_event_named(name, &type, &config)) {
        set_pmu(event, type == PERF_TYPE_SOFTWARE ? "software" : zs_pmu_core(), type, config);
        if (type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_TASK_CLOCK)
            snprintf(event->unit, sizeof event->unit, "ns");
    } else if (zs_pmu_select_by_alias(event, name) && zs_pmu_alias(event, name, terms)) {
        ZS_TRY(apply_alias(parser, terms));
    } else if (find_core_config(parser, name, &config)) {
        set_pmu(event, zs_pmu_core(), PERF_TYPE_RAW, config);
    } else {
        return 0;
    }
    return 1;
}

static int explain_unknown(const char *name, struct zs_error *error)
{
    struct zs_near near = {.wanted = name};
    zs_event_names_offer(&near);
    zs_pmu_offer_events(&near);
    zs_error_set(error, ZS_ERR_NOT_FOUND, "unknown event '%s'", name);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "use a name such as cycles, task-clock or page-faults, a code as "
                               "rHEX, or pmu/term=value/");
    return ZS_ERR_NOT_FOUND;
}

/* What follows "mem:": ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]. */
static int parse_breakpoint(struct parser *parser, char *text)
{
    struct zs_event *event = parser->event;
    char *length = strsep(&text, ":");
    const char *address = strsep(&length, "/");
    const char *access = text && !are_modifiers(text) ? strsep(&text, ":") : "rw";
    uint64_t where, size = strchr(access, 'x') ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    if (!parse_number(address, 10, &where) || (length && !parse_number(length, 10, &size)) ||
        !access[0] || access[strspn(access, "rwx")])
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "'%s' is not mem:ADDRESS[/LENGTH][:rwx]",
                       event->name);
    set_pmu(event, "breakpoint", PERF_TYPE_BREAKPOINT, 0);
    event->attr.bp_addr = where;
    event->attr.bp_len = size;
    event->attr.bp_type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0U) |
                          (strchr(access, 'w') ? HW_BREAKPOINT_W : 0U) |
                          (strchr(access, 'x') ? HW_BREAKPOINT_X : 0U);
    return apply_modifiers(event, text ? text : "", parser->error);
}

static int parse_tracepoint(struct parser *parser, const char *system, char *text)
{
    static const char *const roots[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    const char *name = strsep(&text, ":");
    for (size_t i = 0; i < ZS_COUNT(roots) && zs_pmu_is_name(system) && zs_pmu_is_name(name); i++) {
        int64_t id = zs_sysfs_number(-1, "%s/events/%s/%s/id", roots[i], system, name);
        if (id >= 0) {
            set_pmu(parser->event, "tracepoint", PERF_TYPE_TRACEPOINT, (uint64_t)id);
            return apply_modifiers(parser->event, text ? text : "", parser->error);
        }
    }
    zs_error_set(parser->error, ZS_ERR_NOT_FOUND, "unknown event or tracepoint '%s:%s'", system,
                 name);
    zs_error_advise(parser->error, "a tracepoint must be readable under %s/events", roots[0]);
    return ZS_ERR_NOT_FOUND;
}

static int parse_named(struct parser *parser, char *text)
{
    const char *name = strsep(&text, ":");
    int found = resolve_name(parser, name);
    ZS_TRY(found);
    if (!found && zs_starts_with(name, "ibs_"))
        ZS_TRY(zs_pmu_select(parser->event, name, parser->error));
    else if (!found && text && *text && !are_modifiers(text))
        return parse_tracepoint(parser, name, text);
    else if (!found)
        return explain_unknown(name, parser->error);
    return apply_modifiers(parser->event, text ? text : "", parser->error);
}

static int parse_with_terms(struct parser *parser, char *text)
{
    const char *name = strsep(&text, "/");
    char *terms = strsep(&text, "/");
    if (!text)
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "'%s' lacks the '/' that ends its terms",
                       parser->event->name);
    int found = zs_pmu_exists(name) ? 0 : resolve_name(parser, name);
    ZS_TRY(found);
    if (!found)
        ZS_TRY(zs_pmu_select(parser->event, name, parser->error));
    ZS_TRY(apply_terms(parser, terms));
    return apply_modifiers(parser->event, text + (*text == ':'), parser->error);
}

static bool is_breakpoint(const char *text)
{
    return zs_starts_with(text, "mem:");
}

/* Up to the comma or brace that ends it; those between slashes belong to its terms. */
static size_t event_length(const char *text)
{
    bool in_terms = false, has_terms = !is_breakpoint(text);
    size_t length = 0;
    for (; text[length] && (in_terms || !strchr(",{}", text[length])); length++)
        in_terms ^= has_terms && text[length] == '/';
    return length;
}

static int parse_event(struct parser *parser, const char **at, bool follows,
                       struct zs_event_list *list)
{
    char copy[ZS_EVENT_NAME_MAX];
    *at += strspn(*at, BLANKS);
    size_t length = event_length(*at);
    if (length >= sizeof copy)
        return zs_fail(parser->error, ZS_ERR_LIMIT, "the event '%.40s...' is longer than %d bytes",
                       *at, ZS_EVENT_NAME_MAX - 1);
    if (length == 0)
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "an event is missing %s%.40s%s",
                       **at ? "before '" : "at the end of the list", *at, **at ? "'" : "");
    if (list->events.count == ZS_EVENT_LIST_MAX)
        return zs_fail(parser->error, ZS_ERR_LIMIT, "more than %d events", ZS_EVENT_LIST_MAX);
    snprintf(copy, sizeof copy, "%.*s", (int)length, *at);
    *at += length;

    char *text = trim(copy);
    struct zs_event event = {.attr.size = sizeof event.attr, .follows = follows, .scale = 1};
    snprintf(event.name, sizeof event.name, "%s", text);
    if (!zs_vec_push(&list->events, event))
        return zs_fail_memory(parser->error);
    parser->event = &list->events.items[list->events.count - 1];
    if (is_breakpoint(text))
        return parse_breakpoint(parser, text + strlen("mem:"));
    ZS_TRY(strchr(text, '/') ? parse_with_terms(parser, text) : parse_named(parser, text));
    if (parser->required[0])
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "'%s' needs a value for its term %s",
                       event.name, parser->required);
    return ZS_OK;
}

static int parse_group(struct parser *parser, const char **at, struct zs_event_list *list)
{
    size_t first = list->events.count;
    do {
        ++*at;
        ZS_TRY(parse_event(parser, at, list->events.count > first, list));
    } while (**at == ',');
    if (**at != '}')
        return zs_fail(parser->error, ZS_ERR_ARGUMENT, "a group of events lacks its closing '}'");
    if (*++*at != ':')
        return ZS_OK;

    char modifiers[ZS_EVENT_NAME_MAX];
    size_t length = strcspn(++*at, "," BLANKS);
    if (length >= sizeof modifiers)
        return zs_fail(parser->error, ZS_ERR_LIMIT, "a group's modifiers are too long");
    snprintf(modifiers, sizeof modifiers, "%.*s", (int)length, *at);
    *at += length;
    for (size_t i = first; i < list->events.count; i++)
        ZS_TRY(apply_modifiers(&list->events.items[i], modifiers, parser->error));
    return ZS_OK;
}

static int parse_list(struct parser *parser, const char *at, struct zs_event_list *list)
{
    for (;; at++) {
        at += strspn(at, BLANKS);
        ZS_TRY(*at == '{' ? parse_group(parser, &at, list) : parse_event(parser, &at, false, list));
        at += strspn(at, BLANKS);
        if (!*at)
            return ZS_OK;
        if (*at != ',')
            return zs_fail(parser->error, ZS_ERR_ARGUMENT,
                           "a comma is missing from the events, before '%.40s'", at);
    }
}

int zs_event_parse(const char *text, struct zs_event_list *list, struct zs_error *error)
{
    struct parser parser = {.error = error};
    size_t before = list->events.count;
    int status = parse_list(&parser, text, list);
    if (status < 0)
        list->events.count = before;
    if (list->events.count == 0)
        zs_event_list_free(list);
    return status;
}

int zs_event_parse_one(const char *text, struct zs_event *event, struct zs_error *error)
{
    struct zs_event_list list = {0};
    int status = zs_event_parse(text, &list, error);
    if (status == ZS_OK && list.events.count == 1)
        *event = list.events.items[0];
    else if (status == ZS_OK)
        status = zs_fail(error, ZS_ERR_ARGUMENT, "'%.200s' names %zu events where one is wanted",
                         text, list.events.count);
    zs_event_list_free(&list);
    return status;
}

void zs_event_list_free(struct zs_event_list *list)
{
    zs_vec_free(&list->events);
}
