#ifndef ZS_BASE_DESCRIPTORS_H
#define ZS_BASE_DESCRIPTORS_H

#include <sys/resource.h>

/* Raises the limit on open files as far as it goes. A command that is started later inherits it. */
static inline void zs_descriptors_allow_many(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

#endif
