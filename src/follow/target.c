/* Getting hold of the target: a command, or a running process. */
#include "follow/loop.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "process/threads.h"

enum { FOLLOW_CHILDREN = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK };

static int take(struct zs_session *session, pid_t tid, pid_t pid, unsigned options,
                struct zs_error *error)
{
    ZS_TRY(zs_tracee_seize(tid, options, error));
    struct zs_space *space = session->tasks.count ? session->tasks.items[0]->space : NULL;
    struct zs_task *task = zs_session_add(session, tid, pid);
    if (task)
        zs_task_enter_space(task, space);
    if (task && task->space)
        task->space->has_run_unseen = !session->options->command;
    zs_tracee_request(tid, PTRACE_INTERRUPT, 0);
    return ZS_OK;
}

static int follow_command(struct zs_session *session, struct zs_child *child,
                          struct zs_error *error)
{
    session->root = child->pid;
    ZS_TRY(zs_doorbell_open(&session->doorbell, error));
    ZS_TRY(take(session, child->pid, child->pid, FOLLOW_CHILDREN | PTRACE_O_EXITKILL, error));
    if (session->status != ZS_OK)
        return ZS_OK;
    session->tasks.items[0]->awaits_exec = true;
    ZS_TRY(zs_child_go(child, error));
    zs_session_run(session);
    child->pid = 0;
    return zs_child_check_exec(child, error);
}

static int launch(struct zs_session *session, struct zs_error *error)
{
    struct zs_child child;
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    ZS_TRY(zs_child_start(&child, session->options->command, session->options->streams, error));
    zs_descriptors_allow_many(); /* a few for each process */
    int status = follow_command(session, &child, error);
    zs_doorbell_close(&session->doorbell);
    zs_child_close(&child);
    setrlimit(RLIMIT_NOFILE, &descriptors);
    return status;
}

/* Takes the threads that are not ours yet, and counts them in `taken`. */
static int take_threads(struct zs_session *session, size_t *taken, struct zs_error *error)
{
    struct zs_tids tids = {0};
    int status = zs_tids_list(session->root, &tids, error);
    *taken = 0;
    for (size_t i = 0; status == ZS_OK && i < tids.ids.count; i++) {
        pid_t tid = tids.ids.items[i];
        if (zs_session_find(session, tid))
            continue;
        status = take(session, tid, session->root, FOLLOW_CHILDREN, error);
        *taken += status == ZS_OK;
        /* It has ended, so it has no memory; or a thread that we hold has just made it. */
        if (status != ZS_OK &&
            (zs_tracee_status(tid, "VmSize") < 0 || zs_tracee_status(tid, "TracerPid") == gettid()))
            status = ZS_OK;
    }
    zs_vec_free(&tids.ids);
    return status;
}

static int take_process(struct zs_session *session, struct zs_error *error)
{
    pid_t wanted = session->options->pid;
    session->root = (pid_t)zs_tracee_status(wanted, "Tgid");
    if (session->root <= 0)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", wanted);
    if (session->options->one_thread)
        return take(session, wanted, session->root, 0, error);
    for (size_t taken = 1; taken > 0;)
        ZS_TRY(take_threads(session, &taken, error));
    if (session->tasks.count == 0)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "process %d has ended or is part of the kernel",
                       wanted);
    return ZS_OK;
}

static int attach(struct zs_session *session, struct zs_error *error)
{
    ZS_TRY(zs_doorbell_open(&session->doorbell, error));
    zs_descriptors_allow_many(); /* a few for each process */
    int status = take_process(session, error);
    if (status != ZS_OK)
        zs_session_end(session);
    zs_session_run(session);
    zs_doorbell_close(&session->doorbell);
    return status;
}

static bool has_spare_core(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

static void remove_tasks(struct zs_session *session)
{
    while (session->tasks.count > 0)
        zs_session_remove(session->tasks.items[0], NULL);
    session->engine->end_session(session);
    zs_map_free(&session->task_of_tid);
    zs_map_free(&session->early_stops);
    zs_vec_free(&session->tasks);
}

int zs_session_follow(struct zs_session *session, struct zs_error *error)
{
    const struct zs_record_options *options = session->options;
    session->has_spare_core = has_spare_core();
    zs_clock_start(&session->clock);
    session->budget = options->limit ? options->limit : UINT64_MAX;
    int status = options->command ? launch(session, error) : attach(session, error);
    remove_tasks(session);
    if (session->clock.stored_ns)
        zs_clock_store(&session->clock, session->writer);
    return status;
}

static int prepare_child(struct zs_session *session, pid_t child, struct zs_error *error)
{
    int wait_status = 0;
    ZS_TRY(take(session, child, child, PTRACE_O_EXITKILL, error));
    if (session->status != ZS_OK)
        return zs_fail_with(error, &session->error);
    if (TEMP_FAILURE_RETRY(waitpid(child, &wait_status, __WALL)) < 0)
        return zs_fail_errno(error, "cannot wait for a child");
    struct zs_task *task = session->tasks.items[0];
    struct zs_injector injector = {.tid = child, .memory = &task->space->memory};
    int status = session->engine->prepare(task, &injector, error);
    zs_inject_end(&injector);
    return status;
}

int zs_engine_try(const struct zs_engine *engine, struct zs_error *error)
{
    /* The child is never released, so this name is never run. */
    static char *const command[] = {"true", NULL};
    struct zs_record_options options = {.command = command};
    struct zs_session session = {.options = &options, .doorbell = {.fd = -1}, .engine = engine};
    struct zs_child child;
    ZS_TRY(zs_child_start(&child, command, NULL, error));
    int status = prepare_child(&session, child.pid, error);
    remove_tasks(&session);
    zs_child_close(&child);
    return status;
}
