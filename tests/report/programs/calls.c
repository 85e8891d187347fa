/* Calls of every shape. The argument chooses one; `scenario` is what tests trace. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>

#define APART __attribute__((noipa))

static volatile long sink, ticks;
static jmp_buf landing;
static sigjmp_buf signal_landing;
static ucontext_t home, away;

APART void leaf(void)
{
    sink++;
}

APART void other(void)
{
    sink--;
}

APART void ordered(void)
{
    leaf();
    other();
    leaf();
    sink++;
}

APART void repeated(long count)
{
    for (long i = 0; i < count; i++) {
        leaf();
        other();
    }
    sink++;
}

APART void last_link(void)
{
    sink += 2;
}

APART void middle_link(void)
{
    sink += 3;
    last_link();
}

APART void first_link(void)
{
    sink += 4;
    middle_link();
}

APART void jumper(void)
{
    longjmp(landing, 1);
}

APART void between(void)
{
    jumper();
    sink++;
}

APART void catcher(void)
{
    if (!setjmp(landing))
        between();
    other();
    sink++;
}

APART void handler(int signal)
{
    leaf();
    if (signal == SIGUSR2)
        siglongjmp(signal_landing, 1);
    sink++;
}

APART void raiser(void)
{
    raise(SIGUSR1);
    if (!sigsetjmp(signal_landing, 1))
        raise(SIGUSR2);
    other();
    sink++;
}

APART void tick(int signal)
{
    (void)signal;
    ticks++;
}

APART void interrupted(long count)
{
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (ticks < count)
        repeated(3);
    signal(SIGALRM, SIG_IGN);
    sink++;
}

APART void descend(long depth)
{
    if (depth)
        descend(depth - 1);
    sink++;
}

void odd(long depth);

APART void even(long depth)
{
    if (depth)
        odd(depth - 1);
    sink++;
}

APART void odd(long depth)
{
    if (depth)
        even(depth - 1);
    sink--;
}

void pong(long count);

APART void ping(long count)
{
    if (count)
        pong(count - 1);
}

APART void pong(long count)
{
    sink++;
    ping(count);
}

APART void coroutine(void)
{
    for (;;) {
        leaf();
        swapcontext(&away, &home);
    }
}

APART void switcher(long count)
{
    static char stack[1 << 16];
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&away, coroutine, 0);
    for (long i = 0; i < count; i++)
        swapcontext(&home, &away);
    sink++;
}

APART void scenario(char which, long count)
{
    if (which == 'o')
        ordered();
    if (which == 'r')
        repeated(count);
    if (which == 't')
        first_link();
    if (which == 'l')
        catcher();
    if (which == 's')
        raiser();
    if (which == 'd')
        descend(count);
    if (which == 'm')
        even(count);
    if (which == 'p')
        ping(count);
    if (which == 'i')
        interrupted(count);
    if (which == 'c')
        switcher(count);
    leaf();
    sink++;
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, handler);
    signal(SIGUSR2, handler);
    scenario(argv[1][0], argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    return 0;
}
