/* Runs before(), opening(), between(), closing() and after(), in awkward company. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

static volatile unsigned long sink;

#define PHASE(name, rounds)                                                                        \
    __attribute__((noipa)) void name(void)                                                         \
    {                                                                                              \
        sink += churn(rounds);                                                                     \
    }
PHASE(before, 1)
PHASE(opening, 2)
PHASE(between, 3)
PHASE(closing, 4)
PHASE(after, 5)
/* More than there are debug registers. */
PHASE(opening_a, 6)
PHASE(opening_b, 7)
PHASE(opening_c, 8)
PHASE(opening_d, 9)
PHASE(unused, 10)

static __attribute__((used)) void (*choose(void))(void)
{
    return between;
}

void picked(void) __attribute__((ifunc("choose")));

static void show_tracer(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strstr(line, "TracerPid"))
            fputs(line, stdout);
    fclose(status);
}

KEEP static void plain(void)
{
    before();
    closing();
    opening();
    picked();
    opening();
    closing();
    after();
    show_tracer();
}

static sem_t opened, ready;
static volatile int has_opened;

static void *sleeper(void *argument)
{
    sem_post(&ready);
    sem_wait(&opened);
    opening();
    between();
    return argument;
}

static void *spinner(void *argument)
{
    sem_post(&ready);
    while (!has_opened)
        before();
    opening();
    between();
    return argument;
}

static void *poller(void *argument)
{
    struct epoll_event event;
    sem_post(&ready);
    while (!has_opened)
        REQUIRE(epoll_wait(epoll_create1(0), &event, 1, 50) == 0);
    return argument;
}

/* Each of two threads and a child, which all began earlier, calls between() once. */
static void company(void)
{
    void *(*const starts[])(void *) = {sleeper, spinner, poller};
    pthread_t ids[3];
    int ends[2], status;
    char byte;
    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        REQUIRE(read(ends[0], &byte, 1) == 1);
        opening();
        between();
        _exit(0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_create(&ids[i], NULL, starts[i], NULL);
        sem_wait(&ready);
    }
    opening();
    has_opened = 1;
    sem_post(&opened);
    REQUIRE(write(ends[1], "", 1) == 1);
    for (int i = 0; i < 3; i++)
        pthread_join(ids[i], NULL);
    REQUIRE(wait(&status) > 0 && status == 0);
}

static void in_library(void)
{
    before();
    printf("%g\n", ((double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt"))(27));
    after();
}

static void blocks_all(void)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_BLOCK, &set, NULL);
    opening();
    sigprocmask(SIG_BLOCK, NULL, &set);
    printf("%d\n", sigismember(&set, SIGTRAP));
}

static void runs_long(void)
{
    opening();
    sink += churn(3000000);
    between();
    closing();
    after();
}

MAIN(CASE(plain), CASE(company), CASE(in_library), CASE(blocks_all), CASE(runs_long))
