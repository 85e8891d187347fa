/* Programs that have their own ideas about memory and other resources. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

#define MIB ((size_t)1 << 20)

static void limit(int resource, rlim_t value)
{
    REQUIRE(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

static void *reserve(void *place, size_t size, int flags)
{
    return mmap(place, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void *idle(void *argument)
{
    return (void *)churn((unsigned long)argument);
}

static void *sleeper(void *argument)
{
    pause();
    return argument;
}

static void become_ordinary(void)
{
    REQUIRE(geteuid() != 0 || setuid(65534) == 0);
}

static void locks_all(void)
{
    become_ordinary();
    printf("%d\n", mlockall(MCL_CURRENT));
}

static void lowers_its_limit(void)
{
    pthread_t id;
    pthread_create(&id, NULL, sleeper, NULL);
    limit(RLIMIT_AS, 64 * MIB);
    REQUIRE(dlopen("libm.so.6", RTLD_NOW));
}

static void stays_under_its_limit(void)
{
    limit(RLIMIT_AS, 1024 * MIB);
    REQUIRE(reserve(NULL, 100 * MIB, 0) != MAP_FAILED);
    REQUIRE(reserve(NULL, 2048 * MIB, 0) == MAP_FAILED);
}

static void maps_up_to_its_limit(void)
{
    limit(RLIMIT_AS, 1024 * MIB);
    REQUIRE(reserve(NULL, 1000 * MIB, 0) != MAP_FAILED);
}

static void remaps_up_to_its_limit(void)
{
    limit(RLIMIT_AS, 1024 * MIB);
    REQUIRE(mremap(reserve(NULL, MIB, 0), MIB, 1000 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void breaks_up_to_its_limit(void)
{
    limit(RLIMIT_AS, 300 * MIB);
    REQUIRE(sbrk(280 * MIB) != (void *)-1);
}

static void grow_stack(size_t size)
{
    for (size_t grown = 0; grown < size; grown += MIB)
        *(volatile char *)alloca(MIB) = 1;
}

static void grows_its_stack_up_to_its_limit(void)
{
    limit(RLIMIT_STACK, 1024 * MIB);
    limit(RLIMIT_AS, 400 * MIB);
    grow_stack(380 * MIB);
}

static void grows_its_stack_among_threads(void)
{
    pthread_attr_t attributes;
    pthread_t id;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MIB / 8);
    for (int i = 0; i < 8; i++)
        REQUIRE(pthread_create(&id, &attributes, sleeper, NULL) == 0);
    grows_its_stack_up_to_its_limit();
}

static void overflows_its_stack(void)
{
    limit(RLIMIT_STACK, 16 * MIB);
    limit(RLIMIT_AS, 400 * MIB);
    grow_stack(32 * MIB);
}

/* A new thread and new code each need memory of the tracer's while the range is free. */
static void takes_back_what_it_freed(void)
{
    static char stack[1 << 16];
    size_t size = 256 * MIB;
    char *code = mmap((void *)0x200000000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *ranges[] = {reserve(NULL, size, 0), reserve(code - size, size, 0)};
    pthread_attr_t attributes;
    pthread_t id;
    for (int i = 0; i < 2; i++)
        REQUIRE(munmap(ranges[i], size) == 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    REQUIRE(pthread_create(&id, &attributes, idle, NULL) == 0 && pthread_join(id, NULL) == 0);
    *code = (char)0xc3; /* ret */
    ((void (*)(void))code)();
    for (int i = 0; i < 2; i++)
        REQUIRE(reserve(ranges[i], size, MAP_FIXED_NOREPLACE) == ranges[i]);
}

static void forks_with_no_descriptor_left(void)
{
    limit(RLIMIT_NOFILE, 3);
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

static void has_many_children(void)
{
    int ends[2];
    char end;
    REQUIRE(pipe(ends) == 0);
    for (int i = 0; i < 20; i++)
        if (fork() == 0)
            _exit(close(ends[1]) || read(ends[0], &end, 1));
    close(ends[1]);
    for (int status; wait(&status) > 0;)
        REQUIRE(status == 0);
}

/* Answers each line of input after twenty more children have lived well. */
static void keeps_forking(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int left = -1, status;; left--) {
        char request;
        sigset_t blocked;
        if (fork() == 0)
            _exit(sigprocmask(SIG_BLOCK, NULL, &blocked) || sigismember(&blocked, SIGUSR1));
        REQUIRE(wait(&status) > 0 && status == 0);
        if (left == 0)
            REQUIRE(write(STDOUT_FILENO, "\n", 1) == 1);
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
            continue;
        if (read(STDIN_FILENO, &request, 1) <= 0)
            return;
        left = 20;
    }
}

MAIN(CASE(locks_all), CASE(lowers_its_limit), CASE(stays_under_its_limit),
     CASE(maps_up_to_its_limit), CASE(remaps_up_to_its_limit), CASE(breaks_up_to_its_limit),
     CASE(takes_back_what_it_freed), CASE(forks_with_no_descriptor_left), CASE(has_many_children),
     CASE(keeps_forking), CASE(grows_its_stack_up_to_its_limit),
     CASE(grows_its_stack_among_threads), CASE(overflows_its_stack))
