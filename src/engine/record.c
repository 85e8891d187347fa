#include "engine/record.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "engine/recompile/engine.h"
#include "engine/stepper/stepper.h"
#include "follow/loop.h"
#include "process/child.h"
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
    zs_tracee_request(tid, PTRACE_INTERRUPT, 0);
    return ZS_OK;
}

/* Each traced process takes a few descriptors. The program keeps the limit that we were given. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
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
    allow_more_descriptors();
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
    allow_more_descriptors();
    int status = take_process(session, error);
    if (status != ZS_OK)
        zs_session_end(session);
    zs_session_run(session);
    zs_doorbell_close(&session->doorbell);
    return status;
}

static int explain_no_call(const struct zs_session *session, struct zs_error *error)
{
    int status = zs_modules_explain_no_call(&session->modules, error),
        end = session->result.wait_status;
    if (session->modules.matched && session->result.ended && WIFSIGNALED(end))
        zs_error_advise(error,
                        "signal %d killed the program first; trace without --function to see how",
                        WTERMSIG(end));
    return status;
}

static int conclude(struct zs_session *session, struct zs_error *error)
{
    const struct zs_record_options *options = session->options;
    if (session->status != ZS_OK && session->begun)
        return zs_fail_with(error, &session->error);
    if (session->status != ZS_OK) {
        struct zs_error *cause = &session->error;
        if (options->command)
            zs_error_set(error, cause->status, "cannot trace '%s': %s", options->command[0],
                         cause->message);
        else
            zs_error_set(error, cause->status, "cannot trace process %d: %s", options->pid,
                         cause->message);
        zs_error_advise(error, "%s", cause->remedy);
        return cause->status;
    }
    if (!session->begun) {
        zs_writer_begin(session->writer, session->engine->name);
        if (!zs_writer_totals(session->writer).truncation)
            zs_writer_truncate(
                session->writer, session->result.ended ? "killed" : "stopped",
                session->result.ended
                    ? "the program ended before tracing began"
                    : "the process was stopped, so nothing ran; continue it with SIGCONT");
    }
    if (session->result.ended)
        zs_writer_set_exit(session->writer, session->result.wait_status);
    /* If tracing ended early, the function may have been called after that. */
    bool truncated = zs_writer_totals(session->writer).truncation;
    if (options->function && session->calls == 0 && !(truncated && session->modules.matched))
        return explain_no_call(session, error);
    return ZS_OK;
}

static bool has_spare_core(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

int zs_record(const struct zs_record_options *options, struct zs_writer *writer,
              struct zs_record_result *result, struct zs_error *error)
{
    struct zs_session session = {
        .options = options,
        .writer = writer,
        .modules = {.writer = writer, .function = options->function, .entry = options->entry},
        .engine = options->backend == ZS_RECORD_PTRACE ? &zs_stepper_engine : &zs_recompile_engine,
        .fallback = options->backend == ZS_RECORD_AUTO ? &zs_stepper_engine : NULL,
        .has_spare_core = has_spare_core(),
        .budget = options->limit ? options->limit : UINT64_MAX,
    };
    int status = options->command ? launch(&session, error) : attach(&session, error);
    while (session.tasks.count > 0)
        zs_session_remove(session.tasks.items[0], NULL);
    session.engine->end_session(&session);
    if (status == ZS_OK)
        status = conclude(&session, error);
    *result = session.result;
    zs_modules_free(&session.modules);
    zs_map_free(&session.task_of_tid);
    zs_map_free(&session.early_stops);
    zs_vec_free(&session.tasks);
    return status;
}

static int try_engine(struct zs_session *session, pid_t child, struct zs_error *error)
{
    int wait_status = 0;
    ZS_TRY(take(session, child, child, PTRACE_O_EXITKILL, error));
    if (session->status != ZS_OK)
        return zs_fail_with(error, &session->error);
    if (TEMP_FAILURE_RETRY(waitpid(child, &wait_status, __WALL)) < 0)
        return zs_fail_errno(error, "cannot wait for a child");
    if (session->engine == &zs_stepper_engine)
        return ZS_OK; /* it needs nothing more */
    struct zs_task *task = session->tasks.items[0];
    struct zs_injector injector = {.tid = child, .memory = &task->space->memory};
    return session->engine->prepare(task, &injector, error);
}

bool zs_record_available(enum zs_record_backend backend, struct zs_error *why)
{
    /* The child is never released, so this name is never run. */
    static char *const command[] = {"true", NULL};
    struct zs_record_options options = {.backend = backend, .command = command};
    struct zs_session session = {.options = &options,
                                 .doorbell = {.fd = -1},
                                 .engine = backend == ZS_RECORD_RECOMPILE ? &zs_recompile_engine
                                                                          : &zs_stepper_engine};
    struct zs_child child;
    if (zs_child_start(&child, command, NULL, why) != ZS_OK)
        return false;
    int status = try_engine(&session, child.pid, why);
    while (session.tasks.count > 0)
        zs_session_remove(session.tasks.items[0], NULL);
    session.engine->end_session(&session);
    zs_child_close(&child);
    zs_map_free(&session.task_of_tid);
    zs_vec_free(&session.tasks);
    return status == ZS_OK;
}
