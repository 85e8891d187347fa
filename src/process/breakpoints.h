/* The debug registers of a stopped thread. */
#ifndef ZS_PROCESS_BREAKPOINTS_H
#define ZS_PROCESS_BREAKPOINTS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ZS_BREAKPOINT_COUNT 4

/* As the control register encodes them. The last two watch one byte. */
enum zs_trigger { ZS_ON_EXECUTE = 0, ZS_ON_WRITE = 1, ZS_ON_ACCESS = 3 };

struct zs_breakpoints {
    size_t count;
    struct zs_breakpoint {
        uint64_t address;
        enum zs_trigger trigger;
    } items[ZS_BREAKPOINT_COUNT];
};

/* False if there is no register left. */
bool zs_breakpoints_add(struct zs_breakpoints *breakpoints, uint64_t address,
                        enum zs_trigger trigger);
/* Gives the thread `wanted`, or none if that is NULL. `current` is what it has, and starts zeroed.
 * False, with errno set, if the machine has too few or the thread is not stopped. */
bool zs_breakpoints_set(struct zs_breakpoints *current, pid_t tid,
                        const struct zs_breakpoints *wanted);
/* Whether this one caused the latest trap. */
bool zs_breakpoints_were_hit(pid_t tid, unsigned number);

#endif
