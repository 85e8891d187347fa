/* Busy and sleeping threads that check their own work. Each line of input is answered once every
 * busy thread has done more of it, with the number of foreign mappings. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cases.h"

enum { WORKERS = 3, ROUNDS = 20000 };

static atomic_ulong done[WORKERS];
static unsigned long expected;

static void *work(void *counter)
{
    for (;;) {
        REQUIRE(churn(ROUNDS) == expected);
        ++*(atomic_ulong *)counter;
        usleep(200);
    }
}

static void *idle(void *argument)
{
    struct epoll_event event;
    REQUIRE(epoll_wait(epoll_create1(0), &event, 1, -1) == 0);
    return argument;
}

static int foreign_mappings(void)
{
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:") != NULL;
    fclose(maps);
    return count;
}

int main(void)
{
    pthread_t id;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    expected = churn(ROUNDS);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&id, NULL, work, &done[i]);
    pthread_create(&id, NULL, idle, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        for (int i = 0; i < WORKERS; i++)
            for (unsigned long wanted = done[i] + atol(line); done[i] < wanted;)
                usleep(500);
        printf("%d\n", foreign_mappings());
        fflush(stdout);
    }
    REQUIRE(!ferror(stdin));
    return 0;
}
