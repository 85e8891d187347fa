/* random_main ROUNDS [MICROSECONDS]: runs generated code, under a timer signal if one is given. The
 * handler insists that it interrupted the program's own code. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>

unsigned long random_code(long rounds);

static struct itimerval timer;

static void on_timer(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    Dl_info place;
    if (!dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &place))
        abort();
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* By now, a tracer has seen which of the code is hot. */
__attribute__((noipa)) static unsigned long once_more(unsigned long checksum)
{
    return checksum ^ random_code(1);
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO};
    sigaction(SIGALRM, &action, NULL);
    timer.it_value.tv_usec = argc > 2 ? atol(argv[2]) : 0;
    setitimer(ITIMER_REAL, &timer, NULL);
    unsigned long checksum = random_code(atol(argv[1]));
    signal(SIGALRM, SIG_IGN);
    printf("%lx\n", once_more(checksum));
    return 0;
}
