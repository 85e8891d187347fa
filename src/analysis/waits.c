#include "analysis/waits.h"

#include <xxhash.h>

#include "base/util.h"
#include "code/symtab.h"
#include "trace/futex.h"

/* A call that waited on a futex, or woke some who did. */
struct futex_call {
    uint64_t address, start, end;
    uint32_t space; /* 0 if processes may share the futex */
    uint32_t own_space, thread, stack;
    uint32_t woken; /* how many it woke; or for a waiter, 1 if it was woken */
    bool is_kept;
};

struct futex_calls {
    struct futex_call *items;
    size_t count, capacity;
};

/* Of the system call that a thread was in when tracing began. */
struct first_stack {
    uint32_t stack;
    bool is_named;
};

struct collector {
    struct zs_waits *waits;
    const struct zs_recording *recording;
    const struct zs_query *query;
    struct zs_error *error;
    struct zs_timekeeper keeper;
    struct zs_tracker tracker;
    struct zs_stack_visitor tracking;
    struct first_stack *first_stacks; /* by thread */
    uint64_t named_frames;
    uint32_t thread;
    bool has_suspensions;

    struct futex_calls waiters, wakers;
    struct zs_map wait_of_hash; /* indices, plus one */
};

static int add_wait(struct collector *collector, struct zs_wait one)
{
    struct zs_waits *waits = collector->waits;
    const uint32_t key[] = {one.syscall, one.stack, one.waker_stack};
    uint64_t *index = zs_map_insert(&collector->wait_of_hash, XXH3_64bits(key, sizeof key));
    if (index && !*index && zs_vec_push(&waits->all, one))
        *index = waits->all.count;
    if (!index || !*index)
        return zs_fail_memory(collector->error);
    struct zs_wait *wait = &waits->all.items[*index - 1];
    struct zs_wait sum = one.longest_ns > wait->longest_ns ? one : *wait;
    sum.count = wait->count + 1;
    sum.wall_ns = wait->wall_ns + one.longest_ns;
    sum.has_other_locks = wait->has_other_locks || wait->lock != one.lock;
    *wait = sum;
    return ZS_OK;
}

static int take_syscall(struct collector *collector, const struct zs_cursor *cursor,
                        uint32_t first_stack, bool is_kept)
{
    const struct zs_lapse *lapse = &collector->keeper.lapse;
    const uint64_t *values = zs_cursor_event(cursor);
    enum zs_futex_role role = zs_futex_role_of(values);
    if (!is_kept && role == ZS_FUTEX_NONE)
        return ZS_OK;
    uint32_t stack = first_stack ? first_stack : zs_tracker_stack(&collector->tracker);
    if (role != ZS_FUTEX_NONE) {
        uint64_t result = values[ZS_SYSCALL_RESULT];
        struct futex_call call = {
            .address = values[ZS_FUTEX_ADDRESS],
            .start = lapse->start,
            .end = lapse->start + lapse->ns,
            .space = values[ZS_FUTEX_OPERATION] & FUTEX_PRIVATE_FLAG ? zs_cursor_space(cursor) : 0,
            .own_space = zs_cursor_space(cursor),
            .thread = collector->thread,
            .stack = stack,
            .woken = role == ZS_FUTEX_WAITER ? result == 0 : (uint32_t)ZS_MAX(result, 1),
            .is_kept = is_kept};
        struct futex_calls *calls =
            role == ZS_FUTEX_WAITER ? &collector->waiters : &collector->wakers;
        if (!zs_vec_push(calls, call))
            return zs_fail_memory(collector->error);
    }
    /* A call that was made outside the traced function has no stack, and is there only as a waker.
     */
    if (!is_kept || role == ZS_FUTEX_WAITER || (role == ZS_FUTEX_WAKER && stack == ZS_EMPTY_STACK))
        return ZS_OK;
    return add_wait(collector, (struct zs_wait){.syscall = lapse->syscall,
                                                .stack = stack,
                                                .waker_stack = ZS_NO_WAKER,
                                                .longest_ns = lapse->ns,
                                                .thread = collector->thread});
}

static bool is_named(const struct collector *collector, uint32_t function)
{
    struct zs_program *program = collector->recording->program;
    return zs_program_function(program, function)->named && zs_program_selects(program, function);
}

static int enter(void *context, struct zs_frame *frame)
{
    struct collector *collector = context;
    collector->named_frames += is_named(collector, frame->function);
    return collector->tracking.enter(collector->tracking.context, frame);
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    struct collector *collector = context;
    collector->named_frames -= is_named(collector, frame->function);
    collector->has_suspensions |= how == ZS_LEAVE_SUSPENDED;
    collector->tracking.leave(collector->tracking.context, frame, position, how);
}

static int take_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    struct collector *collector = context;
    const struct zs_query *query = collector->query;
    const struct zs_lapse *lapse = &collector->keeper.lapse;
    bool is_whole = !zs_query_chooses_code(query) && !collector->recording->info->function;
    struct first_stack first = run->position || run->count
                                   ? (struct first_stack){0}
                                   : collector->first_stacks[collector->thread];
    bool is_kept = (collector->named_frames > 0 || first.is_named || is_whole) &&
                   zs_recording_keeps(collector->recording, query, collector->thread,
                                      run->position + run->count);
    if (is_kept)
        collector->waits->ns[lapse->activity] += lapse->ns;
    return lapse->activity == ZS_IN_SYSCALL ? take_syscall(collector, cursor, first.stack, is_kept)
                                            : ZS_OK;
}

static int find_first_stacks(struct collector *collector)
{
    const struct zs_recording *recording = collector->recording;
    const struct zs_trace_info *info = recording->info;
    collector->first_stacks =
        calloc((size_t)info->thread_count + 1, sizeof *collector->first_stacks);
    if (!collector->first_stacks)
        return zs_fail_memory(collector->error);
    for (size_t i = 0; i < info->annotation_count; i++) {
        const uint64_t *values = info->annotations[i].values;
        if (info->annotations[i].kind != ZS_ANNOTATION_FIRST_FRAME ||
            values[ZS_FRAME_THREAD] >= info->thread_count ||
            values[ZS_FRAME_MODULE] >= info->module_count)
            continue;
        struct first_stack *first = &collector->first_stacks[values[ZS_FRAME_THREAD]];
        uint32_t function =
            zs_program_function_at(recording->program, recording->modules[values[ZS_FRAME_MODULE]],
                                   values[ZS_FRAME_ADDRESS]);
        first->stack = zs_stack_table_add(&collector->waits->stacks, first->stack, function);
        first->is_named |= is_named(collector, function);
    }
    return ZS_OK;
}

static int compare_futexes(const struct futex_call *a, const struct futex_call *b)
{
    return a->space != b->space ? ZS_COMPARE(a->space, b->space)
                                : ZS_COMPARE(a->address, b->address);
}

static int by_futex_then_time(const void *left, const void *right)
{
    const struct futex_call *a = left, *b = right;
    int order = compare_futexes(a, b);
    return order ? order : ZS_COMPARE(a->start, b->start);
}

/* The kernel wakes those who have waited longest. So a waiter, taken in that order, gets the first
 * call that overlaps its own and has not yet been matched with as many as it woke. */
static struct futex_call *find_waker(const struct futex_call *waiter, struct futex_call **next,
                                     const struct futex_call *end)
{
    for (; waiter->woken && *next < end; ++*next) {
        struct futex_call *waker = *next;
        int order = compare_futexes(waker, waiter);
        if (order > 0 || (order == 0 && waker->start > waiter->end))
            break;
        if (order == 0 && waker->woken > 0 && waker->end >= waiter->start) {
            waker->woken--;
            return waker;
        }
    }
    return NULL;
}

static int add_waiter(struct collector *collector, const struct futex_call *waiter,
                      const struct futex_call *waker)
{
    struct zs_wait wait = {.syscall = SYS_futex,
                           .stack = waiter->stack,
                           .waker_stack = waker ? waker->stack : ZS_NO_WAKER,
                           .longest_ns = waiter->end - waiter->start,
                           .thread = waiter->thread,
                           .waker_thread = waker ? waker->thread : 0,
                           .space = waiter->own_space,
                           .lock = waiter->address};
    if (waker) {
        struct zs_wakeup wakeup = {waker->thread, waiter->thread, waker->start, waiter->end,
                                   wait.longest_ns};
        if (!zs_vec_push(&collector->waits->wakeups, wakeup))
            return zs_fail_memory(collector->error);
    }
    return add_wait(collector, wait);
}

static int match_futexes(struct collector *collector)
{
    if (!zs_vec_reserve(&collector->wakers, 1))
        return zs_fail_memory(collector->error);
    zs_vec_sort(&collector->waiters, by_futex_then_time);
    zs_vec_sort(&collector->wakers, by_futex_then_time);
    struct futex_call *next = collector->wakers.items, *end = next + collector->wakers.count;
    zs_vec_each (waiter, &collector->waiters) {
        const struct futex_call *waker = find_waker(waiter, &next, end);
        if (waiter->is_kept)
            ZS_TRY(add_waiter(collector, waiter, waker));
    }
    return ZS_OK;
}

static int longest_first(const void *left, const void *right)
{
    const struct zs_wait *a = left, *b = right;
    return a->wall_ns != b->wall_ns ? ZS_COMPARE(b->wall_ns, a->wall_ns)
                                    : ZS_COMPARE(a->stack, b->stack);
}

int zs_waits_find(struct zs_waits *waits, const struct zs_recording *recording,
                  const struct zs_query *query, struct zs_error *error)
{
    *waits = (struct zs_waits){0};
    struct collector collector = {.waits = waits,
                                  .recording = recording,
                                  .query = query,
                                  .error = error,
                                  .tracker.table = &waits->stacks};
    collector.tracking = zs_tracker_visitor(&collector.tracker);
    const struct zs_stack_visitor visitor = {enter, leave, take_run, &collector, query->progress};
    int status = find_first_stacks(&collector);
    if (status == ZS_OK)
        status = zs_recording_walk_whole(recording, &collector.keeper, &visitor, &collector.thread,
                                         error);
    if (status == ZS_OK)
        status = match_futexes(&collector);
    if (collector.has_suspensions)
        zs_note(query->notes, "a goroutine or coroutine that waits makes no system call, so it is "
                              "not here; --view slowest shows it as suspended");
    zs_vec_sort(&waits->all, longest_first);
    zs_tracker_close(&collector.tracker);
    free(collector.first_stacks);
    zs_vec_free(&collector.waiters);
    zs_vec_free(&collector.wakers);
    zs_map_free(&collector.wait_of_hash);
    return status == ZS_OK && waits->stacks.out_of_memory ? zs_fail_memory(error) : status;
}

void zs_waits_free(struct zs_waits *waits)
{
    zs_vec_free(&waits->all);
    zs_vec_free(&waits->wakeups);
    zs_stack_table_free(&waits->stacks);
}

const struct zs_symbol *zs_wait_lock(const struct zs_wait *wait,
                                     const struct zs_recording *recording, uint64_t *offset)
{
    size_t count;
    const struct zs_trace_load *loads = zs_reader_loads(recording->reader, wait->space, &count);
    for (size_t i = 0; i < count; i++) {
        struct zs_image *image =
            zs_program_image(recording->program, recording->modules[loads[i].module]);
        uint64_t address = wait->lock - loads[i].bias;
        const struct zs_symbol *symbol =
            image ? zs_symtab_find(zs_image_variables(image), address) : NULL;
        if (symbol) {
            *offset = address - symbol->address;
            return symbol;
        }
    }
    return NULL;
}
