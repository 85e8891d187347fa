/* Timing one native run of a command, or of the calls of one function in it. The calling thread
 * reaps every child of its process. */
#ifndef ZS_MODEL_NATIVE_H
#define ZS_MODEL_NATIVE_H

#include <stdint.h>

#include "engine/native/call.h"
#include "process/child.h"

/* Seconds that stopping a thread at a call's two ends adds to that call. */
struct zs_stop_cost {
    double wall, cpu;
};

/* Measures it on an empty function, in a child. */
int zs_native_stop_cost(struct zs_stop_cost *cost, struct zs_error *error);

struct zs_native_options {
    char *const *command;
    const char *function; /* or NULL */
    struct zs_stop_cost stop_cost;
    const struct zs_child_streams *streams;    /* may be NULL */
    void (*started)(void *context, pid_t pid); /* may be NULL */
    void *context;
};

struct zs_native_run {
    int wait_status;
    double seconds;     /* by the wall clock, less the stops */
    double cpu_seconds; /* on all threads, in the kernel too, less the stops */
    /* Of that, in the kernel. The kernel only samples this at its ticks, so a short run says
     * little. */
    double kernel_seconds;
    uint64_t calls;
    uint64_t unfinished; /* calls that did not return, so that their end was seen late */
    struct zs_error gap; /* unless its status is ZS_OK: a process whose later calls were missed */
    bool too_short;      /* the calls are so short that the stops swamp them */
    struct zs_other_stacks other_stacks;
};

/* A call must last this many times as long as its stops. */
#define ZS_NATIVE_SHORTEST_CALL 4

int zs_native_time(const struct zs_native_options *options, struct zs_native_run *run,
                   struct zs_error *error);

#endif
