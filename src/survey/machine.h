/* What a recorder has to know of the machine: its CPUs, PMUs and kernel. */
#ifndef ZS_SURVEY_MACHINE_H
#define ZS_SURVEY_MACHINE_H

#include "host/host.h"
#include "perf/meta.h"

struct zs_numbers {
    ZS_VEC(int) all;
};

/* The CPUs that a list such as "0,2-3" names, all of which must be online; NULL names them all. */
int zs_machine_list_cpus(const char *list, struct zs_numbers *cpus, struct zs_error *error);

/* Adds the CPU, the kernel and its build id, the command line, and each PMU with its capabilities.
 */
int zs_machine_describe(const struct zs_host *host, struct zs_meta *meta, struct zs_error *error);

bool zs_machine_has_name(const char *hostname);
/* Empty if the running kernel does not tell. */
struct zs_build_id zs_machine_kernel_build_id(void);
/* A copy of the vdso that this process has, or NULL. */
struct zs_image *zs_machine_open_vdso(void);

#endif
