/* Dies in the way that its argument says. */
#include <signal.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

static volatile long sink;
static long *volatile nowhere = (long *)0x18;
static void (*volatile nothing)(void);

APART void store(long value)
{
    sink++;
    *nowhere = value; /* the fault */
}

APART void relay(long value)
{
    sink++;
    store(value + 1);
}

APART void spin(long count)
{
    for (long i = 0; i < count; i++)
        sink += i;
    relay(count);
}

APART void overflow(long depth)
{
    if (depth >= 0)
        overflow(depth + 1);
    sink++;
}

int main(int argc, char **argv)
{
    int how = argc > 1 ? argv[1][0] : 's';
    if (how == 's')
        spin(5000); /* the call */
    if (how == 'n')
        nothing();
    if (how == 'o')
        overflow(0);
    if (how == 'a')
        abort();
    if (how == 'k')
        raise(SIGKILL);
    sink++;
    return 0;
}
