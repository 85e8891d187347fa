/* perf's event syntax, resolved through sysfs and the CPU table, and opening what it names.
 *
 *   list      = item ("," item)*
 *   item      = event | "{" event ("," event)* "}" [":" modifiers]
 *   event     = (name | "r" hex) [":" modifiers]  |  (pmu | name) "/" [terms] "/" [modifiers]
 *             | system ":" tracepoint [":" modifiers]
 *             | "mem:" address ["/" length] [":" access] [":" modifiers]
 *   terms     = term ("," term)*
 *   term      = name | name "=" value
 *   modifiers = ("u" | "k" | "h" | "I" | "G" | "H" | "p" | "P" | "D" | "e")+ */
#ifndef ZS_PERF_EVENT_H
#define ZS_PERF_EVENT_H

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

#define ZS_EVENT_NAME_MAX 256 /* bytes of one event's text, with the terminator */
#define ZS_EVENT_LIST_MAX 1024

struct zs_event {
    char name[ZS_EVENT_NAME_MAX]; /* as typed, or its name= term */
    char pmu[64];                 /* its folder in sysfs: "cpu", "software", "ibs_op"... */
    /* Holds only what the text says: type, size, configs, a period or frequency if one was given,
     * and the modifiers. The rest is zero. */
    struct perf_event_attr attr;
    bool follows;       /* it is in the group of the event before it */
    bool has_privilege; /* u, k or h was given, so the exclude bits are the user's choice */
    bool max_precise;   /* P: precise_ip is 2, and may be lowered until the event opens */
    bool per_cpu;       /* its PMU counts for a whole CPU or package, never for a task */
    bool unsupported;   /* a known name that this CPU lacks; it must not be opened */
    double scale;       /* a count times this is in `unit` */
    char unit[32];      /* may be empty */
};

struct zs_event_list {
    ZS_VEC(struct zs_event) events;
};

/* Appends the events of `text` to `list`, which starts zeroed and is unchanged on failure.
 *   ZS_ERR_ARGUMENT     bad syntax, or a value that does not fit its term
 *   ZS_ERR_NOT_FOUND    an unknown event, PMU or term; the remedy lists near matches
 *   ZS_ERR_UNAVAILABLE  a PMU or term that other machines have; the message names the capability
 *   ZS_ERR_LIMIT        past either limit above
 * Generic names, `rHEX` and the CPU table's names parse with no PMU, and fail when opened. */
int zs_event_parse(const char *text, struct zs_event_list *list, struct zs_error *error);
/* For text that must name exactly one event. */
int zs_event_parse_one(const char *text, struct zs_event *event, struct zs_error *error);
void zs_event_list_free(struct zs_event_list *list);

/* Sets one format term of the event's PMU, as if the user had typed it. Fails as parsing does. */
int zs_event_set_term(struct zs_event *event, const char *term, uint64_t value,
                      struct zs_error *error);
/* False if the event's PMU has no such term. */
bool zs_event_get_term(const struct zs_event *event, const char *term, uint64_t *value);

/* Opens event->attr, close-on-exec. Unless the user chose the privilege levels, an event that is
 * refused for counting the kernel is tried for user mode alone, and event->attr is left so.
 * On failure errno is that of perf_event_open, and `error` is as zs_event_explain() sets it. */
int zs_event_open(struct zs_event *event, pid_t pid, int cpu, int group_fd, int *fd,
                  struct zs_error *error);
/* zs_host_explain_open() for an errno of perf_event_open, with the event's name in the message. */
int zs_event_explain(const struct zs_event *event, pid_t pid, int number, struct zs_error *error);

#endif
