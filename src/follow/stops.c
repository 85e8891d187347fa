/* Takes a task from each of its stops to the next. */
#include "follow/session.h"

#include <sys/wait.h>

#include "follow/first_frames.h"
#include "follow/program_start.h"

enum { USER_CODE_64 = 0x33, PEEK_COUNT = 32 };

void zs_task_resume(struct zs_task *task, enum __ptrace_request request)
{
    if (!zs_tracee_is_exiting(task->tid))
        zs_tracee_request(task->tid, request, 0);
}

void zs_task_run_syscall(struct zs_task *task)
{
    task->state = ZS_TASK_AT_SYSCALL;
    zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
}

void zs_task_probe(struct zs_task *task)
{
    task->state = ZS_TASK_PROBING;
    task->expects_trap = true;
    zs_tracee_request(task->tid, PTRACE_SINGLESTEP, 0);
}

void zs_task_detach(struct zs_task *task, struct zs_injector *injector)
{
    pid_t tid = task->tid;
    zs_session_remove(task, injector);
    zs_tracee_request(tid, PTRACE_DETACH, 0);
}

void zs_task_bounce(struct zs_task *task, int signal)
{
    zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
    zs_tracee_request(task->tid, PTRACE_CONT, signal);
}

struct zs_injector zs_task_begin_injection(const struct zs_task *task)
{
    const struct zs_record_options *options = task->session->options;
    return (struct zs_injector){.tid = task->tid,
                                .memory = &task->space->memory,
                                .has_rescue = !options->command && !options->one_thread,
                                .is_alone = options->command && task->space->tasks == 1};
}

void zs_session_end_injection(struct zs_session *session, struct zs_injector *injector)
{
    zs_inject_end(injector);
    uint64_t *kept =
        injector->has_status ? zs_map_insert(&session->early_stops, (uint64_t)injector->tid) : NULL;
    if (kept) {
        *kept = (uint64_t)injector->wait_status;
        session->revisit = injector->tid;
    }
}

/* Runs again the IFUNC resolvers that ran before we looked. */
static void catch_up(struct zs_space *space, struct zs_injector *injector)
{
    struct zs_codemap *code = &space->code;
    space->has_run_unseen = false;
    if (!code->modules->function)
        return;
    zs_codemap_load_all(code);
    zs_vec_each (resolver, &code->resolvers) {
        uint64_t function = zs_inject_function(injector, resolver->start);
        if (function)
            zs_codemap_resolve(code, resolver->start, function);
    }
    zs_inject_end(injector);
}

/* With no end in sight, a mistyped name would be silence. */
static int look_for_names(struct zs_space *space, struct zs_error *error)
{
    const struct zs_session *session = space->session;
    const struct zs_record_options *options = session->options;
    const struct zs_modules *modules = &session->modules;
    if (modules->function || modules->stop_names)
        zs_codemap_load_all(&space->code);
    if (options->command || options->duration_ns)
        return ZS_OK;
    if (!session->writer)
        return modules->matched ? ZS_OK : zs_modules_explain_no_call(modules, error);
    if (!options->stop_at || modules->matched_stop)
        return ZS_OK;
    zs_modules_explain_no_match(modules, options->stop_at, error);
    return ZS_ERR_NOT_FOUND;
}

/* Settles on an engine, at the first stop at which one can be tried. */
static void begin(struct zs_task *task, struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    struct zs_error error;
    int status = session->engine->prepare(task, injector, &error);
    if (status != ZS_OK && session->fallback && !injector->failed) {
        session->result.fallback = error;
        session->engine->end_task(task, injector);
        session->engine->end_space(task->space);
        session->engine->end_session(session);
        session->engine = session->fallback;
        status = session->engine->prepare(task, injector, &error);
    }
    zs_inject_end(injector);
    if (status == ZS_OK && session->writer)
        zs_writer_begin(session->writer, session->engine->name);
    if (status == ZS_OK)
        status = look_for_names(task->space, &error);
    if (status != ZS_OK) {
        zs_session_fail(session, &error);
        return;
    }
    session->begun = true;
    if (session->engine->add_event)
        zs_clock_store(&session->clock, session->writer);
    /* Threads that exist already are numbered now, which is in their order of creation. */
    zs_vec_each (other, &session->tasks)
        zs_task_add_thread(*other);
    if (session->options->started && !session->has_run)
        session->options->started(session->options->context, session->root);
    session->has_run = true;
}

static void check_mode(struct zs_task *task, const struct user_regs_struct *registers)
{
    struct zs_session *session = task->session;
    if (registers->cs == USER_CODE_64) {
        if (registers->eflags & ZS_TRAP_FLAG)
            zs_task_abandon(task, "unsupported", "set the trap flag to step itself");
    } else if (session->has_run) {
        zs_task_abandon(task, "unsupported", "ran 32-bit code");
    } else {
        struct zs_error error;
        zs_error_set(&error, ZS_ERR_UNAVAILABLE, "it is a 32-bit program");
        zs_error_advise(&error, "only x86-64 programs can be traced");
        zs_session_fail(session, &error);
    }
}

static void run_or_release(struct zs_task *task, struct user_regs_struct *registers,
                           struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    if (!task->releasing)
        check_mode(task, registers);
    if (!task->releasing && !session->begun) {
        task->before = *registers;
        begin(task, injector);
    }
    if (!task->is_described) {
        zs_task_describe(task, registers->rsp);
        zs_first_frames_note(task, registers);
    }
    if (!task->releasing && !injector->has_status)
        zs_program_start_note(task, registers);
    if (!task->releasing && task->space->has_run_unseen)
        catch_up(task->space, injector);
    if (injector->has_status)
        return;
    if (!session->has_run && session->options->command) {
        kill(task->pid, SIGKILL); /* it has not run an instruction yet */
        return;
    }
    if (session->writer && !task->releasing &&
        zs_codemap_is_stop_point(&task->space->code, registers->rip)) {
        session->result.has_stopped = true;
        zs_session_end(session);
    }
    if (task->releasing) {
        zs_task_detach(task, injector);
    } else if (zs_syscall_will_restart(registers)) {
        /* Either the call starts again, and is not counted twice, or a signal comes first. */
        zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
    } else {
        session->engine->run(task, registers, injector);
    }
}

/* The task is between two instructions, at a stop where system calls can be made in its name. */
static void proceed(struct zs_task *task, struct user_regs_struct *registers)
{
    struct zs_session *session = task->session;
    if (task->releasing && (!task->space || task->awaits_exec)) {
        zs_task_detach(task, NULL);
        return;
    }
    if (task->awaits_exec) {
        zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
        return;
    }
    if (task->releasing || !task->deferred_until)
        zs_timer_throttle_end(task);
    task->is_parked = session->is_handing_over && !task->releasing;
    if (task->is_parked)
        return;
    if (task->has_stale_breakpoints)
        task->has_stale_breakpoints = !zs_breakpoints_set(&task->breakpoints, task->tid, NULL);
    struct zs_injector injector = zs_task_begin_injection(task);
    run_or_release(task, registers, &injector);
    zs_session_end_injection(session, &injector);
}

static void deliver(struct zs_task *task, const struct user_regs_struct *registers,
                    const siginfo_t *signal)
{
    zs_timer_throttle_consider(task, registers, signal);
    task->state = ZS_TASK_DELIVERING;
    task->before = *registers;
    task->signal = *signal;
    zs_task_bounce(task, signal->si_signo);
}

static void note_handler(struct zs_task *task, const struct user_regs_struct *registers)
{
    if (!task->space || (registers->rip == task->before.rip && registers->rsp == task->before.rsp))
        return;
    zs_task_mark(task, ZS_MARKER_SIGNAL, (uint8_t)task->signal.si_signo);
    zs_life_enter_handler(task);
    zs_scope_enter_handler(&task->scope, &task->space->memory, registers->rsp, task->before.rsp);
}

/* The kernel reports a requested stop ahead of a trap that it has already queued. Letting the task
 * go at that point would hand the trap to the program. */
static bool has_queued_trap(const struct zs_task *task)
{
    siginfo_t queued[PEEK_COUNT];
    struct __ptrace_peeksiginfo_args range = {.nr = PEEK_COUNT};
    long count = ptrace(PTRACE_PEEKSIGINFO, task->tid, &range, queued);
    for (long i = 0; i < count; i++)
        if (queued[i].si_signo == SIGTRAP && queued[i].si_code > 0)
            return true;
    return false;
}

/* Takes the task back from whatever it was doing. Returns true if `signal` was ours. */
static bool take_back(struct zs_task *task, enum zs_stop stop, struct user_regs_struct *registers,
                      siginfo_t *signal)
{
    enum zs_task_state state = task->state;
    task->state = ZS_TASK_IDLE;
    task->expects_trap = false;
    if (task->timing.phase == ZS_TIMING_STOPPED)
        zs_timing_change(task, ZS_TIMING_PAUSED);
    if (state == ZS_TASK_RUNNING)
        return task->session->engine->halt(task, registers, signal);
    if (state == ZS_TASK_DELIVERING && stop != ZS_STOP_EXIT)
        note_handler(task, registers);
    if (state == ZS_TASK_AT_SYSCALL && stop == ZS_STOP_SYSCALL)
        task->session->engine->retire_syscall(task);
    if (state == ZS_TASK_PROBING && signal && signal->si_signo == SIGTRAP && signal->si_code > 0) {
        zs_task_abandon(task, "undecodable", "ran an instruction that cannot be read or decoded");
        return true;
    }
    return false;
}

static void handle_stop(struct zs_task *task, enum zs_stop stop)
{
    struct user_regs_struct registers;
    siginfo_t info;
    bool requested = stop == ZS_STOP_INTERRUPT || stop == ZS_STOP_GROUP;
    if (requested && task->expects_trap && has_queued_trap(task)) {
        task->owed_interrupt = true;
        zs_tracee_request(task->tid, PTRACE_CONT, 0);
        return;
    }
    if (!zs_tracee_get_registers(task->tid, &registers) ||
        (stop == ZS_STOP_SIGNAL && !zs_tracee_get_siginfo(task->tid, &info)))
        return;
    if (stop == ZS_STOP_SIGNAL && info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << 8))
        return; /* killed meanwhile, which is reported next */

    const struct zs_engine *engine = task->session->engine;
    enum zs_task_state state = task->state;
    if (stop == ZS_STOP_SIGNAL && state == ZS_TASK_RUNNING && engine->absorb &&
        engine->absorb(task, &registers, &info))
        return;
    bool ours = take_back(task, stop, &registers, stop == ZS_STOP_SIGNAL ? &info : NULL);
    if (task->owed_interrupt)
        zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
    task->owed_interrupt = false;
    if ((requested || stop == ZS_STOP_SIGNAL) && zs_syscall_failed_by_stop(&registers)) {
        zs_syscall_ask_restart(&registers);
        zs_tracee_set_registers(task->tid, &registers);
    }

    switch (stop) {
    case ZS_STOP_SIGNAL:
        if (!ours)
            deliver(task, &registers, &info);
        else if (!task->held)
            proceed(task, &registers);
        break;
    case ZS_STOP_SYSCALL:
        if (state != ZS_TASK_IN_SYSCALL) {
            zs_syscall_enter(task, &registers);
            break;
        }
        zs_syscall_exit(task, &registers);
        if (zs_syscall_failed_by_stop(&registers))
            zs_task_bounce(task, 0);
        else
            proceed(task, &registers);
        break;
    case ZS_STOP_SPAWN:
    case ZS_STOP_EXEC:
        if (state == ZS_TASK_RUNNING)
            task->before = registers; /* the call's entry was not seen */
        if (stop == ZS_STOP_SPAWN)
            zs_life_spawn(task, &registers);
        else
            zs_life_exec(task);
        task->state = ZS_TASK_IN_SYSCALL;
        zs_tracee_request(task->tid, PTRACE_SYSCALL, 0);
        break;
    case ZS_STOP_EXIT:
        zs_life_exit(task, &registers, state == ZS_TASK_DELIVERING);
        break;
    default:
        if (stop == ZS_STOP_GROUP && !task->releasing) {
            zs_timing_change(task, ZS_TIMING_STOPPED);
            zs_tracee_request(task->tid, PTRACE_LISTEN, 0);
        } else {
            proceed(task, &registers);
        }
    }
}

static void handle_one(struct zs_session *session, pid_t tid, int status)
{
    enum zs_stop stop = zs_stop_of(status);
    struct zs_task *task = stop == ZS_STOP_EXEC ? zs_life_task_after_exec(session, tid)
                                                : zs_session_find(session, tid);
    zs_map_remove(&session->early_stops, (uint64_t)tid);
    session->may_have_orphans |=
        task && (stop == ZS_STOP_EXIT || stop == ZS_STOP_GONE) && zs_life_is_spawning(task);
    if (stop == ZS_STOP_GONE) {
        zs_life_gone(session, task, tid, status);
    } else if (task) {
        session->held_tasks -= task->held;
        task->held = false;
        handle_stop(task, stop);
    } else {
        /* A thread that is killed with its parent may never be told of. */
        uint64_t *kept =
            stop == ZS_STOP_EXIT ? NULL : zs_map_insert(&session->early_stops, (uint64_t)tid);
        if (kept)
            *kept = (uint64_t)status;
        else
            zs_tracee_request(tid, PTRACE_DETACH, 0);
    }
}

void zs_session_handle(struct zs_session *session, pid_t tid, int wait_status)
{
    for (;;) {
        session->revisit = 0;
        handle_one(session, tid, wait_status);
        tid = session->revisit && zs_map_find(&session->early_stops, (uint64_t)session->revisit)
                  ? session->revisit
                  : zs_life_adopt_orphan(session);
        const uint64_t *kept = tid ? zs_map_find(&session->early_stops, (uint64_t)tid) : NULL;
        if (!kept)
            break;
        wait_status = (int)*kept;
    }
    zs_syscall_resume_held(session);
}
