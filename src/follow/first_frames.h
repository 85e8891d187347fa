/* The stack of a thread that is inside a system call when tracing begins. The trace will never see
 * its calls being made, and perhaps none of its instructions. */
#ifndef ZS_FOLLOW_FIRST_FRAMES_H
#define ZS_FOLLOW_FIRST_FRAMES_H

#include "follow/session.h"

/* Call at the task's first stop in the recording. */
void zs_first_frames_note(struct zs_task *task, const struct user_regs_struct *registers);

#endif
