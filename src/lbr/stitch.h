/* Joins the proven stretches of a capture into one stream of instructions and gaps. Pure: it sees
 * only the evidence and the code. */
#ifndef ZS_LBR_STITCH_H
#define ZS_LBR_STITCH_H

#include "base/error.h"
#include "lbr/code.h"
#include "lbr/evidence.h"

struct zs_lbr_sink {
    void (*step)(void *context, const struct zs_insn *insn);
    /* Instructions may be missing here, for these reasons (enum zs_lbr_reason). */
    void (*gap)(void *context, unsigned reasons);
    /* The last step was an exit. True if it ended the outermost call, which is then closed. */
    bool (*leave)(void *context);
    void *context;
};

/* Fails only for want of memory. */
int zs_lbr_stitch(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                  const struct zs_lbr_sink *sink, struct zs_error *error);

#endif
