/* ptrace on one seized thread. The functions that return bool fail only when the thread has been
 * killed, which waitpid will go on to report. */
#ifndef ZS_PROCESS_CONTROL_H
#define ZS_PROCESS_CONTROL_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/error.h"

#define ZS_TRAP_FLAG UINT64_C(0x100)
#define ZS_RED_ZONE 128
#define ZS_SYSCALL_LENGTH 2
#define ZS_NO_SYSCALL (~0ULL) /* in orig_rax */

enum zs_stop {
    ZS_STOP_GONE,      /* not a stop: it has ended */
    ZS_STOP_SIGNAL,    /* WSTOPSIG is about to be delivered */
    ZS_STOP_SYSCALL,   /* entry or exit */
    ZS_STOP_INTERRUPT, /* as asked for; also a new thread's first stop, and SIGCONT */
    ZS_STOP_GROUP,     /* job control: answer with PTRACE_LISTEN */
    ZS_STOP_SPAWN,     /* fork, vfork or clone; the message is the new id */
    ZS_STOP_EXEC,      /* the message is its former id */
    ZS_STOP_EXIT,      /* the message is its wait status */
};

enum zs_stop zs_stop_of(int wait_status);

/* Seizes `tid`, asking for system call, exec and exit stops besides the PTRACE_O_ `options`.
 * A refusal names its gate, and leaves errno set. */
int zs_tracee_seize(pid_t tid, unsigned options, struct zs_error *error);

/* PTRACE_CONT, _SYSCALL, _SINGLESTEP, _LISTEN, _INTERRUPT or _DETACH. */
bool zs_tracee_request(pid_t tid, enum __ptrace_request request, int signal);

bool zs_tracee_get_registers(pid_t tid, struct user_regs_struct *registers);
bool zs_tracee_set_registers(pid_t tid, const struct user_regs_struct *registers);
bool zs_tracee_get_siginfo(pid_t tid, siginfo_t *info);
bool zs_tracee_set_siginfo(pid_t tid, const siginfo_t *info);
bool zs_tracee_get_message(pid_t tid, unsigned long *message);
/* A thread that is killed at one stop moves to its exit stop at once. Resuming it would pass that,
 * and its message and siginfo are then those of the exit. */
bool zs_tracee_is_exiting(pid_t tid);
/* Bit n - 1 stands for signal n. */
bool zs_tracee_get_blocked(pid_t tid, uint64_t *mask);
bool zs_tracee_set_blocked(pid_t tid, uint64_t mask);
/* Blocks or unblocks one signal. True if that changed the mask. */
bool zs_tracee_block(pid_t tid, int signal, bool blocked);
/* Returns once the thread is stopped or gone, and leaves its status to waitpid. The first asks it
 * to stop, unless it has. */
void zs_tracee_hold(pid_t tid);
void zs_tracee_await_stop(pid_t tid);

/* The register with this number in machine code (enum zs_gpr). */
unsigned long long *zs_register(struct user_regs_struct *registers, unsigned number);

/* Whether the kernel will run the interrupted system call again unless a handler intervenes. */
bool zs_syscall_will_restart(const struct user_regs_struct *registers);

/* Makes an interrupted call that failed with EINTR one that is run again in that way. */
void zs_syscall_ask_restart(struct user_regs_struct *registers);
/* Does what the kernel would do for such a call: backs up to it. */
void zs_syscall_apply_restart(struct user_regs_struct *registers);

/* Whether executing this file would raise privileges, which the kernel denies under our tracing. */
bool zs_tracing_denies_privilege(const char *path);

/* A numeric line of /proc/TID/status, such as "Tgid", or -1. */
long zs_tracee_status(pid_t tid, const char *key);
/* The soft limit on a resource, or RLIM_INFINITY. */
uint64_t zs_tracee_limit(pid_t pid, int resource);
/* Whether this user has lost access to it, as after prctl(PR_SET_DUMPABLE, 0). */
bool zs_tracee_is_undumpable(pid_t tid);
/* Whether it has this capability where limits are concerned: in the initial user namespace. */
bool zs_tracee_is_capable(pid_t tid, unsigned capability);
/* The initial program break, or 0. */
uint64_t zs_tracee_heap_start(pid_t tid);

#endif
