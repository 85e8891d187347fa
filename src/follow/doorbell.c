#include "follow/doorbell.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* A signal handler has no other way to its doorbell. */
static struct zs_doorbell *_Atomic open_doorbell;

void zs_futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

static void ring_for_child(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    int saved_errno = errno;
    struct zs_doorbell *doorbell = open_doorbell;
    doorbell->named[doorbell->named_count++ % ZS_DOORBELL_NAMES] = info->si_pid;
    doorbell->child_changed = true;
    doorbell->page->rings++;
    if (doorbell->page->sleeping)
        zs_futex_wake(&doorbell->page->rings);
    errno = saved_errno;
}

static int create_page(void)
{
    int fd = memfd_create("zenscope", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, ZS_PAGE_SIZE) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))) {
        close(fd);
        return -1;
    }
    return fd;
}

int zs_doorbell_open(struct zs_doorbell *doorbell, struct zs_error *error)
{
    int fd = create_page();
    void *page = mmap(NULL, ZS_PAGE_SIZE, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (page == MAP_FAILED) {
        close(fd);
        return zs_fail_memory(error);
    }
    doorbell->page = page;
    doorbell->fd = fd;
    doorbell->child_changed = true;
    open_doorbell = doorbell;

    struct sigaction action = {.sa_sigaction = ring_for_child, .sa_flags = SA_RESTART | SA_SIGINFO};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigaction(SIGCHLD, &action, &doorbell->former_action);
    pthread_sigmask(SIG_UNBLOCK, &child, &doorbell->former_mask);
    return ZS_OK;
}

void zs_doorbell_close(struct zs_doorbell *doorbell)
{
    if (!doorbell->page)
        return;
    pthread_sigmask(SIG_SETMASK, &doorbell->former_mask, NULL);
    sigaction(SIGCHLD, &doorbell->former_action, NULL);
    open_doorbell = NULL;
    munmap(doorbell->page, ZS_PAGE_SIZE);
    if (doorbell->fd >= 0)
        close(doorbell->fd);
    doorbell->page = NULL;
}

void zs_doorbell_sleep(struct zs_doorbell *doorbell, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    doorbell->page->sleeping = 1;
    syscall(SYS_futex, &doorbell->page->rings, FUTEX_WAIT, seen, &timeout);
    doorbell->page->sleeping = 0;
}
