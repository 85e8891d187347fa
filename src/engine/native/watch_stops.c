#include "engine/native/watch_stops.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

void zs_watcher_begin_leaving(struct zs_watcher *watcher)
{
    if (watcher->leaving)
        return;
    watcher->leaving = true;
    zs_map_each (entry, &watcher->threads)
        zs_tracee_request((pid_t)entry->key, PTRACE_INTERRUPT, 0);
}

bool zs_watcher_check(struct zs_watcher *watcher, int status)
{
    if (status < 0 && watcher->status == ZS_OK) {
        watcher->status = status;
        watcher->error = watcher->scratch;
        zs_watcher_begin_leaving(watcher);
    }
    return status >= 0;
}

static void check_injection(struct zs_watcher *watcher, pid_t tid,
                            const struct zs_injector *injector)
{
    if (injector->has_status) {
        watcher->lost = tid;
        watcher->lost_status = injector->wait_status;
    }
}

struct zs_watch_thread *zs_watcher_add_thread(struct zs_watcher *watcher, pid_t tid, pid_t pid)
{
    struct zs_watch_thread *thread = calloc(1, sizeof *thread);
    uint64_t *value = thread ? zs_map_insert(&watcher->threads, (uint64_t)tid) : NULL;
    if (!value) {
        free(thread);
        zs_watcher_check(watcher, zs_fail_memory(&watcher->scratch));
        return NULL;
    }
    *value = (uintptr_t)thread;
    thread->call = (struct zs_watch_call){.pid = pid, .tid = tid};
    watcher->root_threads += pid == watcher->root;
    return thread;
}

/* Waits until a thread that is about to stop has done so, and leaves its status to the loop. */
static void await_stop(struct zs_watch_thread *thread)
{
    siginfo_t info;
    TEMP_FAILURE_RETRY(
        waitid(P_PID, (id_t)thread->call.tid, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL));
    thread->may_run = false;
}

/* Stops every thread that could pass an entry unseen. One that is inside a call need not see it,
 * and one in a system call stops on its way out. */
static void hold_others(struct zs_watcher *watcher, const struct zs_watch_space *space)
{
    zs_map_each (entry, &watcher->threads) {
        struct zs_watch_thread *other = zs_watcher_thread(&entry->value);
        if (other->space == space && other->may_run && !other->inside &&
            zs_tracee_request(other->call.tid, PTRACE_INTERRUPT, 0))
            await_stop(other);
    }
}

static void search(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space = thread->space;
    uint64_t version = space->version;
    zs_watcher_check(watcher, zs_watch_space_search(space, thread->call.tid, &watcher->files,
                                                    &watcher->scratch));
    if (space->version != version)
        hold_others(watcher, space);
}

static void enter(struct zs_watcher *watcher, struct zs_watch_thread *thread,
                  const struct zs_watch_entry *entry, uint64_t stack_pointer)
{
    const struct zs_watch_options *options = watcher->options;
    if (!entry->is_resolver && options->enter &&
        !zs_watcher_check(watcher,
                          options->enter(options->context, &thread->call, &watcher->scratch)))
        return;
    thread->inside = true;
    thread->space->threads_outside--;
    thread->resolver = entry->is_resolver ? entry->address : 0;
    thread->slot = stack_pointer;
    thread->popped = false;
    thread->entered_ns = 0;
    zs_memory_read(&thread->space->memory, stack_pointer, &thread->return_address,
                   sizeof thread->return_address);
}

static void leave(struct zs_watcher *watcher, struct zs_watch_thread *thread, enum zs_watch_end end,
                  uint64_t now)
{
    const struct zs_watch_options *options = watcher->options;
    struct zs_watch_result *result = watcher->result;
    if (!thread->inside)
        return;
    thread->inside = false;
    thread->space->threads_outside++;
    if (thread->resolver)
        return;
    thread->call.end = end;
    thread->call.wall_ns = thread->entered_ns ? now - thread->entered_ns : 0;
    result->calls++;
    result->unwound += end == ZS_WATCH_UNWOUND;
    result->cut += end == ZS_WATCH_CUT;
    result->wall_ns += thread->call.wall_ns;
    if (options->leave)
        zs_watcher_check(watcher,
                         options->leave(options->context, &thread->call, &watcher->scratch));
}

void zs_watcher_join_space(struct zs_watch_thread *thread, struct zs_watch_space *space)
{
    thread->space = space;
    space->threads++;
    space->threads_outside++;
}

static void quit_space(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space = thread->space;
    if (!space)
        return;
    leave(watcher, thread, ZS_WATCH_CUT, zs_now_ns());
    thread->space = NULL;
    space->threads_outside--;
    if (--space->threads == 0)
        zs_watch_space_free(space);
}

void zs_watcher_remove_thread(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    quit_space(watcher, thread);
    if (thread->call.data && watcher->options->release)
        watcher->options->release(watcher->options->context, thread->call.data);
    watcher->root_threads -= thread->call.pid == watcher->root;
    zs_map_remove(&watcher->threads, (uint64_t)thread->call.tid);
    free(thread);
}

static void let_go(struct zs_watcher *watcher, struct zs_watch_thread *thread, int signal)
{
    pid_t tid = thread->call.tid;
    if (zs_watch_thread_has_trap_queued(thread)) {
        zs_tracee_request(tid, PTRACE_CONT, signal);
        return;
    }
    if (thread->space) {
        zs_watch_space_plant(thread->space, false);
        zs_watch_thread_arm(thread, ZS_ARMED_NOTHING);
    }
    if (zs_tracee_request(tid, PTRACE_DETACH, signal))
        zs_watcher_remove_thread(watcher, thread);
}

static bool arm(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space = thread->space;
    zs_watch_space_plant(space, space->threads_outside > 0);
    if (zs_watch_thread_arm(thread, thread->inside ? ZS_ARMED_SLOT : ZS_ARMED_ENTRIES))
        return true;
    zs_error_set_errno(&watcher->scratch, "cannot set a hardware breakpoint");
    zs_error_advise(&watcher->scratch, "`zenscope count --exact --function` needs none");
    return zs_watcher_check(watcher, ZS_ERR_UNAVAILABLE);
}

static void resume(struct zs_watcher *watcher, struct zs_watch_thread *thread, int signal)
{
    struct zs_watch_space *space = thread->space;
    if (space && space->needs_setup && !watcher->leaving)
        zs_tracee_request(thread->call.tid, PTRACE_INTERRUPT, 0);
    else if (space && !watcher->leaving)
        arm(watcher, thread);
    if (watcher->leaving) {
        let_go(watcher, thread, signal);
        return;
    }
    if (thread->inside && !thread->entered_ns)
        thread->entered_ns = zs_now_ns();
    thread->may_run = !thread->in_syscall;
    zs_tracee_request(thread->call.tid, space && !thread->inside ? PTRACE_SYSCALL : PTRACE_CONT,
                      signal);
}

/* Runs the instruction that an int3 covers. */
static void step_over(struct zs_watcher *watcher, struct zs_watch_thread *thread,
                      const struct zs_watch_entry *entry)
{
    hold_others(watcher, thread->space);
    zs_watch_entry_plant(thread->space, entry, false);
    if (!thread->entered_ns)
        thread->entered_ns = zs_now_ns();
    thread->stepping = true;
    if (zs_tracee_request(thread->call.tid, PTRACE_SINGLESTEP, 0))
        await_stop(thread);
    zs_watch_entry_plant(thread->space, entry, true);
}

static void end_call(struct zs_watcher *watcher, struct zs_watch_thread *thread,
                     const struct user_regs_struct *registers, uint64_t now)
{
    enum zs_watch_end end;
    if (!zs_watch_thread_has_left(thread, registers, &end)) {
        watcher->result->extra_stops++;
        return;
    }
    leave(watcher, thread, end, now);
    if (thread->resolver && end == ZS_WATCH_RETURNED) {
        zs_watcher_check(watcher, zs_watch_space_resolve(thread->space, thread->resolver,
                                                         registers->rax, &watcher->scratch));
        hold_others(watcher, thread->space);
    } else if (zs_watch_space_has_grown(thread->space)) {
        search(watcher, thread);
    }
}

/* False if the trap is the program's own. */
static bool handle_trap(struct zs_watcher *watcher, struct zs_watch_thread *thread, uint64_t now)
{
    pid_t tid = thread->call.tid;
    struct zs_watch_space *space = thread->space;
    siginfo_t info;
    struct user_regs_struct registers;
    if (!space || !zs_tracee_get_siginfo(tid, &info) || !zs_tracee_get_registers(tid, &registers))
        return false;
    bool at_int3 = info.si_code == SI_KERNEL && space->uses_int3 &&
                   zs_watch_space_entry(space, registers.rip - 1);
    bool stepped = info.si_code == TRAP_TRACE && thread->stepping;
    if (!at_int3 && !stepped && info.si_code != TRAP_HWBKPT)
        return false;
    thread->stepping = false;
    if (at_int3) {
        registers.rip--;
        zs_tracee_set_registers(tid, &registers);
    }

    bool was_inside = thread->inside;
    if (was_inside && at_int3)
        watcher->result->extra_stops++;
    else if (was_inside)
        end_call(watcher, thread, &registers, now);
    struct zs_injector injector = {0};
    zs_watch_thread_mend_signals(thread, &injector);
    check_injection(watcher, tid, &injector);
    if (injector.has_status)
        return true;

    const struct zs_watch_entry *entry = zs_watch_space_entry(space, registers.rip);
    if (entry && !was_inside && !watcher->leaving)
        enter(watcher, thread, entry, registers.rsp);
    if (entry && at_int3 && !watcher->leaving && arm(watcher, thread) && space->planted)
        step_over(watcher, thread, entry);
    else
        resume(watcher, thread, 0);
    return true;
}

static void handle_syscall(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space = thread->space;
    struct user_regs_struct registers;
    if (!space || !zs_tracee_get_registers(thread->call.tid, &registers))
        return;
    thread->in_syscall = !thread->in_syscall && registers.rax == (uint64_t)-ENOSYS;
    if (thread->in_syscall)
        return;
    switch (registers.orig_rax) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        if (registers.rdx & PROT_EXEC)
            search(watcher, thread);
        break;
    case SYS_munmap:
        if (zs_watch_space_has_entry_in(space, registers.rdi, registers.rsi))
            search(watcher, thread);
        break;
    case SYS_rt_sigaction:
        if (registers.rdi == SIGTRAP && registers.rsi && registers.rax == 0)
            zs_memory_read(&space->memory, registers.rsi, &space->trap_action,
                           sizeof space->trap_action);
        break;
    case SYS_rt_sigprocmask:
    case ZS_NO_SYSCALL: /* rt_sigreturn */
        zs_tracee_get_blocked(thread->call.tid, &thread->blocked);
        break;
    default:
        break;
    }
}

static void announce_start(struct zs_watcher *watcher)
{
    const struct zs_watch_options *options = watcher->options;
    if (watcher->started)
        return;
    watcher->started = true;
    if (options->started)
        options->started(options->context, watcher->root);
    uint64_t now = zs_now_ns();
    watcher->deadline_ns = options->duration_ns ? now + options->duration_ns : 0;
    watcher->tick_due_ns = options->tick_ns ? now + options->tick_ns : 0;
}

/* The thread has a new program, and no debug registers. */
static void handle_exec(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space;
    /* Of all the actions, only "ignore" survives an exec. */
    bool ignores_trap = thread->space && thread->space->trap_action.handler == (uint64_t)SIG_IGN;
    quit_space(watcher, thread);
    thread->armed = ZS_ARMED_NOTHING;
    thread->armed_version = 0;
    if (!zs_watcher_check(watcher,
                          zs_watch_space_new(thread->call.tid, NULL, &space, &watcher->scratch)))
        return;
    space->trap_action.handler = (uint64_t)(ignores_trap ? SIG_IGN : SIG_DFL);
    zs_watcher_join_space(thread, space);
    zs_tracee_get_blocked(thread->call.tid, &thread->blocked);
    search(watcher, thread);
    announce_start(watcher);
}

static uint64_t clone_flags(const struct zs_watch_thread *parent)
{
    struct user_regs_struct registers;
    uint64_t flags = 0;
    if (!zs_tracee_get_registers(parent->call.tid, &registers))
        return 0;
    if (registers.orig_rax == SYS_clone3)
        zs_memory_read(&parent->space->memory, registers.rdi, &flags, sizeof flags);
    return registers.orig_rax == SYS_vfork   ? CLONE_VM
           : registers.orig_rax == SYS_clone ? registers.rdi
                                             : flags;
}

static void handle_spawn(struct zs_watcher *watcher, struct zs_watch_thread *parent)
{
    unsigned long message;
    if (!parent->space || !zs_tracee_get_message(parent->call.tid, &message))
        return;
    pid_t tid = (pid_t)message;
    struct zs_watch_thread *child = zs_watcher_thread(zs_map_find(&watcher->threads, message));
    if (!child && (zs_tracee_status(tid, "TracerPid") <= 0 ||
                   !(child = zs_watcher_add_thread(watcher, tid, 0))))
        return; /* it has already been killed */
    uint64_t flags = clone_flags(parent);
    child->call.pid = flags & CLONE_THREAD ? parent->call.pid : tid;
    watcher->root_threads += child->call.pid == watcher->root;
    struct zs_watch_space *space = parent->space;
    if (flags & CLONE_VM || zs_watch_space_new(tid, parent->space, &space, NULL) == ZS_OK)
        zs_watcher_join_space(child, space);
    if (child->is_orphan) {
        child->is_orphan = false;
        zs_tracee_get_blocked(tid, &child->blocked);
        resume(watcher, child, 0);
    }
}

static void handle_interrupt(struct zs_watcher *watcher, struct zs_watch_thread *thread)
{
    struct zs_watch_space *space = thread->space;
    if (!zs_watch_thread_has_trap_queued(thread))
        zs_tracee_get_blocked(thread->call.tid, &thread->blocked);
    if (space && space->needs_setup && !watcher->leaving) {
        struct zs_injector injector = {0};
        space->needs_setup = false;
        zs_watcher_check(watcher, zs_watch_thread_catch_up(thread, &injector, &watcher->scratch));
        check_injection(watcher, thread->call.tid, &injector);
        if (injector.has_status)
            return;
        announce_start(watcher);
    }
    resume(watcher, thread, 0);
}

static void note_root_ended(struct zs_watcher *watcher, int wait_status)
{
    watcher->result->ended = true;
    watcher->result->wait_status = wait_status;
    zs_watcher_begin_leaving(watcher);
}

void zs_watcher_handle_end(struct zs_watcher *watcher, struct zs_watch_thread *thread,
                           int wait_status)
{
    bool was_root = thread->call.pid == watcher->root;
    zs_tracee_request(thread->call.tid, PTRACE_DETACH, 0);
    zs_watcher_remove_thread(watcher, thread);
    if (was_root && !watcher->root_threads && !watcher->options->command && !watcher->leaving)
        note_root_ended(watcher, wait_status);
}

/* An exec gives the thread that made it the id of the process. */
static struct zs_watch_thread *rename_after_exec(struct zs_watcher *watcher, pid_t tid)
{
    unsigned long former = (unsigned long)tid;
    zs_tracee_get_message(tid, &former);
    struct zs_watch_thread *thread = zs_watcher_thread(zs_map_find(&watcher->threads, former));
    struct zs_watch_thread *leader =
        zs_watcher_thread(zs_map_find(&watcher->threads, (uint64_t)tid));
    if (!thread || thread == leader)
        return leader;
    if (leader)
        zs_watcher_remove_thread(watcher, leader);
    zs_map_remove(&watcher->threads, former);
    *zs_map_insert(&watcher->threads, (uint64_t)tid) = (uintptr_t)thread; /* no growth is needed */
    thread->call.tid = tid;
    return thread;
}

static void handle_stop(struct zs_watcher *watcher, struct zs_watch_thread *thread, int wait_status,
                        uint64_t now)
{
    unsigned long message = 0;
    thread->may_run = false;
    switch (zs_stop_of(wait_status)) {
    case ZS_STOP_GONE:
        zs_watcher_handle_end(watcher, thread, wait_status);
        return;
    case ZS_STOP_EXIT:
        zs_tracee_get_message(thread->call.tid, &message);
        zs_watcher_handle_end(watcher, thread, (int)message);
        return;
    case ZS_STOP_SIGNAL:
        watcher->result->extra_stops += thread->inside && WSTOPSIG(wait_status) != SIGTRAP;
        if (WSTOPSIG(wait_status) != SIGTRAP || !handle_trap(watcher, thread, now))
            resume(watcher, thread, WSTOPSIG(wait_status));
        return;
    case ZS_STOP_INTERRUPT:
        handle_interrupt(watcher, thread);
        return;
    case ZS_STOP_GROUP:
        if (watcher->leaving)
            break;
        zs_tracee_request(thread->call.tid, PTRACE_LISTEN, 0);
        return;
    case ZS_STOP_SYSCALL:
        handle_syscall(watcher, thread);
        break;
    case ZS_STOP_SPAWN:
        watcher->result->extra_stops += thread->inside;
        handle_spawn(watcher, thread);
        break;
    case ZS_STOP_EXEC:
        handle_exec(watcher, thread);
        break;
    }
    resume(watcher, thread, 0);
}

void zs_watcher_handle(struct zs_watcher *watcher, pid_t tid, int wait_status)
{
    uint64_t now = zs_now_ns();
    enum zs_stop stop = zs_stop_of(wait_status);
    struct zs_watch_thread *thread =
        stop == ZS_STOP_EXEC ? rename_after_exec(watcher, tid)
                             : zs_watcher_thread(zs_map_find(&watcher->threads, (uint64_t)tid));
    if (thread)
        handle_stop(watcher, thread, wait_status, now);
    else if (stop != ZS_STOP_GONE && stop != ZS_STOP_EXIT &&
             (thread = zs_watcher_add_thread(watcher, tid, 0)))
        thread->is_orphan = true;
    else if (stop != ZS_STOP_GONE)
        zs_tracee_request(tid, PTRACE_DETACH, 0);
    if (stop == ZS_STOP_GONE && tid == watcher->root)
        note_root_ended(watcher, wait_status);
}
