/* Calls touch() in awkward ways. Each call takes PAGES page faults, and the rest of the program
 * takes many more, so a count of faults shows whether a call was bracketed rightly. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES 100
#define PAGE 4096
#define KEEP __attribute__((noipa))

static jmp_buf out;
static volatile sig_atomic_t traps;
static volatile int sink, finished;

static KEEP void fault(size_t pages)
{
    char *memory = mmap(NULL, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        ((volatile char *)memory)[i * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

enum ending { RETURN, JUMP, END_THREAD, END_PROCESS };

KEEP void touch(int depth, enum ending ending)
{
    if (depth) {
        touch(depth - 1, ending);
        sink++;
        return;
    }
    fault(PAGES);
    if (ending == JUMP)
        longjmp(out, 1);
    if (ending == END_THREAD)
        pthread_exit(NULL);
    if (ending == END_PROCESS)
        _exit(0);
}

/* More than there are debug registers. */
#define PART(name, next)                                                                           \
    KEEP void part_##name(void)                                                                    \
    {                                                                                              \
        next;                                                                                      \
        sink++;                                                                                    \
    }
PART(a, fault(PAGES))
PART(b, part_a())
PART(c, part_b())
PART(d, part_c())
PART(e, part_d())

KEEP void fenced(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    fault(PAGES);
}

KEEP void unused(void)
{
    sink++;
}

static KEEP void chosen(void)
{
    fault(PAGES);
}

static __attribute__((used)) void (*choose(void))(void)
{
    return chosen;
}

void indirect(void) __attribute__((ifunc("choose")));

/* For this file built as a library. */
KEEP void plugin(void)
{
    fault(PAGES);
}

static void *three_calls(void *deep)
{
    for (int i = 0; i < 3; i++) {
        touch(deep ? 20 : 0, RETURN);
        fault(PAGES);
        part_e();
        indirect();
        fenced();
    }
    return NULL;
}

static void *end_thread(void *argument)
{
    touch(0, END_THREAD);
    return argument;
}

static void *run_again(void *program)
{
    execl(program, program, "plain", NULL);
    abort();
}

static void in_threads(void *(*start)(void *), void *argument, int count)
{
    pthread_t threads[4];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, start, argument);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void in_both_processes(void)
{
    if (fork())
        wait(NULL);
    three_calls(NULL);
}

static void count_trap(int number)
{
    (void)number;
    traps++;
}

/* SIGTRAP must stay blocked, and keep its handler. */
static int with_trap_blocked(void)
{
    sigset_t set;
    signal(SIGTRAP, count_trap);
    sigemptyset(&set);
    sigaddset(&set, SIGTRAP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    three_calls(NULL);
    raise(SIGTRAP);
    int early = traps;
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    __asm__ volatile("int3");
    return early != 0 || traps != 2;
}

static void jump_out(void)
{
    for (volatile int i = 0; i < 3; i++)
        if (!setjmp(out))
            touch(2, JUMP);
    fault(PAGES);
    sink++;
}

static void load_twice(const char *path)
{
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(path, RTLD_NOW);
        ((void (*)(void))dlsym(library, "plugin"))();
        dlclose(library);
    }
}

static int wait_while_a_child_exits(void)
{
    struct epoll_event event;
    three_calls(NULL);
    if (fork() == 0)
        _exit(usleep(50000));
    return epoll_wait(epoll_create1(0), &event, 1, 200);
}

static void hide_after_a_call(void)
{
    touch(0, RETURN);
    prctl(PR_SET_DUMPABLE, 0);
    in_threads(three_calls, NULL, 1);
}

static void *until_finished(void *argument)
{
    while (!finished) {
        three_calls(argument);
        usleep(1000);
    }
    return NULL;
}

static void serve(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, until_finished, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    finished = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "plain") == 0)
        three_calls(NULL);
    else if (strcmp(mode, "recurse") == 0)
        three_calls(argv);
    else if (strcmp(mode, "threads") == 0)
        in_threads(three_calls, NULL, 4);
    else if (strcmp(mode, "fork") == 0)
        in_both_processes();
    else if (strcmp(mode, "exec") == 0)
        in_threads(run_again, argv[0], 1);
    else if (strcmp(mode, "blocked") == 0)
        return with_trap_blocked();
    else if (strcmp(mode, "longjmp") == 0)
        jump_out();
    else if (strcmp(mode, "end_thread") == 0)
        in_threads(end_thread, NULL, 1);
    else if (strcmp(mode, "end_process") == 0)
        touch(0, END_PROCESS);
    else if (strcmp(mode, "dlopen") == 0)
        load_twice(argv[2]);
    else if (strcmp(mode, "vfork") == 0 && vfork() == 0)
        _exit(0);
    else if (strcmp(mode, "epoll") == 0)
        return wait_while_a_child_exits();
    else if (strcmp(mode, "exit") == 0)
        exit(three_calls(NULL) != NULL);
    else if (strcmp(mode, "run") == 0 && !three_calls(NULL))
        return execv(argv[2], argv + 2);
    else if (strcmp(mode, "undumpable") == 0)
        hide_after_a_call();
    else if (strcmp(mode, "serve") == 0)
        serve();
    return 0;
}
