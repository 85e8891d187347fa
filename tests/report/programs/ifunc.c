/* An IFUNC whose implementation takes a path that depends on the argument. */
#include <string.h>

static volatile int sink, use_spare;

__attribute__((noipa)) static void usual(size_t trips)
{
    while (trips--)
        sink++;
}

__attribute__((noipa)) static void spare(size_t trips)
{
    sink = (int)trips;
}

typedef void routine(size_t);

#ifdef TABLE
static routine *volatile table[] = {usual, spare};
#endif

static routine *resolve(void)
{
#ifdef TABLE
    return table[use_spare];
#else
    return use_spare ? spare : usual;
#endif
}

void work(size_t trips) __attribute__((ifunc("resolve")));

int main(int argc, char **argv)
{
    work(strlen(argv[argc - 1]));
    return 0;
}
