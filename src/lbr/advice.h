/* Says why a capture is truncated, with those levers that are left to try. */
#ifndef ZS_LBR_ADVICE_H
#define ZS_LBR_ADVICE_H

#include "lbr/evidence.h"
#include "trace/writer.h"

/* `reasons` is a set of enum zs_lbr_reason. `period` is 0 if the capture took no samples. */
void zs_lbr_explain(struct zs_writer *writer, unsigned reasons,
                    const struct zs_lbr_evidence *evidence, uint64_t period);

#endif
