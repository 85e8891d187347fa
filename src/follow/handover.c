/* Passing every task from the native engine to one that records, when tracing is to begin late. */
#include "follow/session.h"

#include "base/util.h"

void zs_handover_begin(struct zs_task *task)
{
    task->session->is_handing_over = true;
    task->is_parked = true;
    zs_vec_each (other, &task->session->tasks)
        if ((*other)->state == ZS_TASK_RUNNING)
            zs_tracee_request((*other)->tid, PTRACE_INTERRUPT, 0);
}

/* A child that is being made may inherit something of the engine's. */
static bool needs_engine(const struct zs_task *task)
{
    return task->state == ZS_TASK_RUNNING || (zs_life_is_spawning(task) && !task->held);
}

static int compare_age(const void *a, const void *b)
{
    return ZS_COMPARE((*(struct zs_task *const *)a)->serial, (*(struct zs_task *const *)b)->serial);
}

/* The trace numbers its threads in this order. */
static void sort_by_age(struct zs_session *session)
{
    zs_vec_sort(&session->tasks, compare_age);
    for (size_t i = 0; i < session->tasks.count; i++)
        *zs_map_find(&session->task_of_tid, (uint64_t)session->tasks.items[i]->tid) = i;
}

static void end_engine(struct zs_session *session)
{
    zs_vec_each (task, &session->tasks)
        if ((*task)->space)
            session->engine->end_task(*task, NULL);
    zs_vec_each (task, &session->tasks) {
        struct zs_space *space = (*task)->space;
        if (!space)
            continue;
        session->engine->end_space(space);
        zs_codemap_forget(&space->code, 0, UINT64_MAX, true);
        space->has_run_unseen = true;
    }
    session->engine->end_session(session);
    zs_modules_free(&session->modules);
}

void zs_handover_try_to_end(struct zs_session *session)
{
    zs_vec_each (task, &session->tasks)
        if (needs_engine(*task))
            return;
    end_engine(session);
    sort_by_age(session);
    zs_session_install(session, session->sequel);
    session->sequel.engine = NULL;
    session->is_handing_over = session->begun = false;
    zs_vec_each (task, &session->tasks) {
        (*task)->has_stale_breakpoints = true;
        if ((*task)->is_parked)
            zs_task_bounce(*task, 0);
        (*task)->is_parked = false;
    }
}
