#include "engine/native/engine.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "engine/native/entries.h"
#include "engine/native/other_stacks.h"
#include "engine/native/slot.h"
#include "engine/native/trap.h"

/* A thread that runs freely does not stop at its system calls. These functions lead to the ones
 * that the follower has to see: LeakSanitizer's, and the exec of a privileged program. */
static const char *const hazards[] = {"exit", "execve", NULL};

struct space {
    struct zs_entries entries;
    struct zs_trap_action trap_action;
    bool knows_trap_action, has_been_searched;
    long size; /* as of the last search */
    size_t threads_outside;
};

struct thread {
    struct zs_watch_call call;
    bool inside;
    bool stepping;     /* over an int3 */
    bool is_careful;   /* it has met a hazard */
    uint64_t resolver; /* what it is inside, if that is an IFUNC resolver and not the function */
    struct zs_slot slot;
    uint64_t entered_ns, blocked;
};

static struct space *state_of(struct zs_space *space)
{
    struct space *state = space->engine_state;
    if (!state && (state = space->engine_state = calloc(1, sizeof *state)))
        state->entries.code = &space->code;
    return state;
}

/* Stops every thread that could pass an entry unseen. One that is inside a call need not see it,
 * and one in a system call stops on its way out. */
static void hold_others(const struct zs_task *task)
{
    zs_vec_each (at, &task->session->tasks) {
        const struct zs_task *other = *at;
        if (other != task && other->space == task->space && other->state == ZS_TASK_RUNNING &&
            !((const struct thread *)other->engine_state)->inside)
            zs_tracee_hold(other->tid);
    }
}

static void search(struct zs_task *task)
{
    struct space *space = task->space->engine_state;
    if (!space->has_been_searched && task->session->modules.function) {
        space->has_been_searched = true;
        space->size = zs_tracee_status(task->tid, "VmSize");
        zs_codemap_forget_vanished(&task->space->code);
        zs_codemap_load_all(&task->space->code);
    }
    if (zs_entries_update(&space->entries))
        hold_others(task);
}

static int prepare(struct zs_task *task, struct zs_injector *injector, struct zs_error *error)
{
    struct space *space = state_of(task->space);
    if (task->engine_state)
        return ZS_OK;
    struct thread *thread = space ? calloc(1, sizeof *thread) : NULL;
    if (!thread)
        return zs_fail_memory(error);
    thread->call = (struct zs_watch_call){.pid = task->pid, .tid = task->tid};
    task->engine_state = thread;
    space->threads_outside++;
    if (task->session->modules.function && !space->knows_trap_action)
        zs_trap_action_fetch(&space->trap_action, injector);
    space->knows_trap_action = true;
    return ZS_OK;
}

/* The kernel opens no more counters on such a process. What was counted before is kept. */
static void give_up_on_undumpable(struct zs_task *task)
{
    const struct zs_native *native = task->session->engine_state;
    if (native->has_entered) {
        zs_task_abandon(task, "unreadable", ZS_CAUSE_UNDUMPABLE);
        return;
    }
    struct zs_error error;
    zs_error_set(&error, ZS_ERR_PERMISSION, "process %d " ZS_CAUSE_UNDUMPABLE, task->pid);
    zs_error_advise(&error, "run zenscope as root, or use `count --exact --function`");
    zs_session_fail(task->session, &error);
}

static bool tell(struct zs_task *task,
                 int (*hook)(void *context, struct zs_watch_call *call, struct zs_error *error))
{
    const struct zs_native *native = task->session->engine_state;
    struct thread *thread = task->engine_state;
    struct zs_error error;
    if (thread->resolver || hook(native->options->context, &thread->call, &error) == ZS_OK)
        return true;
    if (error.status == ZS_ERR_PERMISSION && zs_tracee_is_undumpable(task->tid))
        give_up_on_undumpable(task);
    else
        zs_session_fail(task->session, &error);
    return false;
}

static void enter(struct zs_task *task, const struct user_regs_struct *registers, bool is_resolver)
{
    struct zs_native *native = task->session->engine_state;
    struct thread *thread = task->engine_state;
    if (task->session->modules.function && !native->has_met_other_stack)
        native->has_met_other_stack = !zs_task_is_on_own_stack(task, registers);
    thread->resolver = is_resolver ? registers->rip : 0;
    if (!is_resolver && !tell(task, native->options->enter))
        return;
    native->has_entered |= !is_resolver;
    thread->inside = true;
    thread->slot = zs_slot_at(task, registers->rsp);
    thread->entered_ns = 0;
    state_of(task->space)->threads_outside--;
}

static void leave(struct zs_task *task, enum zs_watch_end end, uint64_t now)
{
    struct zs_native *native = task->session->engine_state;
    struct thread *thread = task->engine_state;
    thread->inside = thread->is_careful = false;
    state_of(task->space)->threads_outside++;
    if (thread->resolver)
        return;
    thread->call.end = end;
    thread->call.wall_ns = thread->entered_ns ? now - thread->entered_ns : 0;
    native->result.calls++;
    native->result.unwound += end == ZS_WATCH_UNWOUND;
    native->result.cut += end == ZS_WATCH_CUT;
    native->result.wall_ns += thread->call.wall_ns;
    tell(task, native->options->leave);
}

/* Adds the two lowest: the loader's private copies lie above the C library's. */
static bool add_hazards(const struct zs_codemap *code, struct zs_breakpoints *breakpoints)
{
    for (uint64_t i = 0, floor = 0; i < ZS_COUNT(hazards) - 1; i++) {
        uint64_t lowest = UINT64_MAX;
        zs_map_each (point, &code->stop_points)
            if (point->key > floor)
                lowest = ZS_MIN(lowest, point->key);
        if (lowest == UINT64_MAX || !zs_breakpoints_add(breakpoints, lowest, ZS_ON_EXECUTE))
            return false;
        floor = lowest;
    }
    return true;
}

/* Sets the debug registers for where the thread is, and says how to resume it. */
static int arm(struct zs_task *task, enum __ptrace_request *request, struct zs_error *error)
{
    const struct zs_session *session = task->session;
    const struct zs_native *native = session->engine_state;
    const struct thread *thread = task->engine_state;
    struct space *space = task->space->engine_state;
    zs_entries_plant(&space->entries, space->threads_outside > 0);
    struct zs_breakpoints needed = thread->inside && session->modules.function
                                       ? zs_slot_breakpoints(&thread->slot)
                                       : space->entries.breakpoints;
    struct zs_breakpoints guarded = needed;
    /* Between calls, system calls show new code. The way to a hand-over needs only one entry. */
    bool has_start = session->sequel.engine && needed.count > 0 && !native->is_glob;
    bool may_run_freely =
        (thread->inside || has_start) && !thread->is_careful && !task->deferred_signal;
    bool is_guarded = may_run_freely && !native->options->needs_debug_registers &&
                      add_hazards(&task->space->code, &guarded) &&
                      zs_breakpoints_set(&task->breakpoints, task->tid, &guarded);
    *request = is_guarded || (may_run_freely && thread->inside) ? PTRACE_CONT : PTRACE_SYSCALL;
    if (is_guarded || zs_breakpoints_set(&task->breakpoints, task->tid, &needed) || errno == ESRCH)
        return ZS_OK;
    zs_error_set_errno(error, "cannot set a hardware breakpoint");
    zs_error_advise(error, "`trace --function` and `count --exact --function` need none");
    return ZS_ERR_SYSTEM;
}

/* Runs the instruction that an int3 covers. */
static void step_over(struct zs_task *task, uint64_t address)
{
    struct space *space = task->space->engine_state;
    hold_others(task);
    zs_entries_plant_one(&space->entries, address, false);
    zs_task_resume(task, PTRACE_SINGLESTEP);
    zs_tracee_await_stop(task->tid);
    zs_entries_plant_one(&space->entries, address, true);
}

static void resume(struct zs_task *task, uint64_t address, enum __ptrace_request request)
{
    struct zs_native *native = task->session->engine_state;
    struct thread *thread = task->engine_state;
    zs_tracee_get_blocked(task->tid, &thread->blocked);
    thread->stepping = state_of(task->space)->entries.planted &&
                       zs_landmark_is_entry(zs_codemap_landmark(&task->space->code, address));
    task->state = ZS_TASK_RUNNING;
    task->expects_trap = true;
    if (thread->inside && thread->entered_ns)
        native->result.extra_stops += !thread->resolver;
    else if (thread->inside)
        thread->entered_ns = zs_now_ns();
    if (thread->stepping)
        step_over(task, address);
    else
        zs_task_resume(task, request);
}

static void run(struct zs_task *task, struct user_regs_struct *registers,
                struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    enum __ptrace_request request = PTRACE_SYSCALL;
    struct zs_error error;
    int status = prepare(task, injector, &error);
    if (status == ZS_OK) {
        struct thread *thread = task->engine_state;
        zs_trap_action_observe(&state_of(task->space)->trap_action, task, registers);
        search(task);
        enum zs_landmark landmark = session->modules.function
                                        ? zs_codemap_landmark(&task->space->code, registers->rip)
                                        : ZS_LANDMARK_ENTRY;
        if (!thread->inside && landmark == ZS_LANDMARK_ENTRY && session->sequel.engine) {
            zs_handover_begin(task);
            return;
        }
        if (!thread->inside && zs_landmark_is_entry(landmark))
            enter(task, registers, landmark == ZS_LANDMARK_RESOLVER);
        thread->is_careful |= zs_codemap_is_stop_point(&task->space->code, registers->rip);
        status = arm(task, &request, &error);
    }
    if (status != ZS_OK)
        zs_session_fail(session, &error);
    if (task->releasing)
        zs_task_detach(task, injector);
    else
        resume(task, registers->rip, request);
}

static void end_call(struct zs_task *task, const struct user_regs_struct *registers, uint64_t now)
{
    struct thread *thread = task->engine_state;
    struct space *space = task->space->engine_state;
    enum zs_watch_end end;
    if (!zs_slot_is_left(&thread->slot, task, registers, &end))
        return;
    leave(task, end, now);
    if (thread->resolver && end == ZS_WATCH_RETURNED) {
        zs_entries_plant_one(&space->entries, thread->resolver, false);
        zs_codemap_resolve(&task->space->code, thread->resolver, registers->rax);
    }
    /* The call may have loaded a library. */
    space->has_been_searched &= space->size == zs_tracee_status(task->tid, "VmSize");
}

static bool halt(struct zs_task *task, struct user_regs_struct *registers, siginfo_t *signal)
{
    uint64_t now = zs_now_ns();
    struct thread *thread = task->engine_state;
    struct space *space = task->space->engine_state;
    if (!signal || signal->si_signo != SIGTRAP)
        return false;
    bool at_int3 =
        signal->si_code == SI_KERNEL && zs_map_find(&space->entries.covered, registers->rip - 1);
    bool stepped = signal->si_code == TRAP_TRACE && thread->stepping;
    if (!at_int3 && !stepped && signal->si_code != TRAP_HWBKPT)
        return false;
    if (at_int3) {
        registers->rip--;
        zs_tracee_set_registers(task->tid, registers);
    } else if (thread->inside) {
        end_call(task, registers, now);
    }
    zs_trap_mend(task, space->trap_action, thread->blocked);
    return true;
}

static void remapped(struct zs_space *space, uint64_t start, uint64_t end, enum zs_remapping how)
{
    (void)start, (void)end;
    if (space->engine_state && how == ZS_REMAP_EXECUTABLE)
        state_of(space)->has_been_searched = false;
}

static void forked(struct zs_space *child, struct zs_space *parent)
{
    if (parent->engine_state && state_of(child))
        zs_entries_inherit(&state_of(child)->entries, &state_of(parent)->entries);
}

static bool serve(struct zs_session *session)
{
    const struct zs_watch_options *options = ((struct zs_native *)session->engine_state)->options;
    struct zs_error error;
    uint64_t now = zs_now_ns(), due = session->wake_ns;
    if (!options->tick_ns || !session->begun || now < due)
        return false;
    session->wake_ns = now + options->tick_ns - (due ? (now - due) % options->tick_ns : 0);
    if (due && !session->ending && options->tick(options->context, &error) != ZS_OK)
        zs_session_fail(session, &error);
    return false;
}

static void end_task(struct zs_task *task, struct zs_injector *injector)
{
    (void)injector;
    const struct zs_watch_options *options =
        ((struct zs_native *)task->session->engine_state)->options;
    struct thread *thread = task->engine_state;
    struct space *space = task->space->engine_state;
    if (space && task->releasing)
        zs_entries_plant(&space->entries, false);
    if (!thread || !space)
        return;
    if (thread->inside)
        leave(task, ZS_WATCH_CUT, zs_now_ns());
    space->threads_outside--;
    if (thread->call.data && options->release)
        options->release(options->context, thread->call.data);
    free(thread);
    task->engine_state = NULL;
}

static void end_space(struct zs_space *space)
{
    if (space->engine_state)
        zs_entries_free(&state_of(space)->entries);
    free(space->engine_state);
    space->engine_state = NULL;
}

static void end_session(struct zs_session *session)
{
    session->engine_state = NULL;
}

void zs_native_install(struct zs_native *native, struct zs_session *session, const char *function)
{
    static const struct zs_engine engine = {
        .name = "native",
        .prepare = prepare,
        .run = run,
        .halt = halt,
        .remapped = remapped,
        .forked = forked,
        .serve = serve,
        .end_task = end_task,
        .end_space = end_space,
        .end_session = end_session,
    };
    native->is_glob = function && strpbrk(function, "*?[");
    session->engine = &engine;
    session->engine_state = native;
    session->modules =
        (struct zs_modules){.function = function, .stop_names = function ? hazards : NULL};
}
