#include "engine/stepper/stepper.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/stepper/capture.h"
#include "follow/switches.h"
#include "trace/builder.h"

/* From this count on, a breakpoint after a `rep` is cheaper than a step for each repeat. */
enum { LONG_REPEAT = 8 };
enum { BRANCHES_PER_STAMP = 16 };

struct stepper {
    bool stepping;  /* through `insn`; else it runs freely, outside the chosen function */
    bool repeating; /* `insn` is a `rep` that has begun */
    bool in_resolver;
    unsigned branches;
    struct zs_insn insn;
    struct zs_switch change; /* which it makes, if its kind is not ZS_SWITCH_NONE */
    uint32_t module;
    struct zs_access_plan *plan;
    uint64_t values[ZS_INSN_MAX_VALUES];

    /* A trap of ours while SIGTRAP is blocked would reset the program's handler. */
    bool trap_unblocked, trap_held;
};

static int prepare(struct zs_task *task, struct zs_injector *injector, struct zs_error *error)
{
    (void)injector;
    struct zs_session *session = task->session;
    if (!session->engine_state && !(session->engine_state = zs_builder_new(session->writer)))
        return zs_fail_memory(error);
    if (!task->engine_state && !(task->engine_state = calloc(1, sizeof(struct stepper))))
        return zs_fail_memory(error);
    struct stepper *stepper = task->engine_state;
    if (session->options->memory && !stepper->plan &&
        !(stepper->plan = malloc(sizeof *stepper->plan)))
        return zs_fail_memory(error);
    return ZS_OK;
}

/* False if there are more places to watch than breakpoints. */
static bool watch_landmarks(struct zs_task *task)
{
    struct zs_breakpoints wanted = {0};
    bool fits = true;
    zs_map_each (point, &task->space->code.stop_points)
        fits &= zs_breakpoints_add(&wanted, point->key, ZS_ON_EXECUTE);
    zs_map_each (landmark, &task->space->code.landmarks)
        fits &= zs_breakpoints_add(&wanted, landmark->key, ZS_ON_EXECUTE);
    const struct zs_loaded_module *go = zs_go_load(&task->space->code);
    if (go) {
        fits &= zs_breakpoints_add(&wanted, go->file->go.resume + go->bias, ZS_ON_EXECUTE);
        fits &= zs_breakpoints_add(&wanted, go->file->go.recovery + go->bias, ZS_ON_EXECUTE);
    } else if (task->space->suspensions.calls) {
        return false; /* there is no telling which instruction will resume them */
    }
    return fits && zs_breakpoints_set(&task->breakpoints, task->tid, &wanted);
}

static bool is_at_resumption(const struct zs_codemap *code, uint64_t pc)
{
    const struct zs_loaded_module *go = zs_go_load(code);
    return go && (pc == go->file->go.resume + go->bias || pc == go->file->go.recovery + go->bias);
}

/* Threads that run freely must stop to take on a new breakpoint. */
static void announce_landmarks(struct zs_space *space)
{
    zs_vec_each (task, &space->session->tasks)
        if ((*task)->space == space && (*task)->state == ZS_TASK_RUNNING)
            zs_tracee_request((*task)->tid, PTRACE_INTERRUPT, 0);
}

static void unblock_trap(struct zs_task *task, const struct user_regs_struct *registers)
{
    struct stepper *stepper = task->engine_state;
    /* Setting the mask would cancel the temporary one under which a signal is about to arrive. */
    bool signal_follows = (int)registers->orig_rax >= 0 && (long)registers->rax == -EINTR;
    stepper->trap_unblocked = !signal_follows && zs_tracee_block(task->tid, SIGTRAP, false);
}

static void reblock_trap(struct zs_task *task)
{
    struct stepper *stepper = task->engine_state;
    if (stepper->trap_unblocked)
        zs_tracee_block(task->tid, SIGTRAP, true);
    stepper->trap_unblocked = false;
}

static void requeue_held_trap(struct zs_task *task)
{
    struct stepper *stepper = task->engine_state;
    if (stepper->trap_held)
        syscall(SYS_tgkill, task->pid, task->tid, SIGTRAP);
    stepper->trap_held = false;
}

static void resume(struct zs_task *task, const struct user_regs_struct *registers,
                   enum __ptrace_request request)
{
    unblock_trap(task, registers);
    task->state = ZS_TASK_RUNNING;
    task->expects_trap = true;
    zs_timing_change(task, ZS_TIMING_RUNNING);
    zs_task_resume(task, request);
}

/* Where a call ends, pauses or goes on, and the task may be outside it already. */
static void stamp_edge(struct zs_task *task)
{
    uint64_t now = zs_clock_now(&task->session->clock);
    zs_builder_add_event(task->session->engine_state, task->thread, ZS_EVENT_TIME, &now, 1);
}

static void observe(struct zs_task *task, enum zs_landmark landmark, uint64_t sp)
{
    struct zs_session *session = task->session;
    unsigned change = zs_scope_observe(&task->scope, &task->space->memory, landmark, sp);
    if (change & ZS_SCOPE_LEFT) {
        stamp_edge(task);
        zs_builder_mark(session->engine_state, task->thread, ZS_MARKER_LEAVE, 0);
    }
    if (change & ZS_SCOPE_ENTERED) {
        session->calls++;
        zs_task_mark(task, ZS_MARKER_ENTER, 0);
        zs_timing_stamp(task);
    }
}

static bool fetch(struct zs_task *task, uint64_t address)
{
    struct stepper *stepper = task->engine_state;
    struct zs_region region;
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    if (!zs_codemap_find(&task->space->code, address, &region))
        return false;
    stepper->module = region.module;
    size_t size = zs_memory_read(&task->space->memory, address, bytes, sizeof bytes);
    return zs_insn_decode(bytes, size, address, &stepper->insn) == ZS_DECODE_OK;
}

static bool sets_trap_flag(const struct zs_task *task, const struct user_regs_struct *registers)
{
    const struct stepper *stepper = task->engine_state;
    uint16_t flags = 0;
    if (stepper->insn.traits & ZS_INSN_POPS_FLAGS)
        zs_memory_read(&task->space->memory, registers->rsp, &flags, sizeof flags);
    return flags & ZS_TRAP_FLAG;
}

static void step(struct zs_task *task, struct user_regs_struct *registers)
{
    struct stepper *stepper = task->engine_state;
    const struct zs_insn *insn = &stepper->insn;
    if (stepper->plan && !stepper->repeating) {
        zs_codemap_place_probes(&task->space->code, &stepper->insn, 1);
        zs_access_plan_build(insn, 1, stepper->plan);
        zs_capture_values(task->tid, registers, stepper->plan, false, stepper->values);
        struct zs_repeat resumed = zs_repeats_resume(&task->space->repeats, registers);
        zs_repeat_rewind(&resumed, stepper->values);
    }
    enum zs_switch_kind kind = zs_switch_kind_of(&task->space->code, insn);
    stepper->change = (struct zs_switch){.kind = kind,
                                         .from = registers->rsp,
                                         .owner = zs_switch_has_owner(kind) ? registers->r14 : 0};
    if (insn->flow == ZS_FLOW_SYSCALL) {
        requeue_held_trap(task);
        zs_task_run_syscall(task);
        return;
    }
    struct zs_breakpoints at_end = {1, {{zs_insn_end(insn), ZS_ON_EXECUTE}}};
    bool skip = (insn->traits & ZS_INSN_REPEATS) && registers->rcx >= LONG_REPEAT &&
                zs_breakpoints_set(&task->breakpoints, task->tid, &at_end);
    stepper->stepping = true;
    resume(task, registers, skip ? PTRACE_CONT : PTRACE_SINGLESTEP);
}

static void run(struct zs_task *task, struct user_regs_struct *registers,
                struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    struct zs_error error;
    if (prepare(task, injector, &error) != ZS_OK) {
        zs_session_fail(session, &error);
        zs_task_detach(task, injector);
        return;
    }
    struct stepper *stepper = task->engine_state;
    if (session->options->function && task->space->code.stale) {
        uint64_t changes = task->space->code.landmark_changes;
        zs_codemap_load_all(&task->space->code);
        if (task->space->code.landmark_changes != changes)
            announce_landmarks(task->space);
    }
    enum zs_landmark landmark = zs_codemap_landmark(&task->space->code, registers->rip);
    observe(task, landmark, registers->rsp);
    stepper->in_resolver |= landmark == ZS_LANDMARK_RESOLVER;
    stepper->stepping = false;
    if (!zs_task_is_in_scope(task) && !stepper->in_resolver &&
        !is_at_resumption(&task->space->code, registers->rip) && watch_landmarks(task)) {
        resume(task, registers, PTRACE_SYSCALL);
        return;
    }
    if (!fetch(task, registers->rip)) {
        zs_task_probe(task);
        return;
    }
    const char *obstacle = sets_trap_flag(task, registers)
                               ? "set the trap flag to step itself"
                               : zs_codemap_obstacle(&task->space->code, &stepper->insn);
    if (obstacle) {
        zs_task_abandon(task, "unsupported", obstacle);
        zs_task_detach(task, injector);
        return;
    }
    step(task, registers);
}

static void retire(struct zs_task *task)
{
    struct zs_session *session = task->session;
    struct stepper *stepper = task->engine_state;
    task->scope.last_flow = stepper->insn.flow;
    if (!zs_task_is_in_scope(task))
        return;
    if (session->budget == 0) {
        zs_session_spend_budget(session);
        return;
    }
    session->budget--;
    zs_builder_step(session->engine_state, task->thread, stepper->module, &stepper->insn,
                    stepper->plan ? stepper->values : NULL);
    if (zs_flow_is_branch(stepper->insn.flow) && ++stepper->branches % BRANCHES_PER_STAMP == 0)
        zs_timing_stamp(task);
}

static void hide_pushed_trap_flag(struct zs_task *task, uint64_t sp)
{
    uint16_t flags = 0;
    zs_memory_read(&task->space->memory, sp, &flags, sizeof flags);
    flags &= (uint16_t)~ZS_TRAP_FLAG;
    zs_memory_write(&task->space->memory, sp, &flags, sizeof flags);
}

static void record_switch(struct zs_task *task, uint64_t sp)
{
    struct zs_session *session = task->session;
    struct zs_suspensions *suspensions = &task->space->suspensions;
    struct zs_switch change = ((struct stepper *)task->engine_state)->change;
    size_t calls_before = suspensions->calls;
    bool left;
    change.to = sp;
    change.sequence = ++suspensions->sequence;
    unsigned count = zs_task_switch(task, &change, &left);
    uint64_t values[ZS_SWITCH_VALUES];
    memcpy(values, &change, sizeof change);
    if (left || count)
        stamp_edge(task);
    if (left)
        zs_builder_mark(session->engine_state, task->thread, ZS_MARKER_LEAVE, 0);
    if (count && session->budget > 0)
        zs_builder_add_event(session->engine_state, task->thread, ZS_EVENT_STACK, values, count);
    if (suspensions->calls && !calls_before && !zs_go_load(&task->space->code))
        announce_landmarks(task->space);
}

static void finish_step(struct zs_task *task, struct user_regs_struct *registers)
{
    struct stepper *stepper = task->engine_state;
    const struct zs_insn *insn = &stepper->insn;
    if (stepper->plan)
        zs_capture_values(task->tid, registers, stepper->plan, true, stepper->values);
    if (insn->traits & ZS_INSN_PUSHES_FLAGS)
        hide_pushed_trap_flag(task, registers->rsp);
    retire(task);
    if (insn->flow == ZS_FLOW_NEXT && registers->rip != zs_insn_end(insn) &&
        zs_task_is_in_scope(task)) {
        zs_task_mark(task, ZS_MARKER_GAP, 0);
        zs_writer_truncate(task->session->writer, "unsupported",
                           "one step ran two instructions, as it does after a load of ss");
    }
    if (stepper->change.kind)
        record_switch(task, registers->rsp);
    if (zs_codemap_ends_resolver(&task->space->code, insn)) {
        stepper->in_resolver = false;
        zs_codemap_add_landmark(&task->space->code, registers->rax, ZS_LANDMARK_ENTRY);
        announce_landmarks(task->space);
    }
    observe(task, ZS_LANDMARK_NONE, registers->rsp);
}

static bool halt(struct zs_task *task, struct user_regs_struct *registers, siginfo_t *signal)
{
    struct stepper *stepper = task->engine_state;
    bool trap = signal && signal->si_signo == SIGTRAP;
    bool stepped = trap && signal->si_code == TRAP_TRACE && stepper->stepping;
    bool ours = stepped || (trap && signal->si_code == TRAP_HWBKPT);
    if (trap && signal->si_code <= 0 && stepper->trap_unblocked)
        ours = stepper->trap_held = true;
    reblock_trap(task);
    if (!stepper->stepping)
        return ours;
    /* After a popf, the kernel no longer knows that the trap flag is ours. */
    if (registers->eflags & ZS_TRAP_FLAG) {
        registers->eflags &= ~ZS_TRAP_FLAG;
        zs_tracee_set_registers(task->tid, registers);
    }
    bool moved = registers->rip != stepper->insn.address;
    bool repeats = stepper->insn.traits & ZS_INSN_REPEATS;
    stepper->repeating = repeats && !moved && ours;
    if (repeats && !moved && !ours && stepper->plan && stepper->plan->values_through[0] >= 2)
        zs_repeats_suspend(&task->space->repeats, task->tid, registers, &stepper->insn,
                           stepper->values[stepper->plan->values_through[0] - 2]);
    if (moved || (stepped && !repeats))
        finish_step(task, registers);
    return ours;
}

static void mark(struct zs_task *task, enum zs_marker marker, uint8_t argument)
{
    if (task->session->engine_state)
        zs_builder_mark(task->session->engine_state, task->thread, marker, argument);
}

static void add_event(struct zs_task *task, enum zs_event_kind kind, const uint64_t *values,
                      unsigned count)
{
    if (task->session->engine_state)
        zs_builder_add_event(task->session->engine_state, task->thread, kind, values, count);
}

static void end_task(struct zs_task *task, struct zs_injector *injector)
{
    (void)injector;
    struct stepper *stepper = task->engine_state;
    if (!stepper)
        return;
    requeue_held_trap(task);
    if (task->thread != ZS_NO_THREAD)
        zs_builder_flush(task->session->engine_state, task->thread);
    free(stepper->plan);
    free(stepper);
    task->engine_state = NULL;
}

static void end_session(struct zs_session *session)
{
    if (session->engine_state)
        zs_builder_delete(session->engine_state);
    session->engine_state = NULL;
}

const struct zs_engine zs_stepper_engine = {
    .name = "ptrace",
    .prepare = prepare,
    .run = run,
    .halt = halt,
    .retire_syscall = retire,
    .mark = mark,
    .add_event = add_event,
    .end_task = end_task,
    .end_session = end_session,
};
