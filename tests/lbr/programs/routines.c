/* Short functions to trace with the branch stack. The argument chooses how they are called. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noipa))

static jmp_buf escape;

KEPT static long step(long n)
{
    return n % 2 ? 3 * n + 1 : n / 2;
}

KEPT long collatz(long n)
{
    long steps = 0;
    for (; n > 1; steps++)
        n = step(n);
    return steps;
}

/* A loop of `trips` taken branches, its return included, and three more functions to match a glob.
 */
void count_down(long trips);
__asm__(".macro function name; .type \\name, @function; \\name: nop; 1: dec %rdi; jnz 1b; ret;"
        ".size \\name, . - \\name; .endm; .text;"
        "function count_down; function count_a; function count_b; function count_c");

KEPT void escapes(void)
{
    longjmp(escape, 1);
}

static void *worker(void *argument)
{
    return (void *)collatz((long)argument);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    if (strcmp(argv[1], "threads") == 0) {
        for (long i = 0; i < 3; i++) {
            pthread_t thread;
            pthread_create(&thread, NULL, worker, (void *)4);
            pthread_join(thread, NULL);
        }
    } else if (strcmp(argv[1], "escape") == 0) {
        if (!setjmp(escape))
            escapes();
        puts("back");
    } else {
        count_down(strtol(argv[1], NULL, 10));
        printf("%ld\n", collatz(strtol(argv[1], NULL, 10)));
    }
    return 7;
}
