#include "analysis/layout_pairing.h"

#include <string.h>

#include "analysis/syscall_effects.h"
#include "base/util.h"

struct mappings {
    ZS_VEC(struct zs_effect) all;
};

/* An allocator aligns a mapping by asking for more and cutting off its start. */
static bool take_effect(struct mappings *mappings, struct zs_effect effect)
{
    if (effect.kind == ZS_EFFECT_MAP)
        return zs_vec_push(&mappings->all, effect);
    if (effect.kind != ZS_EFFECT_UNMAP || mappings->all.count == 0)
        return true;
    struct zs_effect *latest = &mappings->all.items[mappings->all.count - 1];
    if (effect.address == latest->address && effect.size < latest->size) {
        latest->address += effect.size;
        latest->size -= effect.size;
    }
    return true;
}

static int list_mappings(const struct zs_recording *recording, uint32_t thread,
                         struct mappings *mappings, struct zs_error *error)
{
    struct zs_cursor *cursor;
    ZS_TRY(zs_cursor_open(recording->reader, thread, &cursor, error));
    zs_cursor_want_events(cursor, ZS_EVENT_BIT(ZS_EVENT_SYSCALL));
    bool kept = true;
    int status;
    for (struct zs_run run; (status = zs_cursor_next(cursor, &run, error)) > 0;) {
        if (run.count || run.marker != ZS_MARKER_EVENT)
            continue;
        struct zs_effect effects[ZS_EVENT_MAX_EFFECTS];
        size_t count = zs_event_effects(run.argument, zs_cursor_event(cursor), effects);
        for (size_t i = 0; i < count; i++)
            kept &= take_effect(mappings, effects[i]);
    }
    zs_cursor_close(cursor);
    return kept ? status : zs_fail_memory(error);
}

static int pair_mappings(struct zs_layout *layout, const struct zs_recording *pair, uint32_t thread,
                         struct zs_error *error)
{
    struct mappings a = {0}, b = {0};
    int status = list_mappings(&pair[0], thread, &a, error);
    if (status == ZS_OK)
        status = list_mappings(&pair[1], thread, &b, error);
    for (size_t i = 0; i < ZS_MIN(a.all.count, b.all.count); i++)
        zs_layout_add_mapping(layout, a.all.items[i].address, b.all.items[i].address,
                              a.all.items[i].size);
    zs_vec_free(&a.all);
    zs_vec_free(&b.all);
    return status;
}

static size_t length_of_arguments(const struct zs_trace_info *info)
{
    size_t length = 0;
    for (const char *const *word = info->command; *word; word++)
        length += strlen(*word) + 1;
    return length;
}

static bool begins_process(const struct zs_trace_info *info, uint32_t thread)
{
    for (uint32_t earlier = 0; earlier < thread; earlier++)
        if (info->threads[earlier].thread.pid == info->threads[thread].thread.pid)
            return false;
    return true;
}

/* For programs whose start the traces did not note. */
static void pair_threads(struct zs_layout *layout, const struct zs_recording *pair, uint32_t thread)
{
    const struct zs_trace_thread *a = &pair[0].info->threads[thread].thread,
                                 *b = &pair[1].info->threads[thread].thread;
    zs_layout_add_heap(layout, a->heap_start, b->heap_start);
    if (!a->stack_pointer || !b->stack_pointer)
        return;
    uint64_t shift = b->stack_pointer - a->stack_pointer;
    if (!begins_process(pair->info, thread)) {
        zs_layout_add_shift(layout, 0, shift);
        return;
    }
    bool differ = length_of_arguments(pair[0].info) != length_of_arguments(pair[1].info);
    zs_layout_add_stack(layout, (struct zs_paired_stack){.pointer = a->stack_pointer,
                                                         .shift = shift,
                                                         .strings_differ = differ});
}

static void pair_starts(struct zs_layout *layout, const struct zs_annotation *const starts[2])
{
    const uint64_t *a = starts[0]->values, *b = starts[1]->values;
    bool other_environment = strcmp(starts[0]->text, starts[1]->text) != 0;
    bool other_length = a[ZS_START_STRINGS_END] - a[ZS_START_STRINGS] !=
                        b[ZS_START_STRINGS_END] - b[ZS_START_STRINGS];
    zs_layout_add_heap(layout, a[ZS_START_HEAP], b[ZS_START_HEAP]);
    zs_layout_add_stack(layout,
                        (struct zs_paired_stack){
                            .pointer = a[ZS_START_STACK],
                            .shift = b[ZS_START_STACK] - a[ZS_START_STACK],
                            .kernel_shift = b[ZS_START_KERNEL_STACK] - a[ZS_START_KERNEL_STACK],
                            .strings = a[ZS_START_STRINGS],
                            .strings_shift = b[ZS_START_STRINGS] - a[ZS_START_STRINGS],
                            .strings_differ = other_environment || other_length,
                        });
}

/* Finds each trace's next start of a program, from its index on. False if one has no more. */
static bool next_starts(const struct zs_recording *pair, size_t indices[2],
                        const struct zs_annotation *starts[2])
{
    for (size_t i = 0; i < 2; i++) {
        do {
            if (indices[i] == pair[i].info->annotation_count)
                return false;
            starts[i] = &pair[i].info->annotations[indices[i]++];
        } while (starts[i]->kind != ZS_ANNOTATION_START);
    }
    return true;
}

bool zs_environments_differ(const struct zs_recording *pair)
{
    const struct zs_annotation *starts[2];
    for (size_t indices[2] = {0}; next_starts(pair, indices, starts);)
        if (strcmp(starts[0]->text, starts[1]->text) != 0)
            return true;
    return false;
}

int zs_layout_pair_traces(struct zs_layout *layout, const struct zs_recording *pair,
                          struct zs_error *error)
{
    const struct zs_annotation *starts[2];
    for (size_t indices[2] = {0}; next_starts(pair, indices, starts);)
        pair_starts(layout, starts);
    layout->knows_starts = layout->stacks.count > 0;
    uint32_t threads = ZS_MIN(pair[0].info->thread_count, pair[1].info->thread_count);
    for (uint32_t thread = 0; thread < threads; thread++) {
        if (!layout->knows_starts || !*pair->info->command)
            pair_threads(layout, pair, thread);
        ZS_TRY(pair_mappings(layout, pair, thread, error));
    }
    return ZS_OK;
}

static uint32_t identity_of(const struct zs_recording *recording, const struct zs_trace_load *load)
{
    return zs_program_module(recording->program, recording->modules[load->module])->identity;
}

static size_t count_same(const struct zs_recording *recording, const struct zs_trace_load *loads,
                         size_t count, uint32_t identity)
{
    size_t same = 0;
    for (size_t i = 0; i < count; i++)
        same += identity_of(recording, &loads[i]) == identity;
    return same;
}

/* Pairs the nth load of a module in one space with its nth in the other. */
void zs_layout_pair_spaces(struct zs_layout *layout, const struct zs_recording *pair,
                           const uint32_t spaces[2])
{
    size_t a_count, b_count;
    const struct zs_trace_load *a = zs_reader_loads(pair[0].reader, spaces[0], &a_count),
                               *b = zs_reader_loads(pair[1].reader, spaces[1], &b_count);
    for (size_t i = 0; i < a_count; i++) {
        if (strcmp(pair->info->modules[a[i].module].module.path, "[anon]") == 0)
            continue;
        uint32_t identity = identity_of(&pair[0], &a[i]);
        size_t earlier = count_same(&pair[0], a, i, identity);
        for (size_t j = 0; j < b_count; j++)
            if (identity_of(&pair[1], &b[j]) == identity && earlier-- == 0)
                zs_layout_add_shift(layout, a[i].bias, b[j].bias);
    }
}
