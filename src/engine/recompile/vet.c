#include "engine/recompile/vet.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "engine/recompile/cache.h"
#include "engine/recompile/limits.h"

enum { SYSCALL_USER_DISPATCH = 59, ADDRESS_BITS = 47 };

void zs_vet_code(const struct zs_task *task, uint64_t start, uint64_t end)
{
    const struct zs_code_cache *cache = task->space->engine_state;
    if (zs_fetcher_missed_a_change(&cache->fetcher, start, end))
        zs_writer_truncate(task->session->writer, "stale",
                           "read-only code of process %d was changed through its file or /proc, so "
                           "the old bytes may have run; --backend ptrace follows such changes",
                           task->pid);
}

/* Vets a range that is about to be remapped. */
static bool touches_ours(const struct zs_task *task, uint64_t start, uint64_t size)
{
    const struct zs_code_cache *cache = task->space->engine_state;
    if (start % ZS_PAGE_SIZE != 0 || size == 0 || size >> ADDRESS_BITS)
        return false; /* the kernel refuses it */
    zs_vet_code(task, start, start + size);
    return zs_shared_overlaps(&cache->agent.shared, start, start + size);
}

/* As after vfork. */
static bool leaves_space_to_another(const struct zs_task *task)
{
    zs_vec_each (other, &task->session->tasks)
        if ((*other)->space == task->space && (*other)->pid != task->pid && !(*other)->releasing)
            return true;
    return false;
}

const char *zs_vet_syscall(struct zs_task *task)
{
    static const char filters[] = "filters its own system calls, which --backend ptrace can follow";
    static const char remaps[] = "remapped memory that the code cache was using";
    const struct user_regs_struct *call = &task->before;
    if (!task->space->engine_state)
        return NULL;
    const char *limit = zs_limits_vet_syscall(task);
    if (limit)
        return limit;
    switch ((int)call->orig_rax) {
    case SYS_execve:
    case SYS_execveat:
        if (!leaves_space_to_another(task))
            zs_vet_code(task, 0, UINT64_MAX);
        return NULL;
    case SYS_arch_prctl:
        return (int)call->rdi == ARCH_SET_GS && call->rsi != 0 ? ZS_CAUSE_GS : NULL;
    case SYS_seccomp:
        /* Programs ask with no filter to find out whether the kernel has them. */
        return call->rdi == SECCOMP_SET_MODE_STRICT ? (call->rsi == 0 ? filters : NULL)
               : call->rdi == SECCOMP_SET_MODE_FILTER && call->rdx != 0 ? filters
                                                                        : NULL;
    case SYS_prctl:
        return (int)call->rdi == PR_SET_SECCOMP || (int)call->rdi == SYSCALL_USER_DISPATCH ? filters
                                                                                           : NULL;
    case SYS_mremap:
        if ((call->r10 & MREMAP_FIXED) && touches_ours(task, call->r8, call->rdx))
            return remaps;
        return touches_ours(task, call->rdi, call->rsi) ? remaps : NULL;
    case SYS_mmap:
        return (call->r10 & (MAP_FIXED | MAP_FIXED_NOREPLACE)) &&
                       touches_ours(task, call->rdi, call->rsi)
                   ? remaps
                   : NULL;
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        return touches_ours(task, call->rdi, call->rsi) ? remaps : NULL;
    default:
        return NULL;
    }
}
