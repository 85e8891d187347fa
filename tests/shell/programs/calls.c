/* A call tree with known counts: argv[1] levels of recursion, then 3 x 5 calls of leaf. */
#include <stdlib.h>

static volatile unsigned long total;

__attribute__((noipa)) static void leaf(int rounds)
{
    for (int i = 0; i < rounds; i++)
        total += i * total; /* hottest: </script><b>&amp; */
}

__attribute__((noipa)) static void middle(void)
{
    for (int i = 0; i < 5; i++)
        leaf(200);
    total++;
}

__attribute__((noipa)) static void dive(int depth)
{
    if (depth)
        dive(depth - 1);
    total++;
}

__attribute__((noipa)) static void never(void)
{
    total = 0; /* unreached */
}

__attribute__((noipa)) int work(int depth)
{
    dive(depth);
    for (int i = 0; i < 3; i++)
        middle();
    if (depth < 0)
        never();
    return 0;
}

int main(int argc, char **argv)
{
    return work(argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2);
}
