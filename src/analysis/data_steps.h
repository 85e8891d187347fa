/* Decodes a trace with data addresses into one list of steps, in the order of
 * analysis/interleaving.h. It does so in batches, on another core where there is one. */
#ifndef ZS_ANALYSIS_DATA_STEPS_H
#define ZS_ANALYSIS_DATA_STEPS_H

#include "analysis/interleaving.h"

enum zs_data_step_kind {
    /* By an instruction of the thread whose turn it is. */
    ZS_STEP_READ,
    ZS_STEP_WRITE,
    ZS_STEP_CALL,      /* `address` is the slot of the return address; its write follows */
    ZS_STEP_FS_BASE,   /* is `address` */
    ZS_STEP_ALLOCATOR, /* `detail` is an enum zs_probe, `address` rsp, `value` the first argument */
    ZS_STEP_ARGUMENTS, /* follows that in its batch, with the second and the third */
    ZS_STEP_RETURN,    /* of `value`, through the slot at `address`; perhaps from an allocator */
    ZS_STEP_STORE,     /* of `value` at `address`; perhaps an allocator's result */
    ZS_STEP_EFFECT,    /* of a system call: `detail` is an enum zs_effect_kind */

    ZS_STEP_TURN, /* who goes on, where and when */
    ZS_STEP_GAP,  /* that thread ran something that the trace does not have */

    /* Of the stack of `frame.thread`, whose turn it need not be. `detail` is an enum zs_call_kind.
     */
    ZS_STEP_ENTER,
    ZS_STEP_LEAVE,
    ZS_STEP_END,
};

struct zs_data_step {
    union {
        struct {
            uint64_t address;
            union {
                uint64_t size, value;
            };
            uint64_t position;
        };
        struct {
            uint64_t earliest, latest;
            uint32_t thread, space;
        } turn;
        struct {
            uint32_t thread, function, site, context;
        } frame;
    };
    uint32_t id;
    uint8_t kind; /* enum zs_data_step_kind */
    uint8_t detail;
    bool is_stack; /* of an effect that maps */
};

/* The line of an access that none has touched for a while. */
struct zs_cold_line {
    uint64_t address;
    uint32_t space;
};

/* A batch was last in the other core's cache, so both sides prefetch this far ahead. */
#define ZS_STEPS_AHEAD 64

struct zs_data_batch {
    ZS_VEC(struct zs_data_step) steps;
    ZS_VEC(struct zs_cold_line) cold_lines; /* of those steps, for prefetching */
    /* Up to its end: all, and those since a second thread began. */
    uint64_t instructions, shared_instructions;
};

struct zs_data_steps;

/* Ends after `budget` of `shared_instructions`, unless that is 0. */
int zs_data_steps_open(const struct zs_recording *recording, struct zs_notes *notes,
                       uint64_t budget, struct zs_data_steps **result, struct zs_error *error);
/* Returns 1 with a batch that is good until the next call, 0 at the end, or a negative status. */
int zs_data_steps_next(struct zs_data_steps *steps, const struct zs_data_batch **batch,
                       struct zs_error *error);
void zs_data_steps_close(struct zs_data_steps *steps);

#endif
