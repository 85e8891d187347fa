#include "follow/switches.h"

unsigned zs_task_switch(struct zs_task *task, struct zs_switch *change, bool *left)
{
    (void)change;
    *left = false;
    return zs_session_is_scoped(task->session) ? 0 : ZS_SWITCH_VALUES;
}
