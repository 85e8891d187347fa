#include "analysis/crash.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/folding.h"
#include "analysis/trace_profile.h"
#include "base/util.h"

/* How far back to look, in instructions, so that a crash after hours is shown at once. */
#define STACK_WINDOW UINT64_C(200000000)
#define PATH_WINDOW UINT64_C(4000000)

struct entry {
    uint32_t id, next;
    uint8_t kind;
};

/* Steps, oldest or outermost first, and beside each what makes it equal to another. */
struct history {
    const struct zs_recording *recording;
    const struct zs_query *query;
    ZS_VEC(struct entry)
    entries;
    ZS_VEC(uint64_t) keys;
    uint64_t end;      /* the thread's length */
    uint32_t previous; /* the instruction that ran last, or where the next frame out was */
    bool out_of_memory;
};

/* The program's own death before that of a child, and a broken pipe last. */
static int rank_crash(const struct zs_recording *recording, const struct zs_trace_crash *crash)
{
    const struct zs_reader_thread *threads = recording->info->threads;
    return threads[crash->thread].thread.pid == threads->thread.pid ? 2 : crash->signal != SIGPIPE;
}

int zs_recording_find_crash(const struct zs_recording *recording, uint32_t thread,
                            struct zs_trace_crash *crash, struct zs_error *error)
{
    const struct zs_trace_info *info = recording->info;
    /* SIGKILL leaves no record, and the other threads of a process die with it. */
    *crash = (struct zs_trace_crash){.thread = thread == ZS_ALL_THREADS ? 0 : thread,
                                     .signal = zs_recording_fatal_signal(recording)};
    int best = -1;
    for (size_t i = 0; i < info->crash_count; i++) {
        const struct zs_trace_crash *stored = &info->crashes[i];
        if ((thread == ZS_ALL_THREADS || stored->thread == thread) &&
            rank_crash(recording, stored) > best) {
            best = rank_crash(recording, stored);
            *crash = *stored;
        }
    }
    if (best >= 0 || (crash->signal && info->thread_count))
        return ZS_OK;
    zs_error_set(error, ZS_ERR_NOT_FOUND, "%s holds no crash: no signal killed the program",
                 recording->name);
    zs_error_advise(error, "`--view insns --last N` shows how each thread ended");
    return ZS_ERR_NOT_FOUND;
}

struct handler_search {
    const struct zs_trace_crash *handled;
    uint64_t end; /* the thread's length */
    struct zs_fault *fault;
    bool is_found;
};

/* A handler may also restore the default action and return, to have the instruction fault again. */
static void find_last_handler(void *context, const struct zs_frame *frame, uint64_t position,
                              enum zs_leaving how)
{
    struct handler_search *search = context;
    const struct zs_trace_crash *handled = search->handled, *crash = &search->fault->signal;
    if (search->is_found || position != search->end || frame->kind != ZS_CALL_SIGNAL ||
        frame->signal != handled->signal)
        return;
    bool repeats = crash->thread == handled->thread && crash->rip == handled->rip &&
                   memcmp(crash->gprs, handled->gprs, sizeof crash->gprs) == 0;
    search->is_found = repeats || how == ZS_LEAVE_UNFINISHED;
    if (search->is_found)
        *search->fault = (struct zs_fault){repeats ? *crash : *handled, frame->entered};
}

int zs_recording_find_fault(const struct zs_recording *recording,
                            const struct zs_trace_crash *crash, struct zs_fault *fault,
                            struct zs_error *error)
{
    const struct zs_trace_info *info = recording->info;
    *fault = (struct zs_fault){*crash, info->threads[crash->thread].instructions};
    if (info->fault_count == 0)
        return ZS_OK;
    struct zs_recording whole = zs_recording_whole(recording);
    struct zs_stacks *stacks = zs_stacks_new(&whole);
    int status = stacks ? ZS_OK : zs_fail_memory(error);
    struct handler_search search = {.fault = fault};
    const struct zs_stack_visitor visitor = {.leave = find_last_handler, .context = &search};
    for (size_t i = 0; status == ZS_OK && i < info->fault_count && !search.is_found; i++) {
        const struct zs_reader_thread *thread = &info->threads[info->faults[i].thread];
        search.handled = &info->faults[i];
        search.end = thread->instructions;
        if (thread->thread.pid == info->threads[crash->thread].thread.pid)
            status = zs_stacks_walk(stacks, search.handled->thread, STACK_WINDOW, &visitor, error);
    }
    zs_stacks_delete(stacks);
    return status;
}

static int note_handler(void *context, uint32_t thread, const struct zs_run *run,
                        const struct zs_cursor *cursor)
{
    (void)thread, (void)cursor;
    struct zs_fault *fault = context;
    if (!run->count && run->marker == ZS_MARKER_SIGNAL && run->argument == fault->signal.signal)
        fault->position = run->position;
    return ZS_OK;
}

int zs_recording_find_last_fault(const struct zs_recording *recording, struct zs_notes *notes,
                                 struct zs_fault *fault, struct zs_error *error)
{
    const struct zs_trace_info *info = recording->info;
    *fault = (struct zs_fault){info->faults[info->fault_count - 1], UINT64_MAX};
    const struct zs_query query = {.thread = fault->signal.thread};
    struct zs_recording whole = zs_recording_whole(recording);
    ZS_TRY(zs_recording_each_run(&whole, &query, note_handler, fault, error));
    if (fault->position == UINT64_MAX)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "the program handled a fault, but outside what %s recorded",
                       recording->name);
    zs_note(notes,
            "no fault killed the program; this is the last that thread %" PRIu32
            " handled, at position %" PRIu64 ", as Go does to panic",
            fault->signal.thread, fault->position);
    return ZS_OK;
}

/* It did not retire, so the trace has its bytes only if it lies in a path that ran before. */
const uint8_t *zs_crash_code(const struct zs_recording *recording,
                             const struct zs_trace_crash *crash, size_t *size)
{
    const struct zs_trace_info *info = recording->info;
    if (!crash->has_registers || crash->module >= info->module_count)
        return NULL;
    uint64_t address = crash->rip - crash->bias;
    for (uint32_t id = info->insn_count; id-- > 0;) {
        if (zs_recording_address(recording, id) == address &&
            info->insns[id].module == crash->module) {
            *size = info->insns[id].length;
            return zs_trace_insn_bytes(info, id);
        }
    }
    struct zs_image *image =
        zs_program_image(recording->program, recording->modules[crash->module]);
    return image ? zs_image_bytes_at(image, address, size) : NULL;
}

static void add_entry(struct history *history, struct entry entry)
{
    if (entry.id == ZS_NO_INSN)
        return;
    const struct zs_trace_insn *insns = history->recording->info->insns;
    /* Addresses fit in 48 bits, and a branch's targets rarely differ only above the low 16. */
    uint64_t key =
        insns[entry.id].address ^ (entry.next == ZS_NO_INSN ? 0 : insns[entry.next].address << 48);
    history->out_of_memory |=
        !zs_vec_push(&history->entries, entry) || !zs_vec_push(&history->keys, key);
}

static void end_block(struct history *history, uint32_t next)
{
    const struct zs_recording *recording = history->recording;
    uint32_t id = history->previous;
    if (id != ZS_NO_INSN &&
        zs_program_keeps(recording->program, history->query, recording->functions[id],
                         zs_recording_address(recording, id)))
        add_entry(history, (struct entry){.id = id, .next = next});
}

static int follow_path(void *context, uint32_t thread, const struct zs_run *run,
                       const struct zs_cursor *cursor)
{
    (void)thread, (void)cursor;
    struct history *history = context;
    const struct zs_trace_insn *insns = history->recording->info->insns;
    if (!run->count) {
        end_block(history, ZS_NO_INSN);
        history->previous = ZS_NO_INSN;
    }
    for (uint32_t id = run->first; id < run->first + run->count; id++) {
        if (history->previous != ZS_NO_INSN && zs_flow_is_branch(insns[history->previous].flow))
            end_block(history, id);
        history->previous = id;
    }
    return ZS_OK;
}

static int note_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)cursor;
    struct history *history = context;
    if (run->count)
        history->previous = run->first + run->count - 1;
    return ZS_OK;
}

static void note_open_frame(void *context, const struct zs_frame *frame, uint64_t position,
                            enum zs_leaving how)
{
    struct history *history = context;
    if (how != ZS_LEAVE_UNFINISHED || position != history->end)
        return;
    add_entry(history,
              (struct entry){.id = history->previous, .next = ZS_NO_INSN, .kind = frame->kind});
    history->previous = frame->site;
}

#define REVERSE(vec)                                                                               \
    for (size_t i = 0; i < (vec)->count / 2; i++) {                                                \
        __typeof__(*(vec)->items) swapped = (vec)->items[i];                                       \
        (vec)->items[i] = (vec)->items[(vec)->count - 1 - i];                                      \
        (vec)->items[(vec)->count - 1 - i] = swapped;                                              \
    }

/* Takes rows from the end of the history, so they come out newest first. */
static void fold(struct history *history, size_t rows, struct zs_crash_steps *steps)
{
    size_t left = history->out_of_memory ? 0 : history->keys.count;
    while (left && steps->all.count < rows) {
        struct zs_fold loop = zs_fold_end(history->keys.items, left);
        for (size_t i = 1; i <= loop.period; i++) {
            const struct entry *entry = &history->entries.items[left - i];
            struct zs_crash_step step = {entry->id,   entry->kind,  entry->next,
                                         loop.period, loop.repeats, false};
            history->out_of_memory |= !zs_vec_push(&steps->all, step);
        }
        left -= loop.period * loop.repeats;
    }
    steps->has_more = left;
}

static void mark_loops(struct zs_crash_steps *steps)
{
    for (size_t i = 0; i < steps->all.count; i += steps->all.items[i].period)
        steps->all.items[i].starts_loop = true;
}

static int finish(struct history *history, int status, struct zs_error *error)
{
    zs_vec_free(&history->entries);
    zs_vec_free(&history->keys);
    return history->out_of_memory ? zs_fail_memory(error) : status;
}

static int build_path(const struct zs_recording *recording, const struct zs_query *query,
                      uint32_t thread, size_t rows, struct zs_crash_story *story,
                      struct zs_error *error)
{
    struct zs_query window = *query;
    window.thread = thread;
    window.last = query->last ? ZS_MIN(query->last, PATH_WINDOW) : PATH_WINDOW;
    struct history history = {.recording = recording, .query = query, .previous = ZS_NO_INSN};
    int status = zs_recording_each_run(recording, &window, follow_path, &history, error);
    story->last = history.previous;
    end_block(&history, ZS_NO_INSN);
    fold(&history, rows, &story->path);
    bool reaches_window = !story->path.has_more;
    if (reaches_window && recording->info->threads[thread].instructions > window.last) {
        story->path.has_more = true;
        if (story->path.all.count && story->path.all.items[story->path.all.count - 1].repeats > 1)
            zs_note(query->notes, "the first loop's count covers only the last %s instructions",
                    zs_grouped(window.last));
    }
    REVERSE(&story->path.all)
    mark_loops(&story->path);
    return finish(&history, status, error);
}

static int build_stack(const struct zs_recording *recording, const struct zs_query *query,
                       uint32_t thread, size_t rows, struct zs_crash_story *story,
                       struct zs_error *error)
{
    const struct zs_reader_thread *stored = &recording->info->threads[thread];
    struct history history = {
        .recording = recording, .end = stored->instructions, .previous = ZS_NO_INSN};
    const struct zs_stack_visitor visitor = {.leave = note_open_frame,
                                             .run = note_run,
                                             .context = &history,
                                             .progress = query->progress};
    struct zs_stacks *stacks = zs_stacks_new(recording);
    if (!stacks)
        return zs_fail_memory(error);
    uint64_t window = query->last ? query->last : STACK_WINDOW;
    int status = zs_stacks_walk(stacks, thread, window, &visitor, error);
    zs_stacks_delete(stacks);
    story->depth = history.entries.count;
    REVERSE(&history.entries)
    REVERSE(&history.keys)
    fold(&history, rows, &story->stack);
    mark_loops(&story->stack);
    if (stored->instructions > window || stored->dropped)
        zs_note(query->notes, "the stack lacks the calls made before the last %s instructions%s",
                zs_grouped(ZS_MIN(window, stored->instructions)),
                stored->instructions > window ? "; --last N looks further back" : "");
    return finish(&history, status, error);
}

int zs_crash_story_build(const struct zs_recording *recording, const struct zs_query *query,
                         uint32_t thread, size_t rows, struct zs_crash_story *story,
                         struct zs_error *error)
{
    *story = (struct zs_crash_story){.last = ZS_NO_INSN};
    ZS_TRY(build_path(recording, query, thread, rows, story, error));
    return build_stack(recording, query, thread, rows, story, error);
}

void zs_crash_story_free(struct zs_crash_story *story)
{
    zs_vec_free(&story->stack.all);
    zs_vec_free(&story->path.all);
}
