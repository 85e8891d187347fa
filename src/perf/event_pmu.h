/* What sysfs says of a PMU, for the event parser. */
#ifndef ZS_PERF_EVENT_PMU_H
#define ZS_PERF_EVENT_PMU_H

#include "base/near.h"
#include "perf/event.h"

#define ZS_PMU_ALIAS_SIZE 256

/* Whether `text` can name a PMU, term or event, and so is safe in a path. */
bool zs_pmu_is_name(const char *text);
/* "cpu", or "cpu_core" on a hybrid CPU. */
const char *zs_pmu_core(void);

bool zs_pmu_exists(const char *pmu);
/* Makes it the event's PMU, or says why the machine has none of that name. */
int zs_pmu_select(struct zs_event *event, const char *pmu, struct zs_error *error);

/* The terms of an event that the event's PMU names. Also takes on its scale and unit. */
bool zs_pmu_alias(struct zs_event *event, const char *name, char terms[ZS_PMU_ALIAS_SIZE]);
/* Selects the first PMU that has an event of this name. */
bool zs_pmu_select_by_alias(struct zs_event *event, const char *name);
/* Offers every PMU's event names, and the PMUs themselves as "pmu//". */
void zs_pmu_offer_events(struct zs_near *near);

#endif
