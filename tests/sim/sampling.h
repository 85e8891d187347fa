/* Samples for the simulated PMUs, taken from a real execution: the real kernel's timer interrupts
 * the target, and a PMU dresses each interrupt up as its own. A whole CPU is stood in for by the
 * caller's child, or else by the caller, so that no other process is ever sampled.
 *
 * Words for the machine:  drop=N  the first N records of each event are lost
 *                         wrong   data addresses and branch targets are off by 8 */
#ifndef ZS_TESTS_SIM_SAMPLING_H
#define ZS_TESTS_SIM_SAMPLING_H

#include "sim/sim.h"

/* What the interrupted instruction does. A conditional branch is taken if it goes backwards. */
struct sim_op {
    uint64_t address, next;
    uint64_t compare; /* the address of the one that this branch is fused with, or 0 */
    bool is_branch, taken, load, store;
    uint64_t target, data; /* 0 where there is none, or the code does not tell */
};

/* Room for what a PMU adds to a sample. */
struct sim_payload {
    uint8_t raw[4 + 9 * 8];
    struct perf_branch_entry branches[32];
};

/* Completes the sample. False if the hardware would discard it. */
typedef bool sim_dress(const struct sim_event *event, const struct sim_op *op,
                       struct sim_sample *sample, struct sim_payload *payload);

/* For a struct sim_pmu. Where the real kernel has no perf events, there are no samples. */
int sim_sampling_open(struct sim_event *event, sim_dress *dress);
void sim_sampling_start(struct sim_event *event);
void sim_sampling_stop(struct sim_event *event);
void sim_sampling_update(struct sim_event *event);
void sim_sampling_close(struct sim_event *event);

#endif
