/* A function with inlined code, which runs argv[1] rounds, or for ever if that is 0.
 * -DHOT gives it another name. */
#include <stdlib.h>
#include <unistd.h>

#include "stir.h"

#ifndef HOT
#define HOT hot
#endif

static __attribute__((noinline)) unsigned HOT(unsigned rounds)
{
    unsigned sum = 1;
    for (unsigned i = 0; i < rounds; i++)
        sum = stir_bits(sum + i);
    return sum;
}

/* With argv[2], it deletes that file first. */
int main(int count, char **arguments)
{
    if (count > 2)
        unlink(arguments[2]);
    unsigned rounds = (unsigned)atoi(arguments[1]);
    if (rounds)
        return HOT(rounds) == 3;
    for (volatile unsigned sum = 0;;)
        sum = HOT(1000000 + sum % 2);
}
