#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cases.h"

static int *volatile nowhere = (int *)0x1234;

KEEP static void last_hop(void)
{
    *nowhere = 1;
}

KEEP static void middle_hop(void)
{
    churn(1000);
    last_hop();
}

KEEP static void first_hop(void)
{
    churn(3000000);
    middle_hop();
}

/* Counts its runs in a file. */
static void third_time(void)
{
    int fd = open("runs", O_WRONLY | O_CREAT | O_APPEND, 0600);
    REQUIRE(write(fd, "x", 1) == 1);
    if (lseek(fd, 0, SEEK_END) == 3)
        first_hop();
}

static void killed(void)
{
    churn(1000);
    raise(SIGKILL);
}

static void spins(void)
{
    churn(1000);
    puts("ready");
    fflush(stdout);
    churn(-1);
}

MAIN(CASE(first_hop), CASE(third_time), CASE(killed), CASE(spins))
