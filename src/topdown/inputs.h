/* The events that top-down formulas read, under every name that perf gives them. */
#ifndef ZS_TOPDOWN_INPUTS_H
#define ZS_TOPDOWN_INPUTS_H

#include "host/cpu.h"

enum zs_slot_event {
    ZS_IN_CYCLES,
    ZS_IN_INSTRUCTIONS,
    /* Zen 4 and later. */
    ZS_IN_RETIRED_OPS,
    ZS_IN_MISPREDICTS,
    ZS_IN_FRONTEND_SLOTS,
    ZS_IN_EMPTY_CYCLES, /* the frontend event, in cycles when it held for every slot */
    ZS_IN_BACKEND_SLOTS,
    ZS_IN_SMT_SLOTS,
    ZS_IN_DISPATCHED_OPS,
    ZS_IN_RESYNCS,
    ZS_IN_NOT_COMPLETE,
    ZS_IN_LOAD_NOT_COMPLETE,
    ZS_IN_MICROCODE_OPS,
    /* Skylake. */
    ZS_IN_CORE_CYCLES,
    ZS_IN_ONE_THREAD_ACTIVE,
    ZS_IN_REFERENCE_CLOCK,
    ZS_IN_NOT_DELIVERED,
    ZS_IN_ISSUED,
    ZS_IN_RETIRE_SLOTS,
    ZS_IN_RECOVERY,
    ZS_IN_CORE_RECOVERY,
    /* Skylake, as the kernel presents it: already in slots. */
    ZS_IN_SLOTS,
    ZS_IN_SLOTS_ISSUED,
    ZS_IN_SLOTS_RETIRED,
    ZS_IN_FETCH_BUBBLES,
    ZS_IN_RECOVERY_BUBBLES,
    /* Ice Lake and later, with ZS_IN_SLOTS. */
    ZS_IN_METRIC_RETIRING,
    ZS_IN_METRIC_BAD_SPECULATION,
    ZS_IN_METRIC_FRONTEND,
    ZS_IN_METRIC_BACKEND,
    ZS_IN_METRIC_HEAVY,
    ZS_IN_METRIC_MISPREDICTS,
    ZS_IN_METRIC_FETCH_LATENCY,
    ZS_IN_METRIC_MEMORY,
    ZS_IN_DROPPED,
    ZS_IN_CLEARS,
    /* Stall cycles, which overlap. */
    ZS_IN_STALL_FRONTEND,
    ZS_IN_STALL_BACKEND,
    ZS_IN_STALL_FETCH,
    ZS_IN_STALL_INTEGER_REGISTERS,
    ZS_IN_STALL_LOAD_QUEUE,
    ZS_IN_STALL_STORE_QUEUE,
    ZS_IN_STALL_FP_REGISTERS,
    ZS_IN_STALL_FP_SCHEDULER,
    ZS_IN_STALL_RETIRE_QUEUE,
    ZS_IN_COUNT,
};

enum zs_modes { ZS_MODES_USER = 1, ZS_MODES_KERNEL = 2, ZS_MODES_BOTH = 3 };

struct zs_slot_event_name {
    enum zs_slot_event input;
    enum zs_modes scope;
    uint8_t cmask;     /* of ZS_IN_EMPTY_CYCLES */
    uint8_t width;     /* slots per cycle, if only CPUs of one width have this name; else 0 */
    bool on_atom_core; /* a hybrid CPU's efficiency core, whose slots are of another kind */
};

/* Recognises "ex_ret_ops:u", "r1000001a0" or "cpu/event=0xc1/" without asking this machine. */
bool zs_slot_event_recognise(const char *text, struct zs_slot_event_name *name);
const char *zs_slot_event_perf_name(enum zs_slot_event input);

/* What to count on a CPU, in perf's syntax, in groups that fit beside the NMI watchdog and keep
 * each ratio together. NULL if there is no formula for it. */
const char *zs_slot_event_plan(enum zs_generation generation, bool smt);

#endif
