/* Slots from the output of `perf stat`. */
#ifndef ZS_TOPDOWN_STAT_H
#define ZS_TOPDOWN_STAT_H

#include <stdio.h>

#include "host/cpu.h"
#include "topdown/partition.h"

#define ZS_STAT_MAX_ROWS 1000000 /* in one interval; the number of intervals has no limit */

/* Intervals, CPUs and threads are added up. `name` is for messages. `cpu` is NULL to tell the CPU
 * from the file. ZS_ERR_FORMAT if there are no usable counts, the width is ambiguous, a count is
 * malformed or the file holds several runs. */
int zs_stat_import(FILE *file, const char *name, const struct zs_cpu_facts *cpu,
                   struct zs_slots *slots, struct zs_error *error);

#endif
