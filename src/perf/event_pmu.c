#include "perf/event_pmu.h"

#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/prefix.h"
#include "base/util.h"
#include "host/door.h"
#include "host/host.h"
#include "host/sysfs.h"
#include "perf/event_names.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

/* Terms that only some machines have. */
static const struct {
    const char *pmu, *term, *capability, *remedy;
} optional_terms[] = {
    {"ibs_", "l3missonly", "the zen4_ibs_extensions capability",
     "it takes Zen 4 or later and Linux 5.19 or later; without it, sample every op and filter "
     "by data source in the report"},
    {"ibs_op", "ldlat", "the ldlat capability (load latency filtering)",
     "it takes Zen 5 or later and Linux 6.15 or later; on Zen 4, l3missonly=1 is the nearest"},
    {"ibs_", "swfilt", "the kernel's software privilege filter",
     "it takes Linux 6.14 or later; before that, IBS needs CAP_PERFMON and samples the kernel too"},
    {"ibs_op", "cnt_ctl", "the IBS op counting capability (CPUID 0x8000001B EAX bit 4)",
     "leave it out to count cycles"},
    {"ibs_op", "strmst", "the strmst capability (streaming store filtering)", "leave it out"},
    {"ibs_fetch", "fetchlat", "the fetchlat capability (fetch latency filtering)", "leave it out"},
};

/* The bits of one config word that a term fills, lowest first. */
struct format {
    unsigned word;
    uint64_t mask;
};

bool zs_pmu_is_name(const char *text)
{
    return text[0] && text[0] != '.' && !text[strspn(text, NAME_CHARACTERS)];
}

bool zs_pmu_exists(const char *pmu)
{
    return zs_pmu_is_name(pmu) && zs_sysfs_exists(ZS_SYSFS_PMUS "/%s/type", pmu);
}

const char *zs_pmu_core(void)
{
    return zs_pmu_exists("cpu_core") ? "cpu_core" : "cpu";
}

static void offer(void *near, const char *name)
{
    zs_near_offer(near, name);
}

static void list_folder(const char *pmu, const char *folder,
                        void (*visit)(void *context, const char *name), void *context)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, ZS_SYSFS_PMUS "/%s/%s", pmu, folder);
    zs_door_list(path, visit, context);
}

static int explain_missing_pmu(const char *pmu, struct zs_error *error)
{
    bool is_ibs = strcmp(pmu, "ibs_op") == 0 || strcmp(pmu, "ibs_fetch") == 0;
    if (is_ibs || strcmp(pmu, "cpu") == 0) {
        struct zs_host host;
        zs_host_probe(&host);
        struct zs_error why;
        if (zs_host_offers(&host, is_ibs ? ZS_FACILITY_IBS : ZS_FACILITY_COUNTERS, &why) < 0) {
            zs_error_set(error, ZS_ERR_UNAVAILABLE, "there is no %s PMU: %s", pmu, why.message);
            zs_error_advise(error, "%s", why.remedy);
            return ZS_ERR_UNAVAILABLE;
        }
    }
    struct zs_near near = {.wanted = pmu};
    zs_door_list(ZS_SYSFS_PMUS, offer, &near);
    zs_near_offer(&near, "ibs_op");
    zs_near_offer(&near, "ibs_fetch");
    zs_error_set(error, ZS_ERR_NOT_FOUND, "no PMU is named '%s'", pmu);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "this machine's are listed in " ZS_SYSFS_PMUS);
    return ZS_ERR_NOT_FOUND;
}

int zs_pmu_select(struct zs_event *event, const char *pmu, struct zs_error *error)
{
    int64_t type = zs_pmu_is_name(pmu) ? zs_sysfs_number(-1, ZS_SYSFS_PMUS "/%s/type", pmu) : -1;
    if (type < 0 || strlen(pmu) >= sizeof event->pmu)
        return explain_missing_pmu(pmu, error);
    snprintf(event->pmu, sizeof event->pmu, "%s", pmu);
    event->attr.type = (uint32_t)type;
    event->per_cpu = zs_sysfs_exists(ZS_SYSFS_PMUS "/%s/cpumask", pmu);
    return ZS_OK;
}

/* The caller of the library may have chosen a locale with a decimal comma. */
static double parse_scale(const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return 1;
    double scale = strtod_l(text, NULL, plain);
    freelocale(plain);
    return scale;
}

bool zs_pmu_alias(struct zs_event *event, const char *name, char terms[ZS_PMU_ALIAS_SIZE])
{
    /* A dot marks a file that describes another event, such as its scale. */
    if (!zs_pmu_is_name(name) || strchr(name, '.') ||
        !zs_sysfs_text(terms, ZS_PMU_ALIAS_SIZE, ZS_SYSFS_PMUS "/%s/events/%s", event->pmu, name))
        return false;
    char scale[64];
    if (zs_sysfs_text(scale, sizeof scale, ZS_SYSFS_PMUS "/%s/events/%s.scale", event->pmu, name))
        event->scale = parse_scale(scale);
    zs_sysfs_text(event->unit, sizeof event->unit, ZS_SYSFS_PMUS "/%s/events/%s.unit", event->pmu,
                  name);
    return true;
}

struct alias_search {
    struct zs_event *event;
    const char *name;
    bool found;
};

static void try_pmu(void *context, const char *pmu)
{
    struct alias_search *search = context;
    if (!search->found && zs_sysfs_exists(ZS_SYSFS_PMUS "/%s/events/%s", pmu, search->name))
        search->found = zs_pmu_select(search->event, pmu, NULL) == ZS_OK;
}

bool zs_pmu_select_by_alias(struct zs_event *event, const char *name)
{
    struct alias_search search = {.event = event, .name = name};
    if (!zs_pmu_is_name(name) || strchr(name, '.'))
        return false;
    /* On a hybrid CPU, cpu_atom has many of the same names and sorts first. */
    try_pmu(&search, zs_pmu_core());
    zs_door_list(ZS_SYSFS_PMUS, try_pmu, &search);
    return search.found;
}

static void offer_alias(void *near, const char *name)
{
    if (!strchr(name, '.'))
        zs_near_offer(near, name);
}

static void offer_pmu(void *near, const char *pmu)
{
    char whole[NAME_MAX + 3];
    snprintf(whole, sizeof whole, "%s//", pmu);
    zs_near_offer(near, whole);
    list_folder(pmu, "events", offer_alias, near);
}

void zs_pmu_offer_events(struct zs_near *near)
{
    zs_door_list(ZS_SYSFS_PMUS, offer_pmu, near);
}

/* "config" is word 0 and "config1" word 1. Returns the text after it, or NULL. */
static const char *parse_word(const char *text, unsigned *word)
{
    if (!zs_starts_with(text, "config"))
        return NULL;
    text += strlen("config");
    *word = *text >= '1' && *text <= '3' ? (unsigned)(*text++ - '0') : 0;
    return text;
}

/* Reads a file such as "config:0-7,32-35". A whole word is a term of every PMU. */
static bool read_format(const char *pmu, const char *term, struct format *format)
{
    const char *at = parse_word(term, &format->word);
    format->mask = UINT64_MAX;
    if (at && !*at)
        return true;
    char text[128];
    if (!zs_pmu_is_name(term) ||
        !zs_sysfs_text(text, sizeof text, ZS_SYSFS_PMUS "/%s/format/%s", pmu, term))
        return false;
    format->mask = 0;
    for (at = parse_word(text, &format->word); at && (*at == ':' || *at == ',');) {
        char *end;
        unsigned long low = strtoul(at + 1, &end, 10);
        unsigned long high = *end == '-' ? strtoul(end + 1, &end, 10) : low;
        if (low > high || high > 63)
            return false;
        format->mask |= UINT64_MAX >> (63 - high) & UINT64_MAX << low;
        at = end;
    }
    return format->mask != 0;
}

static __u64 *config_word(struct perf_event_attr *attr, unsigned word)
{
    __u64 *words[] = {&attr->config, &attr->config1, &attr->config2, NULL};
#ifdef PERF_ATTR_SIZE_VER8
    words[3] = &attr->config3;
#endif
    return words[word];
}

static int explain_missing_term(const char *pmu, const char *term, struct zs_error *error)
{
    struct zs_near near = {.wanted = term};
    for (size_t i = 0; i < ZS_COUNT(optional_terms); i++) {
        if (!zs_starts_with(pmu, optional_terms[i].pmu))
            continue;
        if (strcmp(term, optional_terms[i].term) == 0) {
            zs_error_set(error, ZS_ERR_UNAVAILABLE, "%s/%s/ needs %s, which this machine lacks",
                         pmu, term, optional_terms[i].capability);
            zs_error_advise(error, "%s", optional_terms[i].remedy);
            return ZS_ERR_UNAVAILABLE;
        }
        zs_near_offer(&near, optional_terms[i].term);
    }
    list_folder(pmu, "format", offer, &near);
    list_folder(pmu, "events", offer_alias, &near);
    zs_near_offer(&near, "period");
    zs_near_offer(&near, "freq");
    zs_near_offer(&near, "name");
    if (strcmp(pmu, zs_pmu_core()) == 0)
        zs_event_names_offer(&near);
    zs_error_set(error, ZS_ERR_NOT_FOUND, "the %s PMU has no term or event '%s'", pmu, term);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "its terms are listed in " ZS_SYSFS_PMUS "/%s/format", pmu);
    return ZS_ERR_NOT_FOUND;
}

int zs_event_set_term(struct zs_event *event, const char *term, uint64_t value,
                      struct zs_error *error)
{
    struct format format;
    if (!read_format(event->pmu, term, &format))
        return explain_missing_term(event->pmu, term, error);
    __u64 *word = config_word(&event->attr, format.word);
    if (!word)
        return zs_gate_refuse(error, ZS_GATE_BUILD, "'%s' needs config3, from Linux 6.3's headers",
                              term);
    int bits = __builtin_popcountll(format.mask);
    if (bits < 64 && value >> bits)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "%s=%#" PRIx64 " does not fit: the term has %d bits, so its largest value "
                       "is %#" PRIx64,
                       term, value, bits, (UINT64_C(1) << bits) - 1);
    *word &= ~format.mask;
    for (uint64_t left = format.mask; left; left &= left - 1, value >>= 1)
        *word |= value & 1 ? left & -left : 0;
    return ZS_OK;
}

bool zs_event_get_term(const struct zs_event *event, const char *term, uint64_t *value)
{
    struct format format;
    struct perf_event_attr attr = event->attr;
    const __u64 *word =
        read_format(event->pmu, term, &format) ? config_word(&attr, format.word) : NULL;
    if (!word)
        return false;
    *value = 0;
    for (uint64_t left = format.mask, bit = 1; left; left &= left - 1, bit <<= 1)
        *value |= *word & left & -left ? bit : 0;
    return true;
}
