/* Says that it is ready, and then calls a function for ever, which never calls another. */
#include <stdio.h>
#include <unistd.h>

static volatile int has_failed;

__attribute__((noipa)) static void complain(void)
{
    puts("failed");
}

__attribute__((noipa)) static void serve(void)
{
    if (has_failed)
        complain();
    usleep(1000);
}

int main(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        serve();
}
