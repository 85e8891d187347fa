/* Code for coverage, annotation and source lines. Tests find lines by their comments. */
#include <stdlib.h>

#define APART __attribute__((noipa))

static volatile long sink;

APART void classify(long value)
{
    if (value < 0)
        sink = 1; /* negative */
    else if (value > 100)
        sink += 2; /* large */
    else
        sink *= 3; /* small */
}

APART void dispatch(long value)
{
    switch (value) {
    case 0:
        sink += 11; /* case zero */
        __attribute__((fallthrough));
    case 1:
        sink *= 13; /* case one */
        break;
    case 2:
        sink -= 17;
        break;
    case 3:
        sink ^= 19;
        break;
    case 4:
        sink |= 23;
        break;
    default:
        break;
    }
}

static inline __attribute__((always_inline)) long mix(long value)
{
    return (value * 31) ^ (value >> 3); /* mixing */
}

APART void churn(long count)
{
    for (long i = 0; i < count; i++) {
        sink = mix(sink);
        if (i % 4 == 0)
            sink++; /* quarter */
    }
}

APART void unused(void)
{
    sink = 0;
}

int main(int argc, char **argv)
{
    long value = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    classify(value);
    dispatch(value);
    churn(value);
    return 0;
}
