/* Branch prediction: tagged tables over growing lengths of the path taken (after Seznec and
 * Michaud's TAGE), for directions and for indirect targets alike, and a stack of returns. */
#ifndef ZS_MODEL_PREDICTOR_H
#define ZS_MODEL_PREDICTOR_H

#include "model/cache.h"
#include "model/machine.h"

#define ZS_HISTORY_LENGTHS 6
#define ZS_HISTORY_RING 512
#define ZS_RETURN_STACK 32

struct zs_guess {
    uint32_t outcome; /* taken or not, or the low half of a target */
    uint16_t tag;
    uint8_t confidence, useful;
};

struct zs_guess_tables {
    struct zs_guess *entries; /* one table for each length */
    uint32_t size;
};

/* What is known of one branch without any history. */
struct zs_branch_bias {
    uint64_t address;
    struct zs_guess guess;
    bool varies;
};

struct zs_predictor {
    struct zs_guess_tables directions, targets;
    struct zs_branch_bias *biases;
    struct zs_cache known; /* the branch target buffer */

    /* A polynomial hash of the whole path after each taken branch. That of the last n branches is
     * the difference of two of these. */
    uint64_t paths[ZS_HISTORY_RING], powers[ZS_HISTORY_LENGTHS];
    uint32_t lengths[ZS_HISTORY_LENGTHS], position;

    bool remembers_targets;
    bool fell_through; /* a branch that varies has, since the last one taken */

    uint64_t returns[ZS_RETURN_STACK];
    uint32_t depth;
    uint64_t random;
};

struct zs_prediction {
    bool wrong;
    bool unknown; /* taken and not in the target buffer, so the decoder had to redirect fetching */
    bool varies;  /* it has gone more than one way */
};

/* `predictor` starts zeroed, and is freed even if this fails for lack of memory. */
bool zs_predictor_init(struct zs_predictor *predictor, const struct zs_machine *machine);
void zs_predictor_free(struct zs_predictor *predictor);

/* The branch at `address`, which ends at `end`, went to `next`. `flow` is an enum zs_flow. */
struct zs_prediction zs_predictor_step(struct zs_predictor *predictor, unsigned flow,
                                       uint64_t address, uint64_t end, uint64_t next);

#endif
