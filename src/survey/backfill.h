/* The records that the kernel would have written had it been asked from the start: the mappings
 * and names that were there before the recording, and a loss that it had no room to report. */
#ifndef ZS_SURVEY_BACKFILL_H
#define ZS_SURVEY_BACKFILL_H

#include <sys/types.h>

#include "base/error.h"
#include "perf/record.h"

struct zs_backfill {
    const struct perf_event_attr *attr; /* whose sample_id_all fields they end with, as zeros */
    int (*emit)(void *context, const struct zs_record *record, struct zs_error *error);
    void *context;
};

int zs_backfill_kernel(const struct zs_backfill *backfill, struct zs_error *error);
/* One that has gone, or that this user may not inspect, is passed over. -1 means every process. */
int zs_backfill_process(const struct zs_backfill *backfill, pid_t pid, struct zs_error *error);
int zs_backfill_loss(const struct zs_backfill *backfill, uint64_t id, uint64_t count,
                     struct zs_error *error);

#endif
