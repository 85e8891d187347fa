#include "engine/recompile/engine.h"

#include <stdio.h>
#include <sys/stat.h>

#include "engine/recompile/limits.h"
#include "engine/recompile/misaligned.h"
#include "engine/recompile/record_filter.h"
#include "engine/recompile/recover.h"
#include "engine/recompile/reuse.h"
#include "engine/recompile/stamps.h"
#include "engine/recompile/translate.h"
#include "engine/recompile/vet.h"

enum { FIRST_X32_SYSCALL = 512 };

static enum zs_translated translation_at(void *cache, uint64_t pc)
{
    const struct zs_target *target = zs_code_cache_find(cache, pc);
    if (!target || !target->entry)
        return ZS_UNTRANSLATED;
    return target->round > 0 ? ZS_TRANSLATED_HOT : ZS_TRANSLATED;
}

/* 0 if what it translates would be of no use to another process: these options put addresses of one
 * space into the code, or make its paths end at them. */
static uint64_t program_of(const struct zs_space *space, pid_t tid)
{
    const struct zs_record_options *options = space->session->options;
    char path[64];
    struct stat program;
    if (zs_session_is_scoped(space->session) || options->memory || options->stop_at ||
        options->stop_address)
        return 0;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return stat(path, &program) == 0 ? program.st_ino : 0;
}

static int open_cache(struct zs_space *space, struct zs_injector *injector, struct zs_error *error)
{
    uint64_t program = program_of(space, injector->tid);
    struct zs_code_cache *used =
        zs_reuse_take(space->session->engine_state, program, space, injector);
    struct zs_code_cache *cache = space->engine_state = used ? used : calloc(1, sizeof *cache);
    if (!cache)
        return zs_fail_memory(error);
    cache->space = space;
    cache->program = program;
    cache->is_tied = program == 0;
    cache->recompiler = space->session->engine_state;
    cache->fetcher =
        (struct zs_fetcher){.code = &space->code, .decoder = &cache->recompiler->decoder};
    bool has_values = cache->recompiler->has_values;
    cache->selector =
        (struct zs_selector){.fetcher = &cache->fetcher,
                             .max_insns = has_values ? ZS_PLAN_MAX_INSNS : ZS_PATH_MAX_INSNS,
                             .passes_transfers = !has_values,
                             .translation_at = translation_at,
                             .context = cache};
    if (used)
        return ZS_OK;
    int status = zs_agent_open(&cache->agent, space, injector, error);
    cache->units.transient = zs_units_add(&cache->units, (struct zs_unit){0});
    if (status == ZS_OK && !cache->units.transient)
        status = zs_fail_memory(error);
    cache->exhausted = status != ZS_OK;
    return status;
}

static int prepare(struct zs_task *task, struct zs_injector *injector, struct zs_error *error)
{
    struct zs_session *session = task->session;
    if (task->engine_state)
        return ZS_OK;
    if (!session->engine_state) {
        struct zs_recompiler *recompiler = session->engine_state = calloc(1, sizeof *recompiler);
        if (!recompiler)
            return zs_fail_memory(error);
        recompiler->has_fast_loop = __builtin_cpu_is("amd");
        recompiler->is_scoped = zs_session_is_scoped(session);
        recompiler->has_values = session->options->memory;
    }
    if (!task->space->engine_state)
        ZS_TRY(open_cache(task->space, injector, error));
    struct zs_code_cache *cache = task->space->engine_state;
    struct zs_buffer *buffer = cache->exhausted ? NULL : calloc(1, sizeof *buffer);
    int status =
        buffer ? zs_buffer_open(buffer, task, cache, injector, error) : zs_fail_memory(error);
    if (status == ZS_OK)
        task->engine_state = buffer;
    else
        free(buffer);
    return status;
}

static void give_up(struct zs_task *task, struct zs_injector *injector, const char *cause)
{
    if (injector->failed)
        return; /* it has been killed */
    zs_task_abandon(task, "unsupported", cause);
    zs_task_detach(task, injector);
}

static void give_up_for(struct zs_task *task, struct zs_injector *injector,
                        const struct zs_error *error)
{
    if (injector->failed)
        return;
    zs_task_abandon_for(task, "unsupported", "could not be given a code cache", error);
    zs_task_detach(task, injector);
}

static void enter(struct zs_task *task, struct user_regs_struct *registers, uint64_t entry)
{
    struct zs_buffer *buffer = task->engine_state;
    *zs_field(&buffer->block, ZS_BLOCK_APP_R10) = registers->r10;
    *zs_field(&buffer->block, ZS_BLOCK_APP_R11) = registers->r11;
    *zs_word(&buffer->block, ZS_BLOCK_ASK_FROM) = task->deferred_signal ? 0 : FIRST_X32_SYSCALL;
    registers->r11 = zs_buffer_rewind(buffer) - sizeof(uint32_t);
    zs_record_filter_tell_thread(task, &buffer->block);
    uint64_t pc = registers->rip;
    registers->rip = entry;
    zs_stamps_enter(task, &buffer->block, pc, registers);
    registers->gs_base = buffer->block.address;
    registers->orig_rax = ZS_NO_SYSCALL;
    if (!zs_tracee_set_registers(task->tid, registers))
        return;
    task->state = ZS_TASK_RUNNING;
    zs_task_resume(task, PTRACE_CONT);
}

static void run(struct zs_task *task, struct user_regs_struct *registers,
                struct zs_injector *injector)
{
    struct zs_error error;
    if (registers->gs_base != 0) {
        give_up(task, injector, ZS_CAUSE_GS);
        return;
    }
    if (prepare(task, injector, &error) != ZS_OK) {
        give_up_for(task, injector, &error);
        return;
    }
    struct zs_buffer *buffer = task->engine_state;
    struct zs_code_cache *cache = task->space->engine_state;
    const char *obstacle = NULL;
    cache->agent.failure.status = ZS_OK;
    if (cache->may_have_arrivals) {
        zs_inject_end(injector); /* it may have borrowed part of the vdso */
        zs_reuse_restore_units(cache);
    }
    const struct zs_target *target =
        zs_translate(cache, registers->rip, false, injector, &obstacle);
    bool in_place = buffer->wants_syscall_at == registers->rip;
    bool faults = buffer->faults_at == registers->rip;
    buffer->wants_syscall_at = buffer->faults_at = 0;
    zs_inject_end(injector);
    if (injector->failed)
        return;
    const char *limit = zs_limits_vet_stack(task);
    if (!target && cache->agent.failure.status != ZS_OK) {
        give_up_for(task, injector, &cache->agent.failure);
    } else if (limit || (!target && obstacle)) {
        give_up(task, injector, limit ? limit : obstacle);
    } else if (!target || faults) {
        zs_task_probe(task);
    } else if (in_place) {
        buffer->syscall_id = target->first_id;
        zs_task_run_syscall(task);
    } else {
        buffer->resumed = zs_repeats_resume(&task->space->repeats, registers);
        enter(task, registers, target->entry);
    }
}

/* Code that was translated before the program set PR_SET_TSC still has its stamps. */
static bool skip_stamp(struct zs_code_cache *cache, struct user_regs_struct *registers)
{
    enum { RDTSC_LENGTH = 2 };
    const struct zs_arena *arena = zs_code_cache_arena_at(cache, registers->rip);
    struct zs_mark mark;
    if (!arena || !zs_arena_state_at(arena, registers->rip, &mark) ||
        !(mark.flags & ZS_MARK_SPILLED_BASE) || mark.reg != ZS_NO_GPR)
        return false;
    registers->rip += RDTSC_LENGTH;
    registers->rax = registers->rdx = 0;
    return true;
}

static bool absorb(struct zs_task *task, struct user_regs_struct *registers,
                   const siginfo_t *signal)
{
    struct zs_code_cache *cache = task->space->engine_state;
    bool misaligned = signal->si_signo == SIGBUS && signal->si_code == BUS_ADRALN;
    bool forbidden = signal->si_signo == SIGSEGV && signal->si_code == SI_KERNEL;
    if (!(misaligned && zs_misaligned_emulate(cache, registers)) &&
        !(forbidden && skip_stamp(cache, registers)))
        return false;
    zs_tracee_set_registers(task->tid, registers);
    /* This stop has used up any that was asked for. */
    if (task->releasing || task->deferred_signal)
        zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
    zs_task_resume(task, PTRACE_CONT);
    return true;
}

/* The kernel reports some signals with the address of the instruction. */
static void fix_signal_address(struct zs_task *task, siginfo_t *signal, uint64_t pc)
{
    struct zs_code_cache *cache = task->space->engine_state;
    int number = signal->si_signo;
    bool has_address =
        number == SIGILL || number == SIGFPE || number == SIGTRAP || number == SIGSYS;
    if (has_address && signal->si_code > 0 &&
        zs_code_cache_arena_at(cache, (uint64_t)signal->si_addr)) {
        signal->si_addr = (void *)pc;
        zs_tracee_set_siginfo(task->tid, signal);
    }
}

/* The program may be able to run code that we cannot read, or may never have reached it. */
static const char *vet_comparison(struct zs_code_cache *cache, const siginfo_t *signal,
                                  uint64_t rip)
{
    if (!signal || signal->si_code <= 0 ||
        (signal->si_signo != SIGSEGV && signal->si_signo != SIGBUS))
        return NULL;
    const struct zs_arena *arena = zs_code_cache_arena_at(cache, rip);
    struct zs_mark mark;
    bool compares =
        arena && zs_arena_state_at(arena, rip, &mark) && (mark.flags & ZS_MARK_FLAGS_IN_AX);
    return compares ? "has code that can change and that it cannot read" : NULL;
}

static bool halt(struct zs_task *task, struct user_regs_struct *registers, siginfo_t *signal)
{
    struct zs_code_cache *cache = task->space->engine_state;
    struct zs_buffer *buffer = task->engine_state;
    bool has_put_events = registers->rip == zs_agent_label(&cache->agent, zs_runtime_events_put);
    const char *cause = vet_comparison(cache, signal, registers->rip);
    if (!zs_recover(cache, buffer, registers))
        zs_record_filter_report_damage(task);
    zs_stamps_halt(task, &buffer->block, has_put_events, registers);
    registers->gs_base = 0;
    zs_tracee_set_registers(task->tid, registers);
    if (!signal)
        return false;
    cause = cause ? cause : zs_limits_vet_fault(task, signal);
    if (cause) {
        /* The instruction runs again once our memory is gone, which is with the last thread. */
        zs_task_abandon(task, "unsupported", cause);
        zs_task_hold(task);
        return true;
    }
    fix_signal_address(task, signal, registers->rip);
    /* The program has set the trap flag, and the instruction that trapped was one of ours. */
    return signal->si_signo == SIGTRAP && signal->si_code == TRAP_TRACE &&
           (registers->eflags & ZS_TRAP_FLAG);
}

static void retire_syscall(struct zs_task *task)
{
    uint32_t record = ((const struct zs_buffer *)task->engine_state)->syscall_id;
    zs_record_filter(task, &record, 1);
}

static void mark(struct zs_task *task, enum zs_marker marker, uint8_t argument)
{
    uint32_t word = zs_marker_word(marker, argument);
    zs_writer_append(task->session->writer, task->thread, &word, 1);
}

static void add_event(struct zs_task *task, enum zs_event_kind kind, const uint64_t *values,
                      unsigned count)
{
    zs_writer_add_event(task->session->writer, task->thread, kind, values, count);
}

static void remapped(struct zs_space *space, uint64_t start, uint64_t end, enum zs_remapping how)
{
    struct zs_code_cache *cache = space->engine_state;
    if (!cache || cache->exhausted || end <= start)
        return;
    zs_code_cache_drop_range(cache, start, end);
    zs_fetcher_forget(&cache->fetcher, start, end);
    cache->may_have_arrivals |= how == ZS_REMAP_EXECUTABLE;
    if (how == ZS_REMAP_EXECUTABLE)
        zs_agent_watch(&cache->agent, start, end);
    if (how == ZS_REMAP_GONE)
        zs_agent_unwatch(&cache->agent, start, end);
    zs_vec_each (task, &space->session->tasks)
        if (cache->exhausted && (*task)->space == space)
            zs_task_abandon(*task, "unsupported", "filled the code cache");
}

/* False if the thread has to be stopped for it. */
static bool answer(struct zs_task *task, uint32_t kind)
{
    struct zs_code_cache *cache = task->space->engine_state;
    struct zs_window *block = &((struct zs_buffer *)task->engine_state)->block;
    uint64_t pc = *zs_field(block, ZS_BLOCK_PC);
    if (kind == ZS_KIND_RESOLVED) {
        uint64_t function = *zs_field(block, ZS_BLOCK_RAX);
        if (zs_codemap_landmark(&task->space->code, function) != ZS_LANDMARK_ENTRY) {
            zs_codemap_add_landmark(&task->space->code, function, ZS_LANDMARK_ENTRY);
            zs_code_cache_drop_range(cache, function, function + 1);
        }
        return true;
    }
    if (kind > ZS_KIND_STALE)
        return false;
    if (kind == ZS_KIND_STALE) {
        zs_code_cache_drop_entry(cache, *zs_field(block, ZS_BLOCK_RESUME));
        struct zs_range renamed = zs_codemap_note_change(&cache->space->code, pc);
        if (renamed.end)
            zs_code_cache_drop_range(cache, renamed.start, renamed.end);
    }
    const char *obstacle = NULL;
    const struct zs_target *target =
        zs_translate(cache, pc, kind == ZS_KIND_INDIRECT, NULL, &obstacle);
    if (!target)
        return false;
    *zs_field(block, ZS_BLOCK_RESUME) = target->entry;
    return true;
}

static bool serve_group(struct zs_buffer *first)
{
    bool busy = false;
    for (struct zs_buffer *buffer = first; buffer; buffer = buffer->next_in_group) {
        struct zs_task *task = buffer->task;
        if (task->state != ZS_TASK_RUNNING)
            continue;
        zs_buffer_collect(buffer);
        _Atomic uint32_t *request = zs_word(&buffer->block, ZS_BLOCK_REQUEST);
        if (*request != ZS_REQUEST_POSTED)
            continue;
        busy = true;
        if (answer(task, *zs_word(&buffer->block, ZS_BLOCK_KIND))) {
            zs_buffer_answer(buffer);
        } else {
            *request = ZS_REQUEST_TAKEN;
            zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
        }
    }
    return busy;
}

static bool serve(struct zs_session *session)
{
    struct zs_recompiler *recompiler = session->engine_state;
    bool busy = false;
    for (size_t word = 0; recompiler && word < ZS_DOORBELL_GROUPS / 64; word++) {
        _Atomic uint64_t *groups = &session->doorbell.page->groups[word];
        uint64_t rung = *groups ? atomic_exchange(groups, 0) : 0;
        if (session->needs_polling)
            rung = UINT64_MAX;
        for (; rung; rung &= rung - 1)
            busy |= serve_group(recompiler->groups[word * 64 + (size_t)__builtin_ctzll(rung)]);
    }
    return busy;
}

static bool work(struct zs_session *session)
{
    return session->engine_state && zs_translate_hot(session->engine_state);
}

static void end_task(struct zs_task *task, struct zs_injector *injector)
{
    struct zs_code_cache *cache = task->space->engine_state;
    if (task->engine_state)
        zs_buffer_close(task->engine_state, cache);
    free(task->engine_state);
    task->engine_state = NULL;
    if (!cache)
        return;
    cache->is_tied |= task->releasing || injector;
    if (task->space->tasks == 1 && !task->releasing)
        zs_vet_code(task, 0, UINT64_MAX);
    if (injector)
        zs_shared_unmap(&cache->agent.shared, injector);
}

static void end_space(struct zs_space *space)
{
    struct zs_code_cache *cache = space->engine_state;
    if (!cache)
        return;
    if (cache->recompiler->sampling.cache == cache)
        cache->recompiler->sampling.cache = NULL;
    zs_reuse_keep(cache);
    space->engine_state = NULL;
}

static void end_session(struct zs_session *session)
{
    struct zs_recompiler *recompiler = session->engine_state;
    if (recompiler) {
        zs_vec_free(&recompiler->shapes);
        zs_decoder_free(&recompiler->decoder);
        zs_reuse_end(recompiler);
        zs_routes_free(&recompiler->routes);
    }
    free(recompiler);
    session->engine_state = NULL;
}

const struct zs_engine zs_recompile_engine = {
    .name = "recompile",
    .prepare = prepare,
    .run = run,
    .absorb = absorb,
    .halt = halt,
    .retire_syscall = retire_syscall,
    .object_to_syscall = zs_vet_syscall,
    .mark = mark,
    .add_event = add_event,
    .remapped = remapped,
    .serve = serve,
    .work = work,
    .end_task = end_task,
    .end_space = end_space,
    .end_session = end_session,
};
