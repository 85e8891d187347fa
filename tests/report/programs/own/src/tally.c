/* usage: tally ROUNDS. Has inlined functions of its own and of another's, and dead statements. */
#include <stdio.h>
#include <stdlib.h>

#include "../vendor/mix.h"

#define INLINED static inline __attribute__((always_inline))

static const int verbose = 0;
volatile unsigned sink;

__attribute__((noipa)) unsigned leaf(unsigned value)
{
    for (int i = 0; i < 20; i++)
        sink = value + i;
    return value;
}

INLINED void inner(unsigned value)
{
    sink = leaf(value); /* calls leaf */
}

INLINED void outer(unsigned value)
{
    sink = value;
    inner(value);
}

INLINED void complain(void) /* complain */
{
    puts("too many");
}

int main(int count, char **words)
{
    unsigned rounds = (unsigned)strtoul(words[count - 1], NULL, 10);
    unsigned spare = rounds * 3; /* unused */
    if (verbose)
        puts("starting"); /* dead */
#if 0
    puts("never compiled");
#endif
    /* puts("in a comment"); */
    for (unsigned i = 0; i < rounds; i++) {
        sink = vendor_mix(sink); /* mixes */
        outer(i);
    }
    if (rounds > 1000000000)
        complain();
    (void)spare;
    return vendor_apply(leaf, 0) != 1;
}
