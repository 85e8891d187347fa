/* Counts that are known: step() runs 1000 times, and calls rare() on every tenth. */
#include <stdio.h>

static volatile int sum;

static inline __attribute__((always_inline)) void add(int value)
{
    sum += value; /* inlined */
}

__attribute__((noinline)) void rare(int value)
{
    add(value);
}

__attribute__((noinline)) void step(int value)
{
    if (value % 10 == 0)
        rare(value);
    sum++;
}

int main(void)
{
    for (volatile int i = 0; i < 1000; i++)
        step(i);
    rare(7);
    printf("%d\n", sum);
    return 0;
}
