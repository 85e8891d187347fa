#include "follow/session.h"

#include "host/sysfs.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

void zs_session_install(struct zs_session *session, struct zs_recorder recorder)
{
    const struct zs_record_options *options = session->options;
    session->engine = recorder.engine;
    session->fallback = recorder.fallback;
    session->writer = recorder.writer;
    session->stop_names[0] = options->stop_at;
    session->modules = (struct zs_modules){
        .writer = recorder.writer,
        .function = options->function,
        .entry = options->entry,
        .stop_names = options->stop_at ? session->stop_names : NULL,
        .stop_address = options->stop_address,
        .space_count = session->modules.space_count,
    };
}

int zs_session_explain_no_call(const struct zs_session *session, struct zs_error *error)
{
    int status = zs_modules_explain_no_call(&session->modules, error);
    int end = session->result.wait_status;
    if (session->modules.matched && session->result.ended && WIFSIGNALED(end))
        zs_error_advise(error, "signal %d killed the program first; trace all of it to see how",
                        WTERMSIG(end));
    else if (session->gap.status != ZS_OK)
        zs_error_advise(error, "%s", session->gap.message);
    return status;
}

void zs_session_truncate(struct zs_session *session, const char *reason, const char *format, ...)
{
    struct zs_writer *writer = session->writer ? session->writer : session->sequel.writer;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (writer)
        zs_writer_truncate(writer, reason, "%s", text);
    if (!session->writer && session->gap.status == ZS_OK)
        zs_error_set(&session->gap, ZS_ERR_UNAVAILABLE, "%s", text);
}

struct zs_task *zs_session_find(const struct zs_session *session, pid_t tid)
{
    const uint64_t *index = zs_map_find(&session->task_of_tid, (uint64_t)tid);
    return index ? session->tasks.items[*index] : NULL;
}

static void fail_for_memory(struct zs_session *session)
{
    struct zs_error error;
    (void)zs_fail_memory(&error);
    zs_session_fail(session, &error);
}

struct zs_task *zs_session_add(struct zs_session *session, pid_t tid, pid_t pid)
{
    struct zs_task *task = malloc(sizeof *task);
    uint64_t *index = task && zs_vec_reserve(&session->tasks, 1)
                          ? zs_map_insert(&session->task_of_tid, (uint64_t)tid)
                          : NULL;
    if (!index) {
        free(task);
        fail_for_memory(session);
        return NULL;
    }
    *task = (struct zs_task){.session = session,
                             .tid = tid,
                             .pid = pid,
                             .thread = ZS_NO_THREAD,
                             .serial = session->tasks_made++,
                             .releasing = session->ending};
    *index = session->tasks.count;
    session->tasks.items[session->tasks.count++] = task;
    return task;
}

static uint64_t unlist(struct zs_task *task)
{
    struct zs_map *map = &task->session->task_of_tid;
    uint64_t index = *zs_map_find(map, (uint64_t)task->tid);
    zs_map_remove(map, (uint64_t)task->tid);
    return index;
}

void zs_session_rename(struct zs_task *task, pid_t tid)
{
    uint64_t index = unlist(task);
    task->tid = tid;
    /* The map has just shrunk, so this needs no memory. */
    *zs_map_insert(&task->session->task_of_tid, (uint64_t)tid) = index;
}

static void delete_space(struct zs_space *space)
{
    zs_codemap_free(&space->code);
    zs_contexts_free(&space->suspensions.contexts);
    zs_memory_close(&space->memory);
    free(space);
}

static void leave_space(struct zs_task *task, struct zs_injector *injector)
{
    struct zs_space *space = task->space;
    if (!space)
        return;
    const struct zs_engine *engine = task->session->engine;
    engine->end_task(task, space->tasks == 1 ? injector : NULL);
    zs_breakpoints_set(&task->breakpoints, task->tid, NULL);
    if (injector)
        zs_inject_end(injector);
    task->space = NULL;
    if (--space->tasks == 0) {
        if (engine->end_space)
            engine->end_space(space);
        delete_space(space);
    }
}

void zs_session_remove(struct zs_task *task, struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    zs_task_describe(task, 0);
    leave_space(task, injector);
    zs_timing_change(task, ZS_TIMING_RUNNING);
    zs_timer_throttle_end(task);
    if (task->thread != ZS_NO_THREAD)
        zs_writer_end_thread(session->writer, task->thread);
    session->held_tasks -= task->held;
    uint64_t index = unlist(task);
    struct zs_task *last = session->tasks.items[--session->tasks.count];
    if (last != task) {
        session->tasks.items[index] = last;
        *zs_map_find(&session->task_of_tid, (uint64_t)last->tid) = index;
    }
    free(task);
}

static int create_space(struct zs_task *task, struct zs_space **created, struct zs_error *error)
{
    struct zs_space *space = calloc(1, sizeof *space);
    if (!space)
        return zs_fail_memory(error);
    space->session = task->session;
    int status = zs_memory_open(&space->memory, task->tid, error);
    if (status == ZS_OK)
        status = zs_codemap_init(&space->code, &task->session->modules, &space->memory, task->pid,
                                 error);
    if (status != ZS_OK) {
        delete_space(space);
        return status;
    }
    *created = space;
    return ZS_OK;
}

static void note_space(const struct zs_task *task)
{
    if (task->thread != ZS_NO_THREAD && task->space)
        zs_writer_enter_space(task->session->writer, task->thread, task->space->code.loads.space);
}

bool zs_task_enter_space(struct zs_task *task, struct zs_space *space)
{
    struct zs_error error;
    leave_space(task, NULL);
    if (!space && create_space(task, &space, &error) != ZS_OK) {
        if (task->session->has_run && zs_tracee_is_undumpable(task->tid))
            zs_task_abandon(task, "unreadable", ZS_CAUSE_UNDUMPABLE);
        else if (task->session->has_run)
            zs_task_abandon_for(task, "unreadable", "could not be followed", &error);
        else
            zs_session_fail(task->session, &error);
        return false;
    }
    task->space = space;
    space->tasks++;
    note_space(task);
    return true;
}

void zs_task_describe(struct zs_task *task, uint64_t stack_pointer)
{
    char name[64];
    if (task->thread == ZS_NO_THREAD)
        return;
    task->is_described = true;
    if (zs_sysfs_text(name, sizeof name, "/proc/%d/task/%d/comm", task->pid, task->tid) ||
        stack_pointer)
        zs_writer_name_thread(task->session->writer, task->thread, name, stack_pointer);
}

void zs_task_add_thread(struct zs_task *task)
{
    if (!task->session->writer)
        return;
    struct zs_trace_thread thread = {
        .pid = task->pid, .tid = task->tid, .heap_start = zs_tracee_heap_start(task->tid)};
    task->thread = zs_writer_add_thread(task->session->writer, &thread);
    zs_timing_change(task, ZS_TIMING_PAUSED);
    note_space(task);
}

void zs_task_mark(struct zs_task *task, enum zs_marker marker, uint8_t argument)
{
    struct zs_session *session = task->session;
    if (task->thread != ZS_NO_THREAD && session->budget > 0 && zs_task_is_in_scope(task))
        session->engine->mark(task, marker, argument);
}

static void release(struct zs_task *task)
{
    if (!task->releasing)
        zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
    task->releasing = true;
}

void zs_session_release(struct zs_session *session, pid_t pid)
{
    zs_vec_each (task, &session->tasks)
        if ((*task)->pid == pid)
            release(*task);
}

void zs_session_end(struct zs_session *session)
{
    session->ending = true;
    zs_vec_each (task, &session->tasks)
        release(*task);
}

void zs_session_fail(struct zs_session *session, const struct zs_error *error)
{
    if (session->status == ZS_OK) {
        session->status = error->status;
        session->error = *error;
    }
    zs_session_end(session);
}

void zs_session_spend_budget(struct zs_session *session)
{
    if (session->ending && session->budget == 0)
        return;
    session->budget = 0;
    zs_writer_truncate(session->writer, "limit",
                       "the limit of %" PRIu64 " instructions was reached, and the program ran on "
                       "untraced; raise --limit to see more",
                       session->options->limit);
    zs_session_end(session);
}

void zs_task_abandon(struct zs_task *task, const char *reason, const char *cause)
{
    zs_session_truncate(task->session, reason, "process %d ran on untraced, because it %s",
                        task->pid, cause);
    zs_session_release(task->session, task->pid);
}

void zs_task_abandon_for(struct zs_task *task, const char *reason, const char *what,
                         const struct zs_error *error)
{
    char cause[sizeof error->message + sizeof error->remedy + 64];
    snprintf(cause, sizeof cause, "%s (%s)%s%s", what, error->message, error->remedy[0] ? "; " : "",
             error->remedy);
    zs_task_abandon(task, reason, cause);
}
