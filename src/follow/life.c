/* Threads and processes that come, change their program, and go. */
#include "follow/session.h"

#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"

static bool is_spawn(const struct user_regs_struct *registers)
{
    int call = (int)registers->orig_rax;
    return call == SYS_clone || call == SYS_clone3 || call == SYS_fork || call == SYS_vfork;
}

bool zs_life_is_spawning(const struct zs_task *task)
{
    return task->state == ZS_TASK_IN_SYSCALL && !task->waits_on_child && is_spawn(&task->before);
}

static void inherit_space(struct zs_space *child, struct zs_space *parent)
{
    zs_codemap_inherit(&child->code, &parent->code);
    child->suspensions.calls = parent->suspensions.calls;
    child->session->modules.out_of_memory |=
        !zs_contexts_copy(&child->suspensions.contexts, &parent->suspensions.contexts);
    child->has_run_unseen = parent->has_run_unseen;
    if (child->session->engine->forked)
        child->session->engine->forked(child, parent);
}

/* A thread that runs freely is not stopped before its exec, so this shows too late. */
static void note_denied_privilege(const struct zs_task *task)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", task->pid);
    if (!task->session->writer && zs_tracing_denies_privilege(path))
        zs_session_truncate(task->session, "setuid",
                            "process %d ran a privileged program without its privileges; run "
                            "zenscope as root",
                            task->pid);
}

void zs_life_spawn(struct zs_task *parent, const struct user_regs_struct *registers)
{
    struct zs_session *session = parent->session;
    unsigned long id = 0;
    uint64_t flags = zs_syscall_clone_flags(parent, registers);
    parent->waits_on_child = flags & CLONE_VFORK;
    if (!zs_tracee_get_message(parent->tid, &id) || zs_tracee_is_exiting(parent->tid) ||
        zs_session_find(session, (pid_t)id))
        return;
    pid_t tid = (pid_t)id;
    struct zs_task *child = zs_session_add(session, tid, flags & CLONE_THREAD ? parent->pid : tid);
    if (!child)
        return;
    session->revisit = tid;
    child->releasing |= parent->releasing || !parent->space;
    if (!parent->space || !zs_task_enter_space(child, flags & CLONE_VM ? parent->space : NULL))
        return;
    if (child->space != parent->space)
        inherit_space(child->space, parent->space);
    if (child->releasing)
        return;
    if (!(flags & CLONE_THREAD))
        child->scope = parent->scope;
    if (session->begun)
        zs_task_add_thread(child);
}

/* The task is about to leave its space. */
static void note_lost_repeats(const struct zs_task *task)
{
    if (task->space && task->space->tasks == 1 && zs_repeats_have_losses(&task->space->repeats))
        zs_writer_truncate(task->session->writer, "partial",
                           "a signal cut a rep instruction short for good, so the data accesses "
                           "that it had made are missing; every instruction that retired is there");
}

void zs_life_exec(struct zs_task *task)
{
    note_lost_repeats(task);
    note_denied_privilege(task);
    if (task->scope.active)
        zs_task_mark(task, ZS_MARKER_LEAVE, 0);
    task->scope = (struct zs_scope){0};
    task->awaits_exec = false;
    zs_task_mark(task, ZS_MARKER_EXEC, 0);
    task->before.orig_rax = SYS_execve;
    zs_task_enter_space(task, NULL);
}

static bool is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGTRAP;
}

static struct zs_trace_crash
describe_signal(struct zs_task *task, struct user_regs_struct *registers, int signal, bool received)
{
    struct zs_region region;
    struct zs_trace_crash crash = {
        .thread = task->thread,
        .signal = signal,
        .code = received ? task->signal.si_code : 0,
        .has_fault_address = received && is_fault(signal) && task->signal.si_code > 0 &&
                             task->signal.si_code != SI_KERNEL,
        .has_registers = true,
        .rip = registers->rip,
        .rflags = registers->eflags,
        .module = zs_codemap_find(&task->space->code, registers->rip, &region) ? region.module
                                                                               : UINT32_MAX,
    };
    if (crash.has_fault_address)
        crash.fault_address = (uint64_t)task->signal.si_addr;
    for (unsigned i = 0; i < ZS_COUNT(crash.gprs); i++)
        crash.gprs[i] = *zs_register(registers, i);
    return crash;
}

void zs_life_enter_handler(struct zs_task *task)
{
    int signal = task->signal.si_signo;
    if (!is_fault(signal) || task->signal.si_code <= 0)
        return;
    task->fault = describe_signal(task, &task->before, signal, true);
    task->fault.is_handled = true;
}

static void note_fault(struct zs_task *task)
{
    if (task->fault.is_handled && task->fault.thread == task->thread &&
        task->thread != ZS_NO_THREAD)
        zs_writer_add_crash(task->session->writer, &task->fault);
}

static void note_crash(struct zs_task *task, struct user_regs_struct *registers, int signal,
                       bool received)
{
    struct zs_session *session = task->session;
    if (task->thread == ZS_NO_THREAD || !task->space)
        return;
    /* Children die of SIGPIPE and SIGTERM in the ordinary course of things. */
    bool is_own_doing = is_fault(signal) || signal == SIGABRT;
    if (task->pid != session->root && !is_own_doing)
        return;
    if (is_own_doing)
        note_fault(task);
    /* Each thread of a dying process passes through here, and SIGKILL is received by none. */
    if (!received && !(signal == SIGKILL && task->tid == task->pid))
        return;
    struct zs_trace_crash crash = describe_signal(task, registers, signal, received);
    zs_writer_add_crash(session->writer, &crash);
}

void zs_life_exit(struct zs_task *task, struct user_regs_struct *registers, bool delivering)
{
    struct zs_session *session = task->session;
    unsigned long message = 0;
    zs_tracee_get_message(task->tid, &message);
    int status = (int)message;
    /* A thread that runs freely is not seen to begin the call. */
    session->may_have_orphans |= !session->writer && is_spawn(registers);
    if (WIFSIGNALED(status))
        note_crash(task, registers, WTERMSIG(status),
                   delivering && task->signal.si_signo == WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        note_fault(task);
    /* Only its parent learns how a process ends; for any other, its last thread tells. */
    if (!session->options->command && task->pid == session->root) {
        size_t threads = 0;
        zs_vec_each (other, &session->tasks)
            threads += (*other)->pid == task->pid;
        session->result.ended = threads == 1 && !session->ending;
        session->result.wait_status = status;
    }
    note_lost_repeats(task);
    zs_task_detach(task, NULL);
}

void zs_life_gone(struct zs_session *session, struct zs_task *task, pid_t tid, int status)
{
    if (tid == session->root) {
        session->result.ended = true;
        session->result.wait_status = status;
    }
    if (!task)
        return;
    if (task->state == ZS_TASK_RUNNING)
        zs_session_truncate(session, "killed",
                            "thread %d was killed without a last stop, so its end is missing", tid);
    zs_session_remove(task, NULL);
}

/* A thread that calls exec takes over the id of its process. */
struct zs_task *zs_life_task_after_exec(struct zs_session *session, pid_t pid)
{
    unsigned long former = 0;
    struct zs_task *leader = zs_session_find(session, pid);
    struct zs_task *task =
        zs_tracee_get_message(pid, &former) ? zs_session_find(session, (pid_t)former) : NULL;
    if (!task || task == leader)
        return leader;
    if (leader)
        zs_session_remove(leader, NULL);
    zs_session_rename(task, pid);
    return task;
}

pid_t zs_life_adopt_orphan(struct zs_session *session)
{
    const struct zs_map_entry *orphan = zs_map_next(&session->early_stops, NULL);
    if (!orphan || !session->may_have_orphans)
        return 0;
    zs_vec_each (task, &session->tasks)
        if (zs_life_is_spawning(*task))
            return 0;
    pid_t tid = (pid_t)orphan->key, pid = (pid_t)zs_tracee_status(tid, "Tgid");
    struct zs_task *child = zs_session_add(session, tid, pid);
    if (!child)
        return 0;
    child->releasing |= pid != tid; /* a thread dies with its process */
    if (!child->releasing && zs_task_enter_space(child, NULL))
        zs_task_add_thread(child);
    return tid;
}
