/* One recording of a tree of processes through ptrace: its threads, their address spaces, and the
 * engine that learns which instructions they run.
 *
 * This layer does all that is the same for every engine. Signals, and the system calls that change
 * a thread's context, happen with the program's own registers in place; an engine has a thread only
 * between its `run` and its `halt`. */
#ifndef ZS_FOLLOW_SESSION_H
#define ZS_FOLLOW_SESSION_H

#include "follow/clock.h"
#include "follow/codemap.h"
#include "follow/doorbell.h"
#include "follow/options.h"
#include "follow/repeat.h"
#include "follow/scope.h"
#include "process/breakpoints.h"
#include "process/inject.h"

#define ZS_NO_THREAD UINT32_MAX
#define ZS_CAUSE_UNDUMPABLE "is not dumpable (PR_SET_DUMPABLE), so that only root may inspect it"

struct zs_space {
    struct zs_session *session;
    struct zs_memory memory;
    struct zs_codemap code;
    struct zs_suspensions suspensions;
    struct zs_repeats repeats;
    size_t tasks;
    bool has_run_unseen; /* before we came, or under another engine */
    void *engine_state;
};

enum zs_task_state {
    ZS_TASK_IDLE,       /* it will stop again before it runs an instruction */
    ZS_TASK_RUNNING,    /* the engine has it */
    ZS_TASK_PROBING,    /* stepping an instruction that is expected to fault */
    ZS_TASK_AT_SYSCALL, /* about to make a system call in place */
    ZS_TASK_IN_SYSCALL,
    ZS_TASK_DELIVERING, /* the kernel is acting on `signal` */
};

/* What a task's time goes on, as far as the tracer keeps it. */
struct zs_timing {
    enum zs_timing_phase {
        ZS_TIMING_RUNNING,
        ZS_TIMING_PAUSED,
        ZS_TIMING_IN_SYSCALL,
        ZS_TIMING_STOPPED, /* by a signal */
    } phase;
    uint64_t since;
};

struct zs_task {
    struct zs_session *session;
    struct zs_space *space; /* may be NULL if it is being released */
    pid_t tid, pid;
    uint32_t thread; /* in the trace */
    uint64_t serial; /* in order of creation */
    enum zs_task_state state;
    struct zs_breakpoints breakpoints;
    struct zs_scope scope;
    struct zs_timing timing;
    void *engine_state;

    /* As of the entry to the current system call, or the delivery of `signal`. */
    struct user_regs_struct before;
    siginfo_t signal;
    struct zs_trace_crash fault; /* if `is_handled`: the latest that a handler was given */

    uint64_t resumed_pc, resumed_sp; /* where the latest handler returned to */
    int deferred_signal;             /* blocked by us, or 0 */
    uint64_t deferred_until;         /* 0 once it is due */

    bool awaits_exec;    /* it is still our own code, about to run the command */
    bool releasing;      /* to be let go at its next stop */
    bool held;           /* kept at a system call or a fault until others have been let go */
    bool waits_on_child; /* in vfork, where nothing can stop it */
    bool expects_trap;   /* a SIGTRAP of ours may be on its way */
    bool owed_interrupt;
    bool is_described;
    bool is_parked;             /* kept stopped until a hand-over is complete */
    bool has_stale_breakpoints; /* of the engine before this one */
};

/* What has become of a range whose mapping changed. */
enum zs_remapping { ZS_REMAP_OTHER, ZS_REMAP_EXECUTABLE, ZS_REMAP_GONE };

/* `absorb`, `object_to_syscall`, `remapped`, `forked`, `serve`, `work` and `end_space` may be NULL,
 * and so may `retire_syscall` and `mark` of an engine that records nothing. */
struct zs_engine {
    const char *name;
    /* Readies the task's address space. This decides whether the engine can work here at all. */
    int (*prepare)(struct zs_task *task, struct zs_injector *injector, struct zs_error *error);
    /* Resumes a stopped task, itself or through one of the zs_task_ functions below. */
    void (*run)(struct zs_task *task, struct user_regs_struct *registers,
                struct zs_injector *injector);
    /* Deals with a fault of the engine's own code and resumes the task, if that is what it is. */
    bool (*absorb)(struct zs_task *task, struct user_regs_struct *registers,
                   const siginfo_t *signal);
    /* Records what a task ran before it stopped, and gives it the program's own registers. `signal`
     * is NULL at other stops. Returns true if that signal is not meant for the program. */
    bool (*halt)(struct zs_task *task, struct user_regs_struct *registers, siginfo_t *signal);
    /* Records the system call that `run` passed to zs_task_run_syscall(). */
    void (*retire_syscall)(struct zs_task *task);
    /* Why the engine cannot let the task make the system call in `task->before`, or NULL. */
    const char *(*object_to_syscall)(struct zs_task *task);
    void (*mark)(struct zs_task *task, enum zs_marker marker, uint8_t argument);
    /* NULL if the engine's traces have no clock. */
    void (*add_event)(struct zs_task *task, enum zs_event_kind kind, const uint64_t *values,
                      unsigned count);
    /* The space's code map still has what was there before. */
    void (*remapped)(struct zs_space *space, uint64_t start, uint64_t end, enum zs_remapping how);
    /* `child` has just been made as a copy of `parent`. */
    void (*forked)(struct zs_space *child, struct zs_space *parent);
    /* Answers running tasks, and returns whether any had asked. */
    bool (*serve)(struct zs_session *session);
    /* Does some microseconds of what can wait. False if there is nothing. */
    bool (*work)(struct zs_session *session);
    /* The task leaves its space. `injector` is given if it is the last, and goes on untraced. */
    void (*end_task)(struct zs_task *task, struct zs_injector *injector);
    void (*end_space)(struct zs_space *space);
    void (*end_session)(struct zs_session *session);
};

/* What makes a trace. */
struct zs_recorder {
    const struct zs_engine *engine, *fallback;
    struct zs_writer *writer;
};

struct zs_session {
    const struct zs_record_options *options;
    /* NULL under the native engine. No task has a `thread` then. */
    struct zs_writer *writer;
    struct zs_doorbell doorbell;
    struct zs_clock clock;
    struct zs_modules modules;
    const struct zs_engine *engine, *fallback;
    void *engine_state;
    struct zs_recorder sequel; /* takes over from the native engine, if it has an engine */
    const char *stop_names[2];
    uint64_t wake_ns; /* when the engine wants `serve` called, or 0 */

    ZS_VEC(struct zs_task *) tasks;
    struct zs_map task_of_tid;
    /* By id, statuses that came too soon: a new thread's before its parent told of it, or one that
     * interrupted a system call of ours. That of `revisit` can be handled now. */
    struct zs_map early_stops;
    pid_t revisit;
    size_t held_tasks, deferring_tasks;
    uint64_t tasks_made;

    pid_t root;
    struct zs_record_result result;
    bool begun;   /* with this engine */
    bool has_run; /* under any */
    bool is_handing_over, ending, has_spare_core;
    bool may_have_orphans; /* a task was killed while it made a child */
    bool needs_polling;    /* some process cannot ring the doorbell */
    uint64_t budget;       /* instructions that may still be recorded */
    uint64_t calls;

    int status; /* the first failure of the recording as a whole */
    struct zs_error error;
    struct zs_error gap; /* the first truncation, if there is no trace to take it */
};

/* target.c. Set the session's options, zero the rest, and install an engine. This returns
 * a failure to get hold of the target; any later one is in `status`. The modules stay, to be freed.
 */
int zs_session_follow(struct zs_session *session, struct zs_error *error);
/* Finds out on a child whether the engine can work here. Reaps only that child. */
int zs_engine_try(const struct zs_engine *engine, struct zs_error *error);

/* session.c: the set of tasks. */
void zs_session_install(struct zs_session *session, struct zs_recorder recorder);
/* Says why the function that the engine looks for was never entered, as ZS_ERR_NOT_FOUND. */
int zs_session_explain_no_call(const struct zs_session *session, struct zs_error *error);
/* zs_writer_truncate(), whether or not there is a writer. */
void zs_session_truncate(struct zs_session *session, const char *reason, const char *format, ...)
    ZS_PRINTF(3);
struct zs_task *zs_session_find(const struct zs_session *session, pid_t tid);
/* NULL when out of memory, which fails the session. */
struct zs_task *zs_session_add(struct zs_session *session, pid_t tid, pid_t pid);
void zs_session_rename(struct zs_task *task, pid_t tid);
void zs_session_remove(struct zs_task *task, struct zs_injector *injector);
/* Puts the task in `space`, or in a new one if that is NULL. False if it has been abandoned. */
bool zs_task_enter_space(struct zs_task *task, struct zs_space *space);
/* Gives it its number in the trace. */
void zs_task_add_thread(struct zs_task *task);
/* Stores its present name, and where its stack starts unless that is 0. */
void zs_task_describe(struct zs_task *task, uint64_t stack_pointer);
void zs_task_mark(struct zs_task *task, enum zs_marker marker, uint8_t argument);

/* These let tasks go on untraced, each at its next stop. */
void zs_session_release(struct zs_session *session, pid_t pid);
void zs_session_end(struct zs_session *session);
void zs_session_fail(struct zs_session *session, const struct zs_error *error);
void zs_session_spend_budget(struct zs_session *session);
/* Releases the task's process and truncates the trace. `cause` completes "because it ...". */
void zs_task_abandon(struct zs_task *task, const char *reason, const char *cause);
/* The same, because it `what`, as `error` explains. */
void zs_task_abandon_for(struct zs_task *task, const char *reason, const char *what,
                         const struct zs_error *error);

static inline bool zs_session_is_scoped(const struct zs_session *session)
{
    return session->options->function || session->options->entry;
}

static inline bool zs_task_is_in_scope(const struct zs_task *task)
{
    return task->scope.active || !zs_session_is_scoped(task->session);
}

/* stops.c: what to do when a task stops. */
void zs_session_handle(struct zs_session *session, pid_t tid, int wait_status);
/* For an engine's `run`: have the kernel do what the instruction at rip does. */
void zs_task_run_syscall(struct zs_task *task);
void zs_task_probe(struct zs_task *task);
/* Resumes a task that an engine may have made system calls in. */
void zs_task_resume(struct zs_task *task, enum __ptrace_request request);
void zs_task_detach(struct zs_task *task, struct zs_injector *injector);
/* Lets the kernel do what it has to, and stops the task again before its next instruction. */
void zs_task_bounce(struct zs_task *task, int signal);
/* For system calls in a stopped task's name. The task may be gone by the end. */
struct zs_injector zs_task_begin_injection(const struct zs_task *task);
void zs_session_end_injection(struct zs_session *session, struct zs_injector *injector);

/* handover.c: from the native engine to the session's sequel. `task` is stopped, and stays so. */
void zs_handover_begin(struct zs_task *task);
void zs_handover_try_to_end(struct zs_session *session);

/* life.c: the stops at which tasks come and go. */
void zs_life_spawn(struct zs_task *parent, const struct user_regs_struct *registers);
struct zs_task *zs_life_task_after_exec(struct zs_session *session, pid_t pid);
void zs_life_exec(struct zs_task *task);
/* Keeps the signal that is being delivered if it is a fault, since its handler may end the process.
 */
void zs_life_enter_handler(struct zs_task *task);
void zs_life_exit(struct zs_task *task, struct user_regs_struct *registers, bool delivering);
void zs_life_gone(struct zs_session *session, struct zs_task *task, pid_t tid, int status);
bool zs_life_is_spawning(const struct zs_task *task);
/* Takes on a child whose parent was killed before it could tell of it. Returns its id, or 0. */
pid_t zs_life_adopt_orphan(struct zs_session *session);

/* timer_throttle.c: timers that outpace the tracer. The first two take a stopped task. */
void zs_timer_throttle_consider(struct zs_task *task, const struct user_regs_struct *registers,
                                const siginfo_t *signal);
void zs_timer_throttle_end(struct zs_task *task);
void zs_timer_throttle_expire(struct zs_session *session, uint64_t now);

/* timing.c: the times of a stopped task, whose records have been taken. */
/* Adds an event, unless the task is not being recorded. */
void zs_timing_add(struct zs_task *task, uint32_t header, const uint64_t *values);
uint32_t zs_timing_syscall_header(const struct zs_session *session, bool is_futex);
/* Records the phase that this ends. */
void zs_timing_change(struct zs_task *task, enum zs_timing_phase phase);
void zs_timing_enter_syscall(struct zs_task *task);
void zs_timing_exit_syscall(struct zs_task *task, uint64_t result);
void zs_timing_stamp(struct zs_task *task);

/* syscalls.c: system calls made in place. */
void zs_syscall_enter(struct zs_task *task, const struct user_regs_struct *registers);
void zs_syscall_exit(struct zs_task *task, const struct user_regs_struct *registers);
/* Keeps a stopped task as it is until those that are being released have gone. */
void zs_task_hold(struct zs_task *task);
void zs_syscall_resume_held(struct zs_session *session);
/* The flags of the clone, fork or vfork that the task is in. */
uint64_t zs_syscall_clone_flags(const struct zs_task *task,
                                const struct user_regs_struct *registers);
/* Whether the call failed with EINTR although a mere stop, with no handler, can cause that. */
bool zs_syscall_failed_by_stop(const struct user_regs_struct *registers);

#endif
