#include "engine/recompile/limits.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "engine/recompile/cache.h"

#define USUAL_STACK_SIZE (UINT64_C(8) << 20)

static const char cramped[] = "came near its limit on address space (ulimit -v), against which the "
                              "code cache counts";

static struct zs_agent *agent_of(const struct zs_task *task)
{
    return &((struct zs_code_cache *)task->space->engine_state)->agent;
}

static uint64_t size_of_space(const struct zs_task *task)
{
    return (uint64_t)ZS_MAX(zs_tracee_status(task->tid, "VmSize"), 0) * 1024;
}

static uint64_t size_of_ours(const struct zs_task *task)
{
    uint64_t size = 0;
    zs_vec_each (range, &agent_of(task)->shared.ranges)
        size += range->end - range->start;
    return size;
}

static uint64_t stack_room(const struct zs_task *task)
{
    return ZS_MIN(zs_tracee_limit(task->pid, RLIMIT_STACK), USUAL_STACK_SIZE);
}

/* The most that the task's system call adds to its address space. */
static uint64_t growth_of(const struct zs_task *task)
{
    const struct user_regs_struct *call = &task->before;
    struct shmid_ds segment;
    uint64_t heap = 0;
    switch ((int)call->orig_rax) {
    case SYS_mmap:
        return call->rsi;
    case SYS_mremap:
        return call->rdx - ZS_MIN(call->rsi, call->rdx);
    case SYS_shmat:
        return shmctl((int)call->rdi, IPC_STAT, &segment) == 0 ? segment.shm_segsz : 0;
    case SYS_brk:
        heap = zs_tracee_heap_start(task->tid);
        (void)zs_memory_refresh(&task->space->memory, NULL);
        for (const struct zs_mapping *part;
             (part = zs_memory_mapping_at(&task->space->memory, heap));)
            heap = part->end;
        return call->rdi - ZS_MIN(heap, call->rdi);
    default:
        return 0;
    }
}

static const char *vet_growth(const struct zs_task *task)
{
    uint64_t growth = agent_of(task)->is_limited ? growth_of(task) : 0;
    if (growth == 0)
        return NULL;
    uint64_t limit = zs_tracee_limit(task->pid, RLIMIT_AS), size = size_of_space(task);
    if (growth > limit || size - size_of_ours(task) + growth > limit)
        return NULL; /* it fails natively too */
    zs_vec_each (other, &task->session->tasks)
        if (*other != task && (*other)->space == task->space &&
            (*other)->state == ZS_TASK_IN_SYSCALL)
            size += ZS_MIN(growth_of(*other), limit);
    return size + growth + stack_room(task) > limit ? cramped : NULL;
}

static const char *vet_locking(const struct zs_task *task)
{
    if (zs_tracee_limit(task->pid, RLIMIT_MEMLOCK) == RLIM_INFINITY ||
        zs_tracee_is_capable(task->tid, CAP_IPC_LOCK))
        return NULL;
    return "called mlockall under a limit on locked memory (ulimit -l), against which the code "
           "cache counts";
}

/* `subject`, which may be NULL, is about to get the limit that `task` has at `address`. */
static const char *vet_new_limit(const struct zs_task *task, const struct zs_task *subject,
                                 uint64_t address)
{
    uint64_t limit = RLIM_INFINITY;
    zs_memory_read(&task->space->memory, address, &limit, sizeof limit);
    if (limit == RLIM_INFINITY || !subject || !subject->space || !subject->space->engine_state)
        return NULL;
    zs_agent_set_limited(agent_of(subject));
    return subject->pid == task->pid && size_of_space(task) + stack_room(task) > limit ? cramped
                                                                                       : NULL;
}

const char *zs_limits_vet_syscall(struct zs_task *task)
{
    const struct user_regs_struct *call = &task->before;
    pid_t pid = (pid_t)call->rdi;
    switch ((int)call->orig_rax) {
    case SYS_mlockall:
        return vet_locking(task);
    case SYS_prlimit64:
        if ((int)call->rsi != RLIMIT_AS)
            return NULL;
        return vet_new_limit(task, pid ? zs_session_find(task->session, pid) : task, call->rdx);
    case SYS_setrlimit:
        return (int)call->rdi == RLIMIT_AS ? vet_new_limit(task, task, call->rsi) : NULL;
    default:
        return vet_growth(task);
    }
}

const char *zs_limits_vet_stack(struct zs_task *task)
{
    if (!agent_of(task)->is_limited)
        return NULL;
    uint64_t limit = zs_tracee_limit(task->pid, RLIMIT_AS);
    return size_of_space(task) + stack_room(task) > limit ? cramped : NULL;
}

/* The first stack, if nothing lies between `address` and its start. */
static const struct zs_mapping *stack_above(struct zs_memory *memory, uint64_t address)
{
    (void)zs_memory_refresh(memory, NULL);
    zs_vec_each (mapping, &memory->mappings)
        if (mapping->end > address)
            return mapping->start > address && strcmp(mapping->path, "[stack]") == 0 ? mapping
                                                                                     : NULL;
    return NULL;
}

const char *zs_limits_vet_fault(struct zs_task *task, const siginfo_t *signal)
{
    if (!agent_of(task)->is_limited || signal->si_signo != SIGSEGV ||
        signal->si_code != SEGV_MAPERR)
        return NULL;
    uint64_t page = zs_align_down((uint64_t)signal->si_addr, ZS_PAGE_SIZE);
    const struct zs_mapping *stack = stack_above(&task->space->memory, page);
    if (!stack || stack->end - page > zs_tracee_limit(task->pid, RLIMIT_STACK))
        return NULL;
    uint64_t native_size = size_of_space(task) - size_of_ours(task) + (stack->start - page);
    return native_size <= zs_tracee_limit(task->pid, RLIMIT_AS) ? cramped : NULL;
}
