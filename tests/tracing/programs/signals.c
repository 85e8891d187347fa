#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"

static volatile long seen;
static sigjmp_buf escape;
static int ends[2];

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    REQUIRE(sigaction(signal, &action, NULL) == 0);
}

static greg_t *registers_of(void *context)
{
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static void count(int signal, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    seen = seen * 100 + signal;
}

static void raise_another(int signal, siginfo_t *info, void *context)
{
    raise(SIGUSR2);
    count(signal, info, context);
}

KEEP static void nested(void)
{
    handle(SIGUSR1, raise_another, 0);
    handle(SIGUSR2, count, 0);
    raise(SIGUSR1);
    raise(SIGWINCH); /* which nothing handles */
    printf("%ld\n", seen);
}

/* Each fault is at the address in r12, and goes on at the one in r13 with the registers changed. */
static void inspect(int signal, siginfo_t *info, void *context)
{
    greg_t *r = registers_of(context);
    REQUIRE(r[REG_RIP] == r[REG_R12] && r[REG_RSP] == r[REG_R14]);
    REQUIRE(r[REG_RCX] == 1 && r[REG_R10] == 2 && r[REG_R11] == 3 && (r[REG_EFL] & 1));
    REQUIRE((signal != SIGILL && signal != SIGFPE) || (greg_t)info->si_addr == r[REG_RIP]);
    r[REG_RIP] = r[REG_R13];
    r[REG_RSP] = r[REG_R15];
    r[REG_R11] = signal;
}

#define FAULT(setup, at, code)                                                                     \
    __asm__ volatile("lea " at "(%%rip), %%r12; lea 2f(%%rip), %%r13; mov %%rsp, %%r15;"           \
                     "mov $0, %%eax; mov $1, %%ecx; mov $2, %%r10d; mov $3, %%r11d; stc;" setup    \
                     "; mov %%rsp, %%r14; 1:" code "; 2: imul $100, %0; add %%r11, %0"             \
                     : "+b"(sum)::"rax", "rcx", "rdx", "r10", "r11", "r12", "r13", "r14", "r15")

static void use_alternate_stack(void *memory, size_t size)
{
    stack_t stack = {.ss_sp = memory, .ss_size = size};
    REQUIRE(sigaltstack(&stack, NULL) == 0);
}

KEEP static void faults(void)
{
    static char stack[1 << 16];
    unsigned long sum = 0;
    use_alternate_stack(stack, sizeof stack);
    handle(SIGSEGV, inspect, SA_ONSTACK);
    handle(SIGILL, inspect, 0);
    handle(SIGFPE, inspect, 0);
    handle(SIGTRAP, inspect, 0);
    FAULT("", "1f", "mov (%%rax), %%rdx");
    FAULT("", "1f", "add (%%r11), %%rcx");
    FAULT("", "1f", "ud2");
    FAULT("", "1f", ".byte 0x06");
    FAULT("", "1f", "div %%eax");
    FAULT("", "2f", "int3");
    FAULT("", "1f", "jmp *(%%rcx)");
    FAULT("", "1f", "call *(%%r11)");
    FAULT("mov $64, %%esp", "1f", "call 2f");
    FAULT("mov $64, %%esp", "1f", "call *%%r13");
    FAULT("mov $64, %%esp", "1f", "ret");
    FAULT("mov $0, %%r12d", "1f", "jmp *%%rax");
    FAULT("movabs $0x4141414141414141, %%rdx", "1f", "jmp *%%rdx");
    FAULT("movabs $0x4141414141414141, %%rdx", "1f", "call *%%rdx");
    FAULT("movabs $0x4141414141414141, %%rdx; lea -256(%%rsp), %%rsp; push %%rdx", "1f", "ret");
    printf("%lx\n", sum);
}

static void leave(int signal, siginfo_t *info, void *context)
{
    count(signal, info, context);
    siglongjmp(escape, 1);
}

KEEP static void jumps_out(void)
{
    handle(SIGSEGV, leave, 0);
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(escape, 1))
            *(volatile int *)8 = 0;
    printf("%ld\n", seen);
}

KEEP static void interrupted_below(void)
{
    raise(SIGUSR1);
    churn(5);
}

/* The handler's stack lies above the function's, in the same mapping. */
KEEP static void alternate_above(void)
{
    char stack[1 << 16];
    use_alternate_stack(stack, sizeof stack);
    handle(SIGUSR1, raise_another, SA_ONSTACK);
    handle(SIGUSR2, count, SA_ONSTACK);
    interrupted_below();
    printf("%ld\n", seen);
}

KEEP static long recurse(long depth)
{
    volatile char frame[64] = {0};
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

KEEP static void overflow(void)
{
    static char stack[1 << 16];
    use_alternate_stack(stack, sizeof stack);
    handle(SIGSEGV, leave, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        recurse(0);
    printf("%ld\n", seen);
}

static void feed_pipe(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    REQUIRE(write(ends[1], "x", 1) == 1);
}

/* The signal comes from a child, once this process is asleep in its call. */
static void signal_when_asleep(int signal)
{
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", getpid());
    if (fork() != 0)
        return;
    for (int asleep = 0; asleep < 10; usleep(2000)) {
        FILE *file = fopen(path, "r");
        REQUIRE(file && fgets(text, sizeof text, file));
        asleep = strstr(text, ") S ") ? asleep + 1 : 0;
        fclose(file);
    }
    kill(getppid(), signal);
    if (signal == SIGWINCH) {
        usleep(20000);
        feed_pipe(0, NULL, NULL);
    }
    _exit(0);
}

KEEP static long read_one(void)
{
    char byte;
    return read(ends[0], &byte, 1) < 0 ? -errno : byte;
}

static void read_with(int signal, int flags)
{
    REQUIRE(pipe(ends) == 0);
    if (signal != SIGWINCH)
        handle(signal, feed_pipe, flags);
    signal_when_asleep(signal);
    printf("%ld\n", read_one());
}

static void restarted(void)
{
    read_with(SIGUSR1, SA_RESTART);
}

static void not_restarted(void)
{
    read_with(SIGUSR1, 0);
}

static void unhandled_in_read(void)
{
    read_with(SIGWINCH, 0);
}

/* Untraced, an ignored signal would not even wake it. */
static void unhandled_in_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    REQUIRE(pipe(ends) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
    signal_when_asleep(SIGWINCH);
    printf("%d\n", epoll_wait(poller, &event, 1, -1));
}

KEEP static void all_blocked(void)
{
    sigset_t all, none, now;
    struct sigaction action;
    sigfillset(&all);
    sigemptyset(&none);
    handle(SIGTRAP, count, 0);
    handle(SIGSEGV, count, 0);
    handle(SIGUSR1, count, 0);
    sigprocmask(SIG_SETMASK, &all, NULL);
    raise(SIGUSR1);
    churn(100);
    sigprocmask(SIG_SETMASK, NULL, &now);
    sigaction(SIGTRAP, NULL, &action);
    printf("%d %d %d\n", sigismember(&now, SIGTRAP), sigismember(&now, SIGSEGV),
           action.sa_sigaction == count);
    sigsuspend(&none);
    raise(SIGTRAP);
    printf("%ld\n", seen);
    sigprocmask(SIG_SETMASK, &none, NULL);
    printf("%ld\n", seen);
}

static void job_control(void)
{
    int status;
    volatile long *progress =
        mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        for (;;)
            ++*progress;
    for (int round = 0; round < 3; round++) {
        for (long before = *progress; *progress == before;)
            usleep(1000);
        kill(child, SIGSTOP);
        REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        long stopped_at = *progress;
        usleep(10000);
        REQUIRE(*progress == stopped_at);
        kill(child, SIGCONT);
        REQUIRE(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    printf("%d\n", WTERMSIG(status));
}

/* The two signals meet each child while a tracer is still setting it up. */
static void stop_and_continue(void)
{
    for (int i = 0, status; i < 20; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(churn(1000) == 0);
        usleep(50 * i);
        kill(child, SIGSTOP);
        usleep(100);
        kill(child, SIGCONT);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void tick(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
}

/* The timer fires again before a tracer can have dealt with it. */
static void storm(void)
{
    handle(SIGALRM, tick, SA_RESTART);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 25}, {0, 25}}, NULL);
    unsigned long sum = churn(5000000);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%lx\n", sum);
}

MAIN(CASE(nested), CASE(faults), CASE(jumps_out), CASE(alternate_above), CASE(overflow),
     CASE(restarted), CASE(not_restarted), CASE(unhandled_in_read), CASE(unhandled_in_epoll),
     CASE(all_blocked), CASE(job_control), CASE(stop_and_continue), CASE(storm))
