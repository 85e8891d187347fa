/* An out-of-order core, in one pass: each instruction gets its times of dispatch, completion and
 * retirement from those before it, and each dispatch slot goes to one use and one instruction. */
#ifndef ZS_MODEL_PIPELINE_H
#define ZS_MODEL_PIPELINE_H

#include "model/contention.h"
#include "model/hierarchy.h"
#include "model/step.h"

struct zs_pipeline;

/* Copies `machine`. `contention` may be NULL, and is borrowed. NULL when out of memory. */
struct zs_pipeline *zs_pipeline_new(const struct zs_machine *machine,
                                    struct zs_contention *contention);
void zs_pipeline_delete(struct zs_pipeline *pipeline);

/* The step's `op` and `counts` must stay valid: later instructions may stall on it, and charge it.
 */
void zs_pipeline_run(struct zs_pipeline *pipeline, const struct zs_step *step);
/* Updates caches and predictors only. It counts nothing, and no time passes. */
void zs_pipeline_warm(struct zs_pipeline *pipeline, const struct zs_step *step);
/* Charges the slots that pass until all that was dispatched has retired. */
void zs_pipeline_drain(struct zs_pipeline *pipeline, double weight);

/* Its caches. They belong to the pipeline. */
struct zs_hierarchy *zs_pipeline_hierarchy(struct zs_pipeline *pipeline);

/* The cycle that dispatch has reached. */
double zs_pipeline_now(const struct zs_pipeline *pipeline);

/* Whether the model has no timing for the op on this machine, and takes it for a simple one. */
bool zs_pipeline_lacks(const struct zs_machine *machine, const struct zs_op *op);

#endif
