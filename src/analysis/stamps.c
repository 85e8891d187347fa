#include "analysis/stamps.h"

#include "analysis/memory_facts.h"
#include "base/util.h"

#define FAR UINT8_MAX

static bool is_stamp(const struct zs_recipe *recipe)
{
    return recipe->kind == ZS_RECIPE_STAMP_BEFORE || recipe->kind == ZS_RECIPE_STAMP_AFTER;
}

uint8_t *zs_stamp_distances(const struct zs_recording *recording)
{
    uint8_t *distances = malloc((size_t)recording->info->insn_count + 1);
    if (!distances)
        return NULL;
    uint8_t distance = FAR;
    for (uint32_t id = recording->info->insn_count; id-- > 0;) {
        size_t count;
        const struct zs_recipe *recipes = zs_reader_recipes(recording->reader, id, &count);
        distance = (uint8_t)ZS_MIN(distance + 1, FAR);
        for (size_t i = 0; i < count; i++)
            if (is_stamp(&recipes[i]))
                distance = 0;
        distances[id] = distance;
    }
    return distances;
}

int zs_stamps_open(struct zs_stamps *stamps, const struct zs_recording *recording,
                   const struct zs_trace_clock *clock, const uint8_t *distances, uint32_t thread,
                   struct zs_error *error)
{
    const uint64_t events =
        ZS_EVENT_BIT(ZS_EVENT_TIME) | ZS_EVENT_BIT(ZS_EVENT_SYSCALL) | ZS_EVENT_BIT(ZS_EVENT_PAUSE);
    *stamps = (struct zs_stamps){.recording = recording, .clock = clock, .distances = distances};
    return zs_recording_event_cursor(recording, thread, 0, events, &stamps->cursor, error);
}

void zs_stamps_close(struct zs_stamps *stamps)
{
    zs_cursor_close(stamps->cursor);
    stamps->cursor = NULL;
}

static void add(struct zs_stamps *stamps, uint64_t position, uint64_t reading)
{
    bool is_lost = !(reading & ZS_TIME_IN_NS) &&
                   (stamps->clock->ns_per_tick == 0 || reading < stamps->clock->first_tick);
    uint64_t time = is_lost ? 0 : zs_trace_clock_ns(stamps->clock, reading) + 1;
    if (is_lost || time < stamps->latest.time || stamps->due_count == ZS_COUNT(stamps->due))
        return;
    stamps->latest = (struct zs_stamp){ZS_MAX(position, stamps->latest.position), time};
    stamps->due[stamps->due_count++] = stamps->latest;
}

static void take_event(struct zs_stamps *stamps)
{
    const uint64_t *values = zs_cursor_event(stamps->cursor);
    uint64_t position = stamps->rest.position;
    /* The event of a system call follows its instruction, unless that is outside the chosen
     * function. */
    bool is_call = stamps->rest.argument == ZS_EVENT_SYSCALL && stamps->after_syscall;
    stamps->after_syscall &= !is_call;
    add(stamps, position - is_call, values[ZS_SYSCALL_START]);
    if (stamps->rest.argument != ZS_EVENT_TIME)
        add(stamps, position, values[ZS_SYSCALL_START] + values[ZS_SYSCALL_DURATION]);
}

/* Uses up the run, or as far as its next instruction with a stamp. */
static void take_instructions(struct zs_stamps *stamps)
{
    struct zs_run *rest = &stamps->rest;
    uint32_t distance = stamps->distances[rest->first];
    if (distance >= rest->count) {
        stamps->after_syscall =
            stamps->recording->info->insns[rest->first + rest->count - 1].flow == ZS_FLOW_SYSCALL;
        rest->count = 0;
        return;
    }
    const uint64_t *values = zs_cursor_values(stamps->cursor);
    size_t count;
    const struct zs_recipe *recipes =
        zs_reader_recipes(stamps->recording->reader, rest->first + distance, &count);
    for (const struct zs_recipe *recipe = recipes; recipe < recipes + count; recipe++)
        if (is_stamp(recipe))
            add(stamps, rest->position + distance + (recipe->kind == ZS_RECIPE_STAMP_AFTER),
                values[recipe->base]);
    stamps->after_syscall = false;
    rest->first += distance + 1;
    rest->count -= distance + 1;
    rest->position += distance + 1;
}

int zs_stamps_next(struct zs_stamps *stamps, struct zs_stamp *stamp, struct zs_error *error)
{
    if (stamps->due_next == stamps->due_count)
        stamps->due_next = stamps->due_count = 0;
    while (stamps->due_count == 0) {
        if (stamps->rest.count == 0) {
            int more = zs_cursor_next(stamps->cursor, &stamps->rest, error);
            if (more <= 0)
                return more;
        }
        if (stamps->rest.count)
            take_instructions(stamps);
        else if (stamps->rest.marker == ZS_MARKER_EVENT)
            take_event(stamps);
    }
    *stamp = stamps->due[stamps->due_next++];
    return 1;
}
