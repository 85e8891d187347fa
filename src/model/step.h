/* What passes between the parts of the model: an instruction as it ran, and what became of it. */
#ifndef ZS_MODEL_STEP_H
#define ZS_MODEL_STEP_H

#include "code/access.h"
#include "model/op.h"

/* Each slot goes to one of these. */
enum zs_slot_use {
    ZS_USE_FASTPATH,
    ZS_USE_MICROCODE,
    ZS_USE_FETCH_LATENCY,
    ZS_USE_FETCH_BANDWIDTH,
    ZS_USE_MISPREDICT,
    ZS_USE_CORE,
    ZS_USE_MEMORY,
    ZS_USES
};

enum zs_model_event {
    ZS_MODEL_RAN,
    ZS_MODEL_READ,
    ZS_MODEL_WRITE,
    ZS_MODEL_BYTES,   /* read, plus written */
    ZS_MODEL_L1_MISS, /* these three follow enum zs_level */
    ZS_MODEL_L2_MISS,
    ZS_MODEL_L3_MISS,
    ZS_MODEL_L1_WRITE_BACK, /* and so do these: a line that will leave that level changed */
    ZS_MODEL_L2_WRITE_BACK,
    ZS_MODEL_L3_WRITE_BACK,
    ZS_MODEL_HANDOFF, /* a line came from another core */
    ZS_MODEL_PREFETCHED,
    ZS_MODEL_TLB_MISS,
    ZS_MODEL_PAGE_WALK,
    ZS_MODEL_TAKEN,
    ZS_MODEL_MISPREDICT,
    ZS_MODEL_EVENTS
};

/* Estimates for the whole run: what each window saw, times the share of the run that it stands for.
 */
struct zs_model_counts {
    double slots[ZS_USES], events[ZS_MODEL_EVENTS];
};

struct zs_step {
    const struct zs_op *op;
    uint64_t address, next;
    uint8_t length, flow;
    const struct zs_access *accesses;
    size_t access_count;
    struct zs_model_counts *counts; /* of this instruction */
    double weight;
};

static inline void zs_step_count(const struct zs_step *step, enum zs_model_event event)
{
    step->counts->events[event] += step->weight;
}

#endif
