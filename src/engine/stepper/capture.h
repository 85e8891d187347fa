/* Reads, from a stopped thread, the register values that an access plan asks for. */
#ifndef ZS_ENGINE_STEPPER_CAPTURE_H
#define ZS_ENGINE_STEPPER_CAPTURE_H

#include "code/access.h"
#include "process/control.h"

/* Fills those of `values` that the plan takes before its one instruction, or else after it. */
bool zs_capture_values(pid_t tid, struct user_regs_struct *registers,
                       const struct zs_access_plan *plan, bool after, uint64_t *values);

#endif
