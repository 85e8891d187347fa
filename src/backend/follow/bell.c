#include "backend/follow/bell.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* A signal handler has no other way to its bell. */
static struct zs_bell *_Atomic open_bell;

void zs_futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

static void ring_for_child(int signal)
{
    (void)signal;
    int saved_errno = errno;
    struct zs_bell *bell = open_bell;
    bell->child_changed = true;
    bell->page->rings++;
    if (bell->page->sleeping)
        zs_futex_wake(&bell->page->rings);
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

int zs_bell_open(struct zs_bell *bell, struct zs_error *error)
{
    int fd = create_page();
    void *page = mmap(NULL, ZS_PAGE_SIZE, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (page == MAP_FAILED) {
        close(fd);
        return zs_fail_memory(error);
    }
    bell->page = page;
    bell->fd = fd;
    bell->child_changed = true;
    open_bell = bell;

    struct sigaction action = {.sa_handler = ring_for_child, .sa_flags = SA_RESTART};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigaction(SIGCHLD, &action, &bell->former_action);
    pthread_sigmask(SIG_UNBLOCK, &child, &bell->former_mask);
    return ZS_OK;
}

void zs_bell_close(struct zs_bell *bell)
{
    if (!bell->page)
        return;
    pthread_sigmask(SIG_SETMASK, &bell->former_mask, NULL);
    sigaction(SIGCHLD, &bell->former_action, NULL);
    open_bell = NULL;
    munmap(bell->page, ZS_PAGE_SIZE);
    if (bell->fd >= 0)
        close(bell->fd);
    bell->page = NULL;
}

void zs_bell_sleep(struct zs_bell *bell, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    bell->page->sleeping = 1;
    syscall(SYS_futex, &bell->page->rings, FUTEX_WAIT, seen, &timeout);
    bell->page->sleeping = 0;
}
