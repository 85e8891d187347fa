#include "analysis/syscall_effects.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/utsname.h>

#include "base/util.h"

enum { MAX_ERRNO = 4095 };

/* How many elements the kernel wrote. */
enum extent { ONE, RESULT, SECOND_ARGUMENT, ONE_IF_RESULT };

struct output {
    uint16_t size;   /* of an element; 0 if the call has no output that we know */
    uint8_t pointer; /* which argument, from 0 */
    uint8_t extent;  /* enum extent */
};

/* A call that scatters, as readv does, has ZS_EVENT_KERNEL_WRITE instead. */
static const struct output outputs[] = {
    [SYS_read] = {1, 1, RESULT},
    [SYS_pread64] = {1, 1, RESULT},
    [SYS_recvfrom] = {1, 1, RESULT},
    [SYS_getrandom] = {1, 0, RESULT},
    [SYS_getdents] = {1, 1, RESULT},
    [SYS_getdents64] = {1, 1, RESULT},
    [SYS_readlink] = {1, 1, RESULT},
    [SYS_readlinkat] = {1, 2, RESULT},
    [SYS_getcwd] = {1, 0, RESULT},
    [SYS_getxattr] = {1, 2, RESULT},
    [SYS_lgetxattr] = {1, 2, RESULT},
    [SYS_fgetxattr] = {1, 2, RESULT},
    [SYS_mq_timedreceive] = {1, 1, RESULT},
    [SYS_sched_getaffinity] = {1, 2, RESULT},
    [SYS_epoll_wait] = {sizeof(struct epoll_event), 1, RESULT},
    [SYS_epoll_pwait] = {sizeof(struct epoll_event), 1, RESULT},
    [SYS_poll] = {sizeof(struct pollfd), 0, SECOND_ARGUMENT},
    [SYS_ppoll] = {sizeof(struct pollfd), 0, SECOND_ARGUMENT},
    [SYS_stat] = {sizeof(struct stat), 1, ONE},
    [SYS_fstat] = {sizeof(struct stat), 1, ONE},
    [SYS_lstat] = {sizeof(struct stat), 1, ONE},
    [SYS_newfstatat] = {sizeof(struct stat), 2, ONE},
    [SYS_statx] = {sizeof(struct statx), 4, ONE},
    [SYS_statfs] = {sizeof(struct statfs), 1, ONE},
    [SYS_fstatfs] = {sizeof(struct statfs), 1, ONE},
    [SYS_pipe] = {sizeof(int[2]), 0, ONE},
    [SYS_pipe2] = {sizeof(int[2]), 0, ONE},
    [SYS_socketpair] = {sizeof(int[2]), 3, ONE},
    [SYS_wait4] = {sizeof(int), 1, ONE_IF_RESULT},
    [SYS_clock_gettime] = {sizeof(struct timespec), 1, ONE},
    [SYS_gettimeofday] = {sizeof(struct timeval), 0, ONE},
    [SYS_getrusage] = {sizeof(struct rusage), 1, ONE},
    [SYS_getrlimit] = {sizeof(struct rlimit), 1, ONE},
    [SYS_prlimit64] = {sizeof(struct rlimit), 3, ONE},
    [SYS_sysinfo] = {sizeof(struct sysinfo), 0, ONE},
    [SYS_uname] = {sizeof(struct utsname), 0, ONE},
};

static uint64_t elements_written(uint64_t number, const uint64_t *arguments, uint64_t result)
{
    /* With MSG_TRUNC, the result is the size of the message and not of what fitted. */
    if (number == SYS_recvfrom)
        return ZS_MIN(result, arguments[2]);
    switch (outputs[number].extent) {
    case RESULT:
        return result;
    case SECOND_ARGUMENT:
        return (uint32_t)arguments[1];
    case ONE_IF_RESULT:
        return result != 0;
    default:
        return 1;
    }
}

static struct zs_effect pages(enum zs_effect_kind kind, uint64_t address, uint64_t size)
{
    return (struct zs_effect){
        .kind = kind, .address = address, .size = zs_align_up(size, ZS_PAGE_SIZE)};
}

static size_t effects_of_call(const uint64_t *event, struct zs_effect *effects)
{
    uint64_t number = event[ZS_SYSCALL_NUMBER], result = event[ZS_SYSCALL_RESULT];
    const uint64_t *arguments = event + ZS_SYSCALL_ARGUMENTS;
    if (result >= (uint64_t)-MAX_ERRNO)
        return 0;
    switch (number) {
    case SYS_mmap:
        effects[0] = pages(ZS_EFFECT_MAP, result, arguments[1]);
        effects[0].is_stack = arguments[3] & MAP_STACK;
        return 1;
    case SYS_munmap:
        effects[0] = pages(ZS_EFFECT_UNMAP, arguments[0], arguments[1]);
        return 1;
    case SYS_mremap:
        effects[0] = pages(ZS_EFFECT_UNMAP, arguments[0], arguments[1]);
        effects[1] = pages(ZS_EFFECT_MAP, result, arguments[2]);
        return 2;
    default:
        break;
    }
    if (number >= ZS_COUNT(outputs))
        return 0;
    const struct output *output = &outputs[number];
    effects[0] =
        (struct zs_effect){.kind = ZS_EFFECT_WRITE,
                           .address = arguments[output->pointer],
                           .size = output->size * elements_written(number, arguments, result)};
    return effects[0].address && effects[0].size;
}

size_t zs_event_effects(unsigned kind, const uint64_t *values,
                        struct zs_effect effects[ZS_EVENT_MAX_EFFECTS])
{
    if (kind == ZS_EVENT_SYSCALL)
        return effects_of_call(values, effects);
    effects[0] =
        (struct zs_effect){.kind = ZS_EFFECT_WRITE, .address = values[0], .size = values[1]};
    return kind == ZS_EVENT_KERNEL_WRITE;
}
