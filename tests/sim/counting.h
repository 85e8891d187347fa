/* The simulated core PMU, for events that count and do not sample.
 *
 * Time passes in ticks of a millisecond, with groups rotated at each. Every thread runs the same
 * steady workload, whose figures are below. A read() of a thread's first group runs it for
 * SIM_RUN_TICKS, which is as long as the self-test's loop. Words for sim_boot():
 *
 *     manual        only sim_counting_run() moves time
 *     ticks=N       a read() runs this many instead
 *     implausible   events count a thousandth of what they should
 *     taken=N       so many counters are held by something other than the watchdog
 *     rdpmc=0       user_time=0       the user page does not offer that
 *     smt           Skylake's sibling thread is busy for half of the time */
#ifndef ZS_TESTS_SIM_COUNTING_H
#define ZS_TESTS_SIM_COUNTING_H

#include "counter/check.h"
#include "sim/sim.h"

#define SIM_TICK_NS 1000000
#define SIM_RUN_TICKS 12
#define SIM_TICK_INSTRUCTIONS (ZS_KNOWN_LOOP_INSTRUCTIONS / SIM_RUN_TICKS)
#define SIM_TICK_CYCLES 80000

/* Percent of slots. On Intel, which has no SMT bucket, that share is part of the backend. */
#define SIM_RETIRING 25
#define SIM_FRONTEND 15
#define SIM_BAD_SPECULATION 10
#define SIM_BACKEND 45
#define SIM_SMT 5

void sim_counting_run(unsigned ticks);
/* Lets time pass as a thread sees it between two interrupts: the user pages are not rewritten. */
void sim_counting_run_unseen(unsigned ticks);
/* The next rdpmc is interrupted by a tick just before it executes. */
void sim_counting_interrupt_next_rdpmc(void);
/* How often the kernel was entered to read, and how often rdpmc ran. */
unsigned sim_counting_reads(void);
unsigned sim_counting_rdpmcs(void);

#endif
