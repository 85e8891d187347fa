#include "follow/scatter.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/util.h"

/* `size` bytes filled the buffers in order. */
static void record_buffers(struct zs_task *task, uint64_t list, uint64_t count, uint64_t size)
{
    struct iovec buffer;
    for (uint64_t i = 0; i < ZS_MIN(count, UIO_MAXIOV) && size > 0; i++) {
        if (zs_memory_read(&task->space->memory, list + i * sizeof buffer, &buffer,
                           sizeof buffer) != sizeof buffer)
            return;
        const uint64_t written[] = {(uintptr_t)buffer.iov_base, ZS_MIN(buffer.iov_len, size)};
        if (written[1])
            zs_timing_add(task, zs_event_word(ZS_EVENT_KERNEL_WRITE, ZS_COUNT(written)), written);
        size -= written[1];
    }
}

static void record_message(struct zs_task *task, uint64_t address, uint64_t size)
{
    struct msghdr message;
    if (zs_memory_read(&task->space->memory, address, &message, sizeof message) == sizeof message)
        record_buffers(task, (uintptr_t)message.msg_iov, message.msg_iovlen, size);
}

static void record_messages(struct zs_task *task, uint64_t address, uint64_t count)
{
    for (; count > 0; count--, address += sizeof(struct mmsghdr)) {
        unsigned size = 0;
        zs_memory_read(&task->space->memory, address + offsetof(struct mmsghdr, msg_len), &size,
                       sizeof size);
        record_message(task, address, size);
    }
}

void zs_scatter_record(struct zs_task *task, uint64_t result)
{
    const struct user_regs_struct *call = &task->before;
    if (!task->session->options->memory || (int64_t)result <= 0)
        return;
    switch ((int)call->orig_rax) {
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_process_vm_readv:
        record_buffers(task, call->rsi, call->rdx, result);
        break;
    case SYS_recvmsg:
        record_message(task, call->rsi, result);
        break;
    case SYS_recvmmsg:
        record_messages(task, call->rsi, result);
        break;
    default:
        break;
    }
}
