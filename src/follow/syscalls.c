/* System calls that a task makes in place: what they mean for tracing, before and after. */
#include "follow/session.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "follow/scatter.h"
#include "follow/switches.h"

enum { MAX_ERRNO = 4095, SYSCALL_EPOLL_PWAIT2 = 441 };

uint64_t zs_syscall_clone_flags(const struct zs_task *task,
                                const struct user_regs_struct *registers)
{
    uint64_t flags = 0;
    switch ((int)registers->orig_rax) {
    case SYS_clone:
        return registers->rdi;
    case SYS_clone3:
        if (task->space)
            zs_memory_read(&task->space->memory, registers->rdi, &flags, sizeof flags);
        return flags;
    case SYS_vfork:
        return CLONE_VM | CLONE_VFORK;
    default:
        return 0;
    }
}

bool zs_syscall_failed_by_stop(const struct user_regs_struct *registers)
{
    static const int calls[] = {SYS_epoll_wait,   SYS_epoll_pwait,    SYSCALL_EPOLL_PWAIT2,
                                SYS_semop,        SYS_semtimedop,     SYS_rt_sigtimedwait,
                                SYS_io_getevents, SYS_io_uring_enter, SYS_accept,
                                SYS_accept4,      SYS_connect,        SYS_read,
                                SYS_readv,        SYS_recvfrom,       SYS_recvmsg,
                                SYS_recvmmsg,     SYS_write,          SYS_writev,
                                SYS_sendto,       SYS_sendmsg,        SYS_sendmmsg};
    for (size_t i = 0; (long)registers->rax == -EINTR && i < ZS_COUNT(calls); i++)
        if ((int)registers->orig_rax == calls[i])
            return true;
    return false;
}

static bool exec_gains_privilege(const struct zs_task *task, int directory, uint64_t name_address)
{
    char name[PATH_MAX], path[PATH_MAX + 64];
    if (!zs_memory_read_string(&task->space->memory, name_address, name, sizeof name))
        return false;
    if (name[0] == '/')
        snprintf(path, sizeof path, "/proc/%d/root%s", task->tid, name);
    else if (directory == AT_FDCWD)
        snprintf(path, sizeof path, "/proc/%d/cwd/%s", task->tid, name);
    else
        snprintf(path, sizeof path, "/proc/%d/fd/%d%s%s", task->tid, directory, name[0] ? "/" : "",
                 name);
    return zs_tracing_denies_privilege(path);
}

/* Lets go of whichever process the call cannot be made with. Returns true if there is one. */
static bool clear_the_way(struct zs_task *task)
{
    const struct user_regs_struct *call = &task->before;
    switch ((int)call->orig_rax) {
    case SYS_ptrace:
        if (call->rdi == PTRACE_ATTACH || call->rdi == PTRACE_SEIZE) {
            struct zs_task *wanted = zs_session_find(task->session, (pid_t)call->rsi);
            if (wanted)
                zs_task_abandon(wanted, "ptrace", "was attached to by another tracer");
            return wanted != NULL;
        }
        if (call->rdi == PTRACE_TRACEME) {
            zs_task_abandon(task, "ptrace", "asked its parent to trace it, as under a debugger");
            return true;
        }
        break;
    case SYS_clone:
    case SYS_clone3:
        if (zs_syscall_clone_flags(task, call) & CLONE_UNTRACED) {
            zs_task_abandon(task, "ptrace", "started a tracer of its own, as LeakSanitizer does");
            return true;
        }
        break;
    case SYS_execve:
    case SYS_execveat:
        if ((int)call->orig_rax == SYS_execve
                ? exec_gains_privilege(task, AT_FDCWD, call->rdi)
                : exec_gains_privilege(task, (int)call->rdi, call->rsi)) {
            zs_task_abandon(task, "setuid", "executed a privileged program; trace it as root");
            return true;
        }
        break;
    default:
        break;
    }
    const struct zs_engine *engine = task->session->engine;
    const char *cause = engine->object_to_syscall ? engine->object_to_syscall(task) : NULL;
    if (cause)
        zs_task_abandon(task, "unsupported", cause);
    return cause != NULL;
}

void zs_task_hold(struct zs_task *task)
{
    task->held = true;
    task->session->held_tasks++;
}

void zs_syscall_enter(struct zs_task *task, const struct user_regs_struct *registers)
{
    zs_timer_throttle_end(task);
    task->before = *registers;
    task->state = ZS_TASK_IN_SYSCALL;
    zs_timing_enter_syscall(task);
    if ((task->space && clear_the_way(task)) || task->releasing)
        zs_task_hold(task);
    else
        zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
}

static void resume_held(struct zs_task *task)
{
    task->held = false;
    task->session->held_tasks--;
    if (task->state == ZS_TASK_IN_SYSCALL)
        zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
    else
        zs_task_bounce(task, 0);
}

/* Whether a task is still to be released, and will get there without our help. */
static bool is_release_under_way(const struct zs_session *session)
{
    zs_vec_each (task, &session->tasks)
        if ((*task)->releasing && !(*task)->held && !(*task)->waits_on_child)
            return true;
    return false;
}

void zs_syscall_resume_held(struct zs_session *session)
{
    if (session->held_tasks == 0 || is_release_under_way(session))
        return;
    zs_vec_each (at, &session->tasks) {
        struct zs_task *task = *at;
        if (!task->held || !task->releasing || task->state != ZS_TASK_IN_SYSCALL)
            continue;
        /* Skip the call and back up to it, so that it is made after the release. */
        struct user_regs_struct registers = task->before;
        registers.rip -= ZS_SYSCALL_LENGTH;
        registers.rax = registers.orig_rax;
        registers.orig_rax = task->before.orig_rax = ZS_NO_SYSCALL;
        zs_tracee_set_registers(task->tid, &registers);
        resume_held(task);
        return;
    }
    zs_vec_each (task, &session->tasks)
        if ((*task)->held)
            resume_held(*task);
}

static void remap(struct zs_space *space, uint64_t start, uint64_t size, bool executable,
                  bool unmapped)
{
    uint64_t end = zs_align_up(start + size, ZS_PAGE_SIZE);
    if (space->session->engine->remapped)
        space->session->engine->remapped(space, start, end,
                                         executable ? ZS_REMAP_EXECUTABLE
                                         : unmapped ? ZS_REMAP_GONE
                                                    : ZS_REMAP_OTHER);
    zs_codemap_forget(&space->code, start, end, unmapped);
}

static uint64_t size_of_mapping_at(struct zs_space *space, uint64_t address)
{
    zs_vec_each (region, &space->code.regions)
        if (region->range.start == address)
            return region->range.end - address;
    const struct zs_mapping *mapping = zs_memory_refresh(&space->memory, NULL) == ZS_OK
                                           ? zs_memory_mapping_at(&space->memory, address)
                                           : NULL;
    return mapping ? mapping->end - address : 0;
}

static bool is_executable(struct zs_space *space, uint64_t address)
{
    struct zs_region region;
    return zs_codemap_find(&space->code, address, &region);
}

void zs_syscall_exit(struct zs_task *task, const struct user_regs_struct *registers)
{
    const struct user_regs_struct *call = &task->before;
    struct zs_space *space = task->space;
    uint64_t result = registers->rax;
    bool succeeded = result < (uint64_t)-MAX_ERRNO;
    task->waits_on_child = false;
    zs_timing_exit_syscall(task, result);
    if (!space)
        return;
    zs_scatter_record(task, result);
    switch ((int)call->orig_rax) {
    case SYS_rt_sigreturn:
        zs_task_mark(task, ZS_MARKER_SIGRETURN, 0);
        zs_task_leave_handler(task, call->rsp, registers->rsp);
        task->resumed_pc = registers->rip;
        task->resumed_sp = registers->rsp;
        break;
    case SYS_mmap:
        if (succeeded)
            remap(space, result, call->rsi, call->rdx & PROT_EXEC, true);
        break;
    case SYS_mprotect: /* which may fail half way */
    case SYS_pkey_mprotect:
        remap(space, call->rdi, call->rsi, call->rdx & PROT_EXEC, false);
        break;
    case SYS_munmap:
    case SYS_madvise:
    case SYS_remap_file_pages:
        if (succeeded)
            remap(space, call->rdi, call->rsi, false, (int)call->orig_rax == SYS_munmap);
        break;
    case SYS_mremap:
        if (succeeded) {
            remap(space, call->rdi, call->rsi, false, true);
            remap(space, result, call->rdx, false, true);
            remap(space, result, call->rdx, is_executable(space, result), true);
        }
        break;
    case SYS_shmat:
        if (succeeded)
            remap(space, result, size_of_mapping_at(space, result), call->rdx & SHM_EXEC, true);
        break;
    case SYS_shmdt:
        if (succeeded)
            remap(space, call->rdi, size_of_mapping_at(space, call->rdi), false, true);
        break;
    default:
        break;
    }
}
