#include "process/control.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/signal_bit.h"
#include "host/sysfs.h"

/* The kernel's own error numbers for an interrupted call, which only a tracer ever sees. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

enum { SYSCALL_STOP = SIGTRAP | 0x80, START_BRK_FIELD = 47 };
enum { SOFT_LIMIT_COLUMN = 26, EAGER_TRIES = 100, NAP_MICROSECONDS = 100 };

#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU /* its inode */

enum zs_stop zs_stop_of(int wait_status)
{
    if (!WIFSTOPPED(wait_status))
        return ZS_STOP_GONE;
    switch (wait_status >> 16) {
    case 0:
        return WSTOPSIG(wait_status) == SYSCALL_STOP ? ZS_STOP_SYSCALL : ZS_STOP_SIGNAL;
    case PTRACE_EVENT_STOP:
        return WSTOPSIG(wait_status) == SIGTRAP ? ZS_STOP_INTERRUPT : ZS_STOP_GROUP;
    case PTRACE_EVENT_EXEC:
        return ZS_STOP_EXEC;
    case PTRACE_EVENT_EXIT:
        return ZS_STOP_EXIT;
    default:
        return ZS_STOP_SPAWN;
    }
}

static int explain_refusal(pid_t tid, int cause, struct zs_error *error)
{
    if (cause == ESRCH)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", tid);
    const char *gate = "the process belongs to another user, or is not dumpable";
    const char *remedy = "run as root, or with CAP_SYS_PTRACE";
    int64_t scope = zs_sysfs_number(0, ZS_SYSCTL_KERNEL "/yama/ptrace_scope");
    bool own_child = zs_tracee_status(tid, "PPid") == getpid();
    /* A request about no process at all gets ESRCH, unless it never reaches ptrace. */
    if (ptrace(PTRACE_CONT, 0, NULL, NULL) < 0 && errno != ESRCH) {
        gate = "a seccomp filter forbids it";
        remedy = "allow ptrace in the sandbox, as with docker run --cap-add SYS_PTRACE";
    } else if (zs_tracee_status(tid, "TracerPid") > 0) {
        gate = "the process already has a tracer or debugger";
        remedy = "run it without that tool";
    } else if (scope == 3) {
        gate = "kernel.yama.ptrace_scope is 3";
        remedy = "boot with kernel.yama.ptrace_scope at 1";
    } else if (geteuid() != 0 && (scope == 2 || (scope == 1 && !own_child))) {
        gate = "kernel.yama.ptrace_scope forbids it";
        remedy = "run as root, or sysctl kernel.yama.ptrace_scope=0";
    } else if (own_child) {
        gate = "a security module forbids it";
    }
    zs_error_set(error, ZS_ERR_PERMISSION, "ptrace was refused: %s", gate);
    zs_error_advise(error, "%s", remedy);
    return ZS_ERR_PERMISSION;
}

int zs_tracee_seize(pid_t tid, unsigned options, struct zs_error *error)
{
    unsigned long all = options | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    if (ptrace(PTRACE_SEIZE, tid, NULL, all) == 0)
        return ZS_OK;
    int cause = errno, status = explain_refusal(tid, cause, error);
    errno = cause;
    return status;
}

bool zs_tracee_request(pid_t tid, enum __ptrace_request request, int signal)
{
    return ptrace(request, tid, NULL, (long)signal) == 0;
}

bool zs_tracee_get_registers(pid_t tid, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, registers) == 0;
}

bool zs_tracee_set_registers(pid_t tid, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, registers) == 0;
}

bool zs_tracee_get_siginfo(pid_t tid, siginfo_t *info)
{
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, info) == 0;
}

bool zs_tracee_set_siginfo(pid_t tid, const siginfo_t *info)
{
    return ptrace(PTRACE_SETSIGINFO, tid, NULL, info) == 0;
}

bool zs_tracee_get_message(pid_t tid, unsigned long *message)
{
    return ptrace(PTRACE_GETEVENTMSG, tid, NULL, message) == 0;
}

bool zs_tracee_is_exiting(pid_t tid)
{
    siginfo_t info;
    return !zs_tracee_get_siginfo(tid, &info) || info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << 8);
}

bool zs_tracee_get_blocked(pid_t tid, uint64_t *mask)
{
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof *mask, mask) == 0;
}

bool zs_tracee_set_blocked(pid_t tid, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0;
}

bool zs_tracee_block(pid_t tid, int signal, bool blocked)
{
    uint64_t mask = 0, bit = zs_signal_bit(signal);
    return zs_tracee_get_blocked(tid, &mask) && ((mask & bit) != 0) != blocked &&
           zs_tracee_set_blocked(tid, mask ^ bit);
}

/* waitid would miss a stop whose status has been taken and not yet handled. */
static bool is_stopped(pid_t tid)
{
    unsigned long message;
    return zs_tracee_get_message(tid, &message);
}

void zs_tracee_hold(pid_t tid)
{
    if (!is_stopped(tid) && zs_tracee_request(tid, PTRACE_INTERRUPT, 0))
        zs_tracee_await_stop(tid);
}

void zs_tracee_await_stop(pid_t tid)
{
    for (unsigned tries = 0; !is_stopped(tid); tries++) {
        if (tries < EAGER_TRIES)
            sched_yield();
        else if (zs_tracee_status(tid, "VmSize") < 0)
            return;
        else
            usleep(NAP_MICROSECONDS);
    }
}

unsigned long long *zs_register(struct user_regs_struct *r, unsigned number)
{
    unsigned long long *const fields[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp,
                                          &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10, &r->r11,
                                          &r->r12, &r->r13, &r->r14, &r->r15};
    return fields[number % 16];
}

bool zs_syscall_will_restart(const struct user_regs_struct *registers)
{
    unsigned long long cause = -registers->rax;
    return (int)registers->orig_rax >= 0 &&
           (cause == ERESTARTSYS || cause == ERESTARTNOINTR || cause == ERESTARTNOHAND ||
            cause == ERESTART_RESTARTBLOCK);
}

void zs_syscall_ask_restart(struct user_regs_struct *registers)
{
    registers->rax = (unsigned long long)-ERESTARTNOHAND;
}

void zs_syscall_apply_restart(struct user_regs_struct *registers)
{
    if (!zs_syscall_will_restart(registers))
        return;
    bool has_block = -registers->rax == ERESTART_RESTARTBLOCK;
    registers->rax = has_block ? SYS_restart_syscall : registers->orig_rax;
    registers->rip -= ZS_SYSCALL_LENGTH;
}

bool zs_tracing_denies_privilege(const char *path)
{
    struct stat file;
    if (geteuid() == 0 || stat(path, &file) != 0)
        return false;
    return ((file.st_mode & S_ISUID) && file.st_uid != geteuid()) ||
           ((file.st_mode & S_ISGID) && file.st_gid != getegid()) ||
           getxattr(path, "security.capability", NULL, 0) > 0;
}

static FILE *open_proc(pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return fopen(path, "re");
}

long zs_tracee_status(pid_t tid, const char *key)
{
    FILE *file = open_proc(tid, "status");
    if (!file)
        return -1;
    long value = -1;
    size_t length = strlen(key);
    for (char line[256]; value < 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, length) == 0 && line[length] == ':')
            value = strtol(line + length + 1, NULL, 10);
    fclose(file);
    return value;
}

/* prlimit() would refuse once the process has changed its user. */
uint64_t zs_tracee_limit(pid_t pid, int resource)
{
    FILE *file = open_proc(pid, "limits");
    if (!file)
        return RLIM_INFINITY;
    char line[256] = "", *end = NULL;
    for (int heading_then_each = -1; heading_then_each <= resource; heading_then_each++)
        if (!fgets(line, sizeof line, file))
            break;
    fclose(file);
    char *value = line + strnlen(line, SOFT_LIMIT_COLUMN);
    uint64_t limit = strtoull(value, &end, 10);
    return end == value ? RLIM_INFINITY : limit;
}

bool zs_tracee_is_undumpable(pid_t tid)
{
    FILE *file = open_proc(tid, "mem");
    if (!file)
        return errno == EACCES;
    fclose(file);
    return false;
}

bool zs_tracee_is_capable(pid_t tid, unsigned capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, tid};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct stat namespace;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/user", tid);
    if (stat(path, &namespace) == 0 && namespace.st_ino != INITIAL_USER_NAMESPACE)
        return false;
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32);
}

uint64_t zs_tracee_heap_start(pid_t tid)
{
    char own[32]; /* the process's file would add up all its threads */
    snprintf(own, sizeof own, "task/%d/stat", tid);
    FILE *file = open_proc(tid, own);
    if (!file)
        return 0;
    char text[2048];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    /* The second field is the name, in parentheses, and may hold anything. */
    const char *at = strrchr(text, ')');
    for (int field = 2; at && field < START_BRK_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}
