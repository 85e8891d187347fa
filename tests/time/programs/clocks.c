/* clocks CASE: uses time in one of several ways. Every wait is WAIT_MS long, or a multiple. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum { WAIT_MS = 50 };

static volatile unsigned long sink;

/* Not through the vDSO, which reads the time-stamp counter. */
static APART void doze(long times)
{
    struct timespec left = {0, times * WAIT_MS * 1000000};
    while (syscall(SYS_nanosleep, &left, &left) != 0)
        continue;
}

static APART void spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink += (unsigned long)i;
}

APART void job(long dozes)
{
    spin(100);
    if (dozes)
        doze(dozes);
    sink++;
}

static void jobs(void)
{
    for (long i = 0; i < 5; i++)
        job(i == 3 ? 2 : 0);
}

static void gaps(void)
{
    for (long i = 0; i < 3; i++) {
        job(0);
        doze(2);
    }
}

static void on_alarm(int signal)
{
    sink += (unsigned long)signal;
}

static void interrupted(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 7000}, {0, 7000}}, NULL);
    jobs();
}

static void forbidden(void)
{
    doze(1);
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    jobs();
    _exit(0);
}

static void forbidden_before_attach(void)
{
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    if (write(1, "", 1) != 1)
        _exit(1);
    for (;;)
        job(1);
}

static APART void wait_for_child(atomic_int *word)
{
    while (*word == 0)
        syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
}

static APART void wake_parent(atomic_int *word)
{
    /* Only a call that woke someone ends the loop. */
    do
        doze(1);
    while (syscall(SYS_futex, word, FUTEX_WAKE, 1) == 0);
    *word = 1;
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

static void processes(void)
{
    atomic_int *word = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        wake_parent(word);
        _exit(0);
    }
    wait_for_child(word);
    wait(NULL);
}

static atomic_int is_done;

static void *compete(void *unused)
{
    while (!is_done)
        spin(1000);
    return unused;
}

/* Two threads share one core, so each is preempted for about as long as the other computes. */
static void crowded(void)
{
    cpu_set_t one;
    pthread_t rival;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&rival, NULL, compete, NULL);
    spin(60000000);
    is_done = 1;
    pthread_join(rival, NULL);
}

static void stopped(void)
{
    pid_t child = fork();
    if (child == 0) {
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(child, NULL, WUNTRACED);
    doze(2);
    kill(child, SIGCONT);
    wait(NULL);
}

static ucontext_t scheduler, fibers[2];

APART void fiber_job(int which)
{
    swapcontext(&fibers[which], &scheduler);
    spin(1000 * (which + 1));
    sink++;
}

static void fiber(int which)
{
    fiber_job(which);
    sink++;
}

/* Both calls are suspended, and the first of them for two waits more. */
static void suspended(void)
{
    static char stacks[2][1 << 16];
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)(void))fiber, 1, i);
        swapcontext(&scheduler, &fibers[i]);
    }
    swapcontext(&scheduler, &fibers[1]);
    doze(2);
    swapcontext(&scheduler, &fibers[0]);
}

/* More calls in a row, with no branch between, than the slack of a slot has room for. */
static void unrolled(void)
{
    for (int i = 0; i < 40; i++)
        __asm__ volatile(".rept 1000; mov %0, %%eax; syscall; .endr" ::"i"(SYS_getppid)
                         : "rax", "rcx", "r11");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"jobs", jobs},
                 {"gaps", gaps},
                 {"interrupted", interrupted},
                 {"forbidden", forbidden},
                 {"forbidden_before_attach", forbidden_before_attach},
                 {"processes", processes},
                 {"crowded", crowded},
                 {"stopped", stopped},
                 {"suspended", suspended},
                 {"unrolled", unrolled}};
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
