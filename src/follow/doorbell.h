/* What wakes the tracer: a futex that traced processes ring, and that SIGCHLD rings too. A process
 * can have one doorbell open at a time, since it has one action for SIGCHLD. */
#ifndef ZS_FOLLOW_DOORBELL_H
#define ZS_FOLLOW_DOORBELL_H

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define ZS_DOORBELL_NAMES 32
#define ZS_DOORBELL_GROUPS 448 /* what fits in a cache line with the rest */

/* To ring: set the bit of the caller's group, add one to `rings`, then wake that if `sleeping` is
 * set. The groups spare the tracer a look at every thread. */
struct zs_doorbell_page {
    _Atomic uint32_t rings, sleeping;
    _Atomic uint64_t groups[ZS_DOORBELL_GROUPS / 64];
    /* Where the tracer and the latest caller were seen running, plus one. Each spins only for one
     * that is elsewhere, and yields to one that is not. */
    _Atomic uint32_t tracer_cpu, caller_cpu;
};

struct zs_doorbell {
    struct zs_doorbell_page *page;
    int fd; /* of the page, for others to map; -1 if it cannot be shared */
    atomic_bool child_changed;
    /* Whom the latest signals named. Signals merge, so others may have changed too. */
    _Atomic pid_t named[ZS_DOORBELL_NAMES];
    _Atomic unsigned named_count;
    struct sigaction former_action;
    sigset_t former_mask;
};

int zs_doorbell_open(struct zs_doorbell *doorbell, struct zs_error *error);
void zs_doorbell_close(struct zs_doorbell *doorbell);

/* Sleeps unless `rings` has moved on from `seen`. */
void zs_doorbell_sleep(struct zs_doorbell *doorbell, uint32_t seen, uint64_t timeout_ns);

/* Wakes whoever sleeps on a word of shared memory. */
void zs_futex_wake(_Atomic uint32_t *word);

#endif
