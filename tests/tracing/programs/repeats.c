/* String instructions that signals interrupt part way. Each prints the accesses that it made. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "cases.h"

enum { PAGE = 4096, PAGES = 8, LARGE = 64 << 20 };

static char *map(size_t size, int protection)
{
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

KEEP static void copy(char *to, const char *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static void copy_and_tell(char *to, const char *from, size_t size)
{
    copy(to, from, size);
    printf("%lx %zu 1 0\n%lx %zu 0 1\n", (long)from, size, (long)to, size);
}

static void allow_page(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    mprotect((void *)((long)info->si_addr & -PAGE), PAGE, PROT_READ | PROT_WRITE);
}

static void faults(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow_page, .sa_flags = SA_SIGINFO},
              NULL);
    copy_and_tell(map(PAGES * PAGE, PROT_NONE), map(PAGES * PAGE, PROT_READ), PAGES * PAGE);
}

static void on_timer(int signal)
{
    (void)signal;
}

static void timer(void)
{
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    copy_and_tell(map(LARGE, PROT_READ | PROT_WRITE), map(LARGE, PROT_READ), LARGE);
    signal(SIGALRM, SIG_IGN);
}

static void overruns(void)
{
    char *to = map(PAGES * PAGE, PROT_NONE);
    mprotect(to, PAGE, PROT_READ | PROT_WRITE);
    copy(to, map(PAGES * PAGE, PROT_READ), PAGES * PAGE);
}

MAIN(CASE(faults), CASE(timer), CASE(overruns))
