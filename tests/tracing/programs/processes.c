#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"

static char *const again[] = {"/proc/self/exe", "after_exec", NULL};

KEEP static void *worker(void *argument)
{
    return (void *)churn((unsigned long)argument);
}

static void threads(void)
{
    pthread_t ids[4];
    for (int wave = 0; wave < 2; wave++) {
        for (long i = 0; i < 4; i++)
            REQUIRE(pthread_create(&ids[i], NULL, worker, (void *)(100 * (i + 1))) == 0);
        for (int i = 0; i < 4; i++) {
            void *result;
            pthread_join(ids[i], &result);
            printf("%p\n", result);
        }
    }
}

static void after_exec(void)
{
    printf("%p\n", worker((void *)10));
    exit(7);
}

static void report(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    printf("%x\n", status);
    fflush(stdout);
}

static void children(void)
{
    pid_t child = fork();
    if (child == 0)
        after_exec();
    report(child);
    /* NOLINTNEXTLINE(bugprone-unsafe-functions): it is what is being tested */
    if ((child = vfork()) == 0) {
        execv(again[0], again);
        _exit(1);
    }
    report(child);
    REQUIRE(posix_spawn(&child, again[0], NULL, NULL, again, environ) == 0);
    report(child);
    printf("%d\n", posix_spawn(&child, "/nonexistent", NULL, NULL, again, environ));
}

static void *spin(void *argument)
{
    for (;;)
        churn(100);
    return argument;
}

static void *exec_again(void *argument)
{
    execv(again[0], again);
    return argument;
}

static void exec_from_thread(void)
{
    pthread_t id;
    pthread_create(&id, NULL, spin, NULL);
    pthread_create(&id, NULL, exec_again, NULL);
    pause();
}

static void exit_under_threads(void)
{
    pthread_t id;
    for (int i = 0; i < 6; i++)
        pthread_create(&id, NULL, spin, NULL);
    puts("bye");
}

static void *outlive_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    threads();
    exit(5);
}

static void main_ends_first(void)
{
    pthread_t id;
    pthread_create(&id, NULL, outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

static void say(void *text)
{
    puts(text);
}

static pthread_barrier_t ready;

static void *await_cancel(void *asynchronous)
{
    pthread_cleanup_push(say, "cleaned up");
    if (asynchronous) {
        /* NOLINTNEXTLINE(bugprone-*): it is what is being tested */
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    }
    pthread_barrier_wait(&ready);
    if (asynchronous)
        spin(NULL);
    pause();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel(void)
{
    pthread_barrier_init(&ready, NULL, 2);
    for (long asynchronous = 0; asynchronous < 2; asynchronous++) {
        pthread_t id;
        void *result;
        pthread_create(&id, NULL, await_cancel, (void *)asynchronous);
        pthread_barrier_wait(&ready);
        usleep(5000);
        pthread_cancel(id);
        pthread_join(id, &result);
        printf("%d\n", result == PTHREAD_CANCELED);
    }
}

static void descriptors(void)
{
    for (int fd = 3; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("%d is open\n", fd);
    closefrom(3);
    threads();
    printf("%d\n", dup(0));
}

static ucontext_t outer, inner;

static void coroutine(void)
{
    for (int i = 0;; i++) {
        printf("%d\n", i);
        swapcontext(&inner, &outer);
    }
}

KEEP static void resumes(void)
{
    for (int i = 0; i < 3; i++)
        swapcontext(&outer, &inner);
    churn(3);
}

/* The other stack lies above that of resumes(), in the same mapping. */
static void contexts(void)
{
    char stack[1 << 16];
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inner, coroutine, 0);
    resumes();
    puts("done");
}

static jmp_buf landing;

KEEP static void never_returns(void)
{
    churn(2);
    longjmp(landing, 1);
}

KEEP static void after_landing(void)
{
    puts("landed");
}

KEEP static void long_jumps(void)
{
    for (volatile int i = 0; i < 3; i++) {
        if (!setjmp(landing))
            never_returns();
        after_landing();
    }
}

KEEP static void unwinds(void)
{
    void *frames[16];
    int count = backtrace(frames, 16);
    printf("%d %td %td\n", count, (char *)frames[0] - (char *)unwinds,
           (char *)frames[1] - (char *)unwinds);
}

static void *fork_for_ever(void *argument)
{
    for (;;)
        if (fork() == 0)
            _exit(0);
    return argument;
}

/* Each child exits while a thread of its own is forking. Every grandchild must get to end. */
static void exit_under_forks(void)
{
    for (int i = 0; i < 10; i++) {
        int ends[2];
        char byte;
        pthread_t id;
        REQUIRE(pipe(ends) == 0);
        if (fork() == 0) {
            pthread_create(&id, NULL, fork_for_ever, NULL);
            usleep(2000 + 500 * i);
            _exit(0);
        }
        close(ends[1]);
        REQUIRE(read(ends[0], &byte, 1) == 0);
    }
}

static void orphan(void)
{
    if (fork() == 0) {
        usleep(100000);
        after_exec();
    }
}

MAIN(CASE(threads), CASE(after_exec), CASE(children), CASE(exec_from_thread),
     CASE(exit_under_threads), CASE(main_ends_first), CASE(cancel), CASE(descriptors),
     CASE(contexts), CASE(long_jumps), CASE(unwinds), CASE(exit_under_forks), CASE(orphan))
