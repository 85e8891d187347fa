/* What cannot be followed, and must still run correctly. */
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"

static void *helper(void *argument)
{
    return (void *)churn((unsigned long)argument);
}

static void uses_gs(void)
{
    static unsigned long cell = 42;
    unsigned long value;
    pthread_t id;
    void *result;
    pthread_create(&id, NULL, helper, (void *)1000);
    REQUIRE(syscall(SYS_arch_prctl, ARCH_SET_GS, &cell) == 0);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    pthread_join(id, &result);
    printf("%lu %p\n", value, result);
}

static void reads_gs(void)
{
    unsigned long base = 1;
    REQUIRE(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0);
    printf("%lu\n", base);
}

static void far_return(void)
{
    __asm__ volatile(
        "sub $128, %%rsp; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax;"
        "lretq; 1: add $128, %%rsp" ::
            : "rax", "cc");
    puts("back");
}

static volatile int steps;

static void on_step(int signal)
{
    steps += signal == SIGTRAP;
}

static void steps_itself(void)
{
    signal(SIGTRAP, on_step);
    __asm__ volatile("sub $128, %%rsp; pushf; orl $0x100, (%%rsp); popf; nop; nop; nop;"
                     "pushf; andl $~0x100, (%%rsp); popf; add $128, %%rsp" ::
                         : "cc");
    printf("%d\n", steps);
}

static void critical_section(void)
{
    static long counter;
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (int i = 0; i < 1000; i++)
        __asm__ volatile(".pushsection .data; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f;"
                         ".popsection; jmp 4f; .long %c2;"
                         "4: lea 3b(%%rip), %%rax; mov %%rax, %0;"
                         "1: mov %1, %%rax; inc %%rax; mov %%rax, %1; 2:"
                         : "=m"(area->rseq_cs), "+m"(counter)
                         : "i"(RSEQ_SIG)
                         : "rax", "cc");
    printf("%ld\n", counter);
}

static void filters_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}) == 0);
    printf("%lx\n", churn(100));
}

static void debugs_a_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
        raise(SIGUSR1);
        _exit(3);
    }
    REQUIRE(waitpid(child, &status, 0) == child && WSTOPSIG(status) == SIGUSR1);
    REQUIRE(ptrace(PTRACE_CONT, child, 0, 0) == 0 && waitpid(child, &status, 0) == child);
    printf("%x\n", status);
    if ((child = fork()) == 0)
        pause();
    REQUIRE(ptrace(PTRACE_SEIZE, child, 0, 0) == 0);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    printf("%x\n", status);
}

static void unmaps_strangers(void)
{
    char line[512];
    unsigned long start, end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            munmap((void *)start, end - start);
    printf("%lx\n", churn(100));
}

/* Runs the rest of the command line where one system call fails. */
static int deny(int number, char **command)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    return execvp(command[0], command);
}

__attribute__((constructor)) static void wrap(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "deny_ptrace") == 0)
        _exit(deny(SYS_ptrace, argv + 2));
    if (argc > 2 && strcmp(argv[1], "deny_memfd") == 0)
        _exit(deny(SYS_memfd_create, argv + 2));
}

MAIN(CASE(uses_gs), CASE(reads_gs), CASE(far_return), CASE(steps_itself), CASE(critical_section),
     CASE(filters_calls), CASE(debugs_a_child), CASE(unmaps_strangers))
