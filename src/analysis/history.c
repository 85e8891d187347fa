#include "analysis/history.h"

#include <xxhash.h>

#include "analysis/memory_facts.h"
#include "base/prefix.h"
#include "base/util.h"
#include "code/names.h"

/* A stretch of known things with more rows than this is folded. */
enum { LONGEST_UNFOLDED = 24 };

struct tallied {
    struct zs_history_row row;
    uint64_t order; /* of its last time */
};

struct historian {
    struct zs_data_walk walk;
    const struct zs_history_target *target;
    struct zs_history *history;
    uint32_t space; /* in which the target is at `start` to `end` */
    uint64_t start, end;

    /* The rows from `stretch` on are of known things. Once they are too many, they and all that
     * follow go to `loop` instead. */
    size_t stretch;
    ZS_VEC(struct tallied) loop;
    struct zs_map known;     /* by key: its index in `loop` plus one, or 0 */
    struct zs_moment latest; /* of what went into a row last */
    struct zs_moment rival;  /* of the writes that others followed, the one that may be latest */
    uint64_t touches, changes;
    struct zs_object object; /* at `start`, as of `changes` */
    bool out_of_memory;
};

static uint64_t key_of(const struct historian *historian, const struct zs_history_row *row)
{
    const struct zs_trace_insn *insn = &historian->walk.recording->info->insns[row->id];
    const uint64_t parts[] = {insn->address, (uint64_t)row->stack << 32 | row->moment.thread,
                              (uint64_t)row->space << 32 | row->action};
    return XXH3_64bits(parts, sizeof parts);
}

static void absorb(struct zs_history_row *row, const struct zs_history_row *later)
{
    struct zs_history_row earlier = *row;
    *row = *later;
    row->count += earlier.count;
    row->ordered &= earlier.ordered;
    row->first_position = earlier.first_position;
}

static void add_to_loop(struct historian *historian, const struct zs_history_row *row,
                        uint64_t *index)
{
    if (*index == 0 && !zs_vec_push(&historian->loop, (struct tallied){.row = *row})) {
        historian->out_of_memory = true;
        return;
    }
    if (*index == 0)
        *index = historian->loop.count;
    else
        absorb(&historian->loop.items[*index - 1].row, row);
    historian->loop.items[*index - 1].order = historian->touches++;
}

static uint64_t *index_of(struct historian *historian, const struct zs_history_row *row)
{
    return zs_map_find(&historian->known, key_of(historian, row));
}

static void begin_loop(struct historian *historian)
{
    struct zs_history *history = historian->history;
    for (size_t i = historian->stretch; i < history->rows.count; i++)
        add_to_loop(historian, &history->rows.items[i],
                    index_of(historian, &history->rows.items[i]));
    history->rows.count = historian->stretch;
}

static int by_order(const void *left, const void *right)
{
    const struct tallied *a = left, *b = right;
    return ZS_COMPARE(a->order, b->order);
}

static void end_loop(struct historian *historian)
{
    zs_vec_sort(&historian->loop, by_order);
    zs_vec_each (tallied, &historian->loop) {
        *index_of(historian, &tallied->row) = 0;
        tallied->row.in_loop = true;
        historian->out_of_memory |= !zs_vec_push(&historian->history->rows, tallied->row);
    }
    historian->loop.count = 0;
}

static void add_row(struct historian *historian, const struct zs_history_row *row)
{
    struct zs_history *history = historian->history;
    uint64_t key = key_of(historian, row), *index = zs_map_find(&historian->known, key);
    history->counts[row->action]++;
    if (index && historian->loop.count) {
        add_to_loop(historian, row, index);
        return;
    }
    if (index && key_of(historian, &history->rows.items[history->rows.count - 1]) == key) {
        absorb(&history->rows.items[history->rows.count - 1], row);
        return;
    }
    end_loop(historian);
    if (!zs_vec_push(&history->rows, *row) || !zs_map_insert(&historian->known, key)) {
        historian->out_of_memory = true;
        return;
    }
    if (!index)
        historian->stretch = history->rows.count;
    else if (history->rows.count - historian->stretch > LONGEST_UNFOLDED)
        begin_loop(historian);
}

static void locate_target(struct historian *historian, uint32_t space)
{
    const struct zs_recording *recording = historian->walk.recording;
    const struct zs_history_target *target = historian->target;
    bool present = target->module == ZS_UNKNOWN;
    historian->space = space;
    historian->start = target->address;
    historian->changes = UINT64_MAX;
    size_t count = 0;
    const struct zs_trace_load *loads =
        present ? NULL : zs_reader_loads(recording->reader, space, &count);
    for (size_t i = 0; i < count && !present; i++) {
        present = recording->modules[loads[i].module] == target->module;
        historian->start = target->address + loads[i].bias;
    }
    historian->end = historian->start + target->size;
    if (!present || (target->space != ZS_ANY_SPACE && target->space != space))
        historian->start = historian->end = 0;
}

static void replace_last_write(struct historian *historian, const struct zs_history_row *row)
{
    struct zs_history *history = historian->history;
    const struct zs_moment *replaced = &history->last_write.moment;
    if (replaced->thread != row->moment.thread && replaced->latest >= historian->rival.latest)
        historian->rival = *replaced;
    history->has_rival_write = !zs_moments_are_ordered(&historian->rival, &row->moment);
    history->last_write = *row;
}

static void account_for(struct historian *historian, const struct zs_history_row *row)
{
    const struct zs_history_target *target = historian->target;
    struct zs_history *history = historian->history;
    bool writes = row->action == ZS_ACTION_WRITE || row->action == ZS_ACTION_KERNEL_WRITE;
    if (history->read.count) {
        history->has_rival_write |=
            writes && !zs_moments_are_ordered(&history->read.moment, &row->moment);
        return;
    }
    if (target->has_read && row->moment.thread == target->thread &&
        row->position == target->position)
        history->read = *row;
    else if (writes)
        replace_last_write(historian, row);
    else if (row->action == ZS_ACTION_FREE)
        history->last_free = *row;
}

static bool has_crashed(const struct zs_trace_info *info, uint32_t thread)
{
    for (size_t i = 0; i < info->crash_count; i++)
        if (info->crashes[i].thread == thread)
            return true;
    return false;
}

/* A thread that ends hands the blocks that it had cached to free() once more. Where the C library
 * has no names, that looks like the destructor of a key, which aborts if it frees twice. */
static bool is_thread_cleanup(const struct zs_recording *recording, const struct zs_touch *touch)
{
    bool only_libc = true, lacks_names = false;
    zs_vec_each (frame, &touch->tracker->frames) {
        const char *name = zs_program_function(recording->program, frame->function)->symbol;
        if (strcmp(name, "__libc_thread_freeres") == 0)
            return true;
        lacks_names |= zs_name_is_made_up(name);
        only_libc &=
            zs_starts_with(zs_program_module_name(recording->program, frame->function), "libc.so");
    }
    return only_libc && lacks_names && touch->moment.thread != 0 &&
           !has_crashed(recording->info, touch->moment.thread);
}

static void take_touch(struct historian *historian, const struct zs_touch *touch)
{
    struct zs_objects *objects = &historian->walk.objects;
    if (historian->changes != objects->changes || !historian->object.bounds.end)
        historian->object = zs_objects_find(objects, touch->space, historian->start);
    historian->changes = objects->changes;
    if (historian->object.freed && is_thread_cleanup(historian->walk.recording, touch))
        return;
    struct zs_history_row row = {
        .action = touch->action,
        .space = touch->space,
        .stack = zs_touch_stack(touch),
        .id = touch->origin && touch->origin->site != ZS_NO_INSN ? touch->origin->site : touch->id,
        .count = 1,
        .first_position = touch->position,
        .position = touch->position,
        .moment = touch->moment,
        .address = touch->address,
        .size = touch->size,
        .object = historian->object,
        .target = historian->start,
        .after_free =
            historian->object.freed && (touch->action == ZS_ACTION_FREE || !touch->by_allocator),
    };
    account_for(historian, &row);
    if (!zs_data_walk_keeps(&historian->walk, touch) || historian->out_of_memory)
        return;
    row.ordered = zs_moments_are_ordered(&historian->latest, &row.moment);
    historian->latest = row.moment;
    add_row(historian, &row);
}

static void visit(void *context, const struct zs_touch *touch)
{
    struct historian *historian = context;
    if (touch->space != historian->space)
        locate_target(historian, touch->space);
    if (touch->address < historian->end && touch->address + touch->size > historian->start)
        take_touch(historian, touch);
}

static void mark_order(struct zs_history *history)
{
    zs_vec_each (row, &history->rows)
        if (row != history->rows.items)
            row->ordered &= zs_moments_are_ordered(&row[-1].moment, &row->moment);
    const struct zs_moment *read = &history->read.moment;
    history->last_write.ordered = zs_moments_are_ordered(&history->last_write.moment, read);
    history->last_free.ordered = zs_moments_are_ordered(&history->last_free.moment, read);
}

static void note_limits(const struct zs_recording *recording, const struct zs_query *query,
                        const struct zs_history *history)
{
    const struct zs_history_row *first = history->rows.count ? history->rows.items : NULL;
    bool from_allocation = first && first->action == ZS_ACTION_ALLOCATE;
    zs_recording_note_unseen(recording, query, from_allocation);
    if (first && !from_allocation && !zs_recording_start(recording, first->space) &&
        recording->info->threads[first->moment.thread].thread.pid !=
            recording->info->threads->thread.pid)
        zs_note(query->notes,
                "the history may have begun in the process from which this one was forked");
    zs_vec_each (row, &history->rows)
        if (row->space != first->space)
            zs_note(query->notes,
                    "several processes or programs used this address, each in memory of "
                    "its own unless they share a mapping; --thread N keeps one thread");
}

int zs_history_build(const struct zs_recording *recording, const struct zs_query *query,
                     const struct zs_history_target *target, struct zs_history *history,
                     struct zs_error *error)
{
    *history = (struct zs_history){0};
    struct historian historian = {
        .walk = {.recording = recording,
                 .query = query,
                 .stacks = &history->stacks,
                 .visit = visit,
                 .context = &historian},
        .target = target,
        .history = history,
        .space = ZS_ANY_SPACE,
    };
    int status = zs_data_walk_run(&historian.walk, error);
    end_loop(&historian);
    if (!history->read.count && target->space != ZS_ANY_SPACE && status == ZS_OK) {
        history->read.target = target->address;
        history->read.object =
            zs_objects_find(&historian.walk.objects, target->space, target->address);
    }
    mark_order(history);
    note_limits(recording, query, history);
    zs_data_walk_free(&historian.walk);
    zs_vec_free(&historian.loop);
    zs_map_free(&historian.known);
    return historian.out_of_memory ? zs_fail_memory(error) : status;
}

void zs_history_free(struct zs_history *history)
{
    zs_vec_free(&history->rows);
    zs_stack_table_free(&history->stacks);
}
