/* The start of a program, in a trace with data addresses. */
#ifndef ZS_FOLLOW_PROGRAM_START_H
#define ZS_FOLLOW_PROGRAM_START_H

#include "follow/session.h"

/* If the task has just returned from an exec, aligns its stack and notes in the trace where all is.
 * Code that sizes its frames by the stack's alignment then does alike in every run. */
void zs_program_start_note(struct zs_task *task, struct user_regs_struct *registers);

#endif
