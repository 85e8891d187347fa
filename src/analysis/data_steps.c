#include "analysis/data_steps.h"

#include "analysis/syscall_effects.h"
#include "base/relay.h"
#include "base/util.h"

enum {
    BATCH_STEPS = 8192,
    WARM_LINES = 1024,
};

enum trait { ACCESSES = 1 << 0, PROBED = 1 << 1, CALLS = 1 << 2 };

struct work {
    const struct zs_recipe *only; /* if its one access needs nothing but the values */
    uint8_t traits;
    uint8_t distance; /* to the next instruction that has any, up to UINT8_MAX */
};

struct zs_data_steps {
    const struct zs_recording *recording;
    uint64_t budget;
    struct zs_interleaving *interleaving;
    struct work *works; /* by id */
    uint32_t *last_ids; /* by thread; ZS_NO_INSN after a gap */
    struct zs_data_batch filling;
    struct zs_moment moment; /* of the latest turn */
    uint32_t space;
    uint64_t warm_lines[WARM_LINES];
    bool out_of_memory;
    int status;
    struct zs_error error;

    struct zs_relay relay;
    struct zs_data_batch batches[ZS_RELAY_BATCHES];
};

static uint8_t traits_of(const struct zs_recording *recording, uint32_t id)
{
    uint8_t traits = 0;
    size_t count;
    const struct zs_recipe *recipes = zs_reader_recipes(recording->reader, id, &count);
    for (size_t i = 0; i < count; i++) {
        if (zs_recipe_is_access(&recipes[i]))
            traits |= ACCESSES | (recipes[i].segment != ZS_NO_VALUE ? PROBED : 0);
        else if (recipes[i].kind == ZS_RECIPE_ENTRY || recipes[i].kind == ZS_RECIPE_RESULT)
            traits |= PROBED;
    }
    bool calls = (traits & ACCESSES) && zs_flow_is_call(recording->info->insns[id].flow);
    return traits | (calls ? CALLS : 0);
}

static const struct zs_recipe *only_plain_recipe(const struct zs_recording *recording, uint32_t id)
{
    size_t count;
    const struct zs_recipe *recipe = zs_reader_recipes(recording->reader, id, &count);
    return count == 1 && recipe->kind == ZS_RECIPE_PLAIN && !(recipe->flags & ZS_RECIPE_IN_MODULE)
               ? recipe
               : NULL;
}

static struct work *describe_instructions(const struct zs_recording *recording)
{
    uint32_t count = recording->info->insn_count;
    struct work *works = calloc((size_t)count + 1, sizeof *works);
    for (uint32_t id = count; works && id-- > 0;) {
        works[id].traits = traits_of(recording, id);
        if (works[id].traits == ACCESSES)
            works[id].only = only_plain_recipe(recording, id);
        if (!works[id].traits)
            works[id].distance = (uint8_t)ZS_MIN(works[id + 1].distance + 1, UINT8_MAX);
    }
    return works;
}

static inline bool make_room(struct zs_data_steps *steps, size_t count)
{
    if (zs_vec_reserve(&steps->filling.steps, count))
        return true;
    steps->out_of_memory = true;
    return false;
}

/* There must be room. */
static inline struct zs_data_step *add(struct zs_data_steps *steps, enum zs_data_step_kind kind)
{
    struct zs_data_step *step = &steps->filling.steps.items[steps->filling.steps.count++];
    __builtin_prefetch(step + ZS_STEPS_AHEAD, 1);
    step->kind = (uint8_t)kind;
    return step;
}

struct place {
    uint32_t id;
    uint64_t position;
};

static inline struct zs_data_step *add_at(struct zs_data_steps *steps, enum zs_data_step_kind kind,
                                          struct place place, uint64_t address, uint64_t value)
{
    struct zs_data_step *step = add(steps, kind);
    step->address = address;
    step->value = value;
    step->position = place.position;
    step->id = place.id;
    return step;
}

static void take_frame(void *context, uint32_t thread, enum zs_frame_change change,
                       const struct zs_frame *frame)
{
    static const enum zs_data_step_kind kinds[] = {[ZS_FRAME_ENTERED] = ZS_STEP_ENTER,
                                                   [ZS_FRAME_LEFT] = ZS_STEP_LEAVE,
                                                   [ZS_FRAMES_ENDED] = ZS_STEP_END};
    struct zs_data_steps *steps = context;
    if (!make_room(steps, 1))
        return;
    struct zs_data_step *step = add(steps, kinds[change]);
    step->frame.thread = thread;
    if (!frame)
        return;
    step->frame.function = frame->function;
    step->frame.site = frame->site;
    step->frame.context = frame->context;
    step->detail = frame->kind;
}

static inline void take_turn(struct zs_data_steps *steps, const struct zs_slice *slice)
{
    const struct zs_moment *now = &slice->moment, *before = &steps->moment;
    if (now->thread == before->thread && now->earliest == before->earliest &&
        now->latest == before->latest && slice->space == steps->space)
        return;
    steps->moment = *now;
    steps->space = slice->space;
    struct zs_data_step *step = add(steps, ZS_STEP_TURN);
    step->turn.earliest = now->earliest;
    step->turn.latest = now->latest;
    step->turn.thread = now->thread;
    step->turn.space = slice->space;
}

/* `address` is that of the instruction's own access. */
static void take_probes(struct zs_data_steps *steps, const struct zs_slice *slice,
                        struct place place, uint64_t address)
{
    bool returns = steps->recording->info->insns[place.id].flow == ZS_FLOW_RETURN;
    const uint64_t *values = zs_cursor_values(slice->cursor);
    size_t count;
    const struct zs_recipe *recipes = zs_reader_recipes(steps->recording->reader, place.id, &count);
    if (!make_room(steps, 2 * count + ZS_ACCESS_MAX))
        return;
    for (const struct zs_recipe *recipe = recipes; recipe < recipes + count; recipe++) {
        if (recipe->kind == ZS_RECIPE_ENTRY) {
            const uint64_t *entry = values + recipe->base, *arguments = entry + ZS_ENTRY_ARGUMENTS;
            add_at(steps, ZS_STEP_ALLOCATOR, place, entry[ZS_ENTRY_SP], arguments[0])->detail =
                recipe->period;
            add_at(steps, ZS_STEP_ARGUMENTS, place, arguments[1], arguments[2]);
        } else if (recipe->kind == ZS_RECIPE_RESULT) {
            add_at(steps, returns ? ZS_STEP_RETURN : ZS_STEP_STORE, place, address,
                   values[recipe->base]);
        } else if (zs_recipe_is_access(recipe) && recipe->segment != ZS_NO_VALUE) {
            add_at(steps, ZS_STEP_FS_BASE, place, values[recipe->segment], 0);
        }
    }
}

static inline void warm(struct zs_data_steps *steps, uint64_t address)
{
    uint64_t line = address / ZS_CACHE_LINE_SIZE, *slot = &steps->warm_lines[line % WARM_LINES];
    if (*slot == line)
        return;
    *slot = line;
    steps->out_of_memory |=
        !zs_vec_push(&steps->filling.cold_lines, (struct zs_cold_line){address, steps->space});
}

static inline void take_access(struct zs_data_steps *steps, struct place place,
                               struct zs_access access)
{
    add_at(steps, access.writes ? ZS_STEP_WRITE : ZS_STEP_READ, place, access.address, access.size);
    warm(steps, access.address);
}

static void take_instruction(struct zs_data_steps *steps, const struct zs_slice *slice,
                             struct place place, uint8_t traits)
{
    struct zs_access accesses[ZS_ACCESS_MAX];
    size_t count = zs_cursor_accesses(slice->cursor, place.id, accesses);
    if (traits != ACCESSES) {
        uint64_t last = count ? accesses[count - 1].address : 0;
        if ((traits & CALLS) && count)
            add_at(steps, ZS_STEP_CALL, place, last, 0);
        if (traits & PROBED)
            take_probes(steps, slice, place, last);
    }
    for (size_t i = 0; i < count; i++)
        take_access(steps, place, accesses[i]);
}

static void take_instructions(struct zs_data_steps *steps, const struct zs_slice *slice)
{
    const struct zs_run run = slice->run;
    const struct work *works = &steps->works[run.first];
    const uint64_t *values = zs_cursor_values(slice->cursor);
    for (uint32_t i = works->distance; i < run.count && make_room(steps, 1 + ZS_ACCESS_MAX);
         i += 1U + works[i + 1].distance) {
        struct place place = {run.first + i, run.position + i};
        if (works[i].only)
            take_access(steps, place, zs_plain_access(works[i].only, values));
        else
            take_instruction(steps, slice, place, works[i].traits);
    }
    steps->last_ids[slice->moment.thread] = run.first + run.count - 1;
    steps->filling.instructions += run.count;
    if (steps->filling.shared_instructions || slice->moment.thread)
        steps->filling.shared_instructions += run.count;
}

static void take_event(struct zs_data_steps *steps, const struct zs_slice *slice)
{
    struct place place = {steps->last_ids[slice->moment.thread],
                          slice->run.position - (slice->run.position > 0)};
    /* A call outside the chosen function has no instruction in the trace. */
    if (place.id == ZS_NO_INSN || steps->recording->info->insns[place.id].flow != ZS_FLOW_SYSCALL)
        return;
    struct zs_effect effects[ZS_EVENT_MAX_EFFECTS];
    size_t count = zs_event_effects(slice->run.argument, zs_cursor_event(slice->cursor), effects);
    for (size_t i = 0; i < count; i++) {
        struct zs_data_step *step =
            add_at(steps, ZS_STEP_EFFECT, place, effects[i].address, effects[i].size);
        step->detail = (uint8_t)effects[i].kind;
        step->is_stack = effects[i].is_stack;
    }
}

static void take_slice(struct zs_data_steps *steps, const struct zs_slice *slice)
{
    if (!make_room(steps, 1 + ZS_EVENT_MAX_EFFECTS))
        return;
    take_turn(steps, slice);
    if (slice->run.count) {
        take_instructions(steps, slice);
    } else if (slice->run.marker == ZS_MARKER_EVENT) {
        take_event(steps, slice);
    } else if (slice->run.marker == ZS_MARKER_LEAVE || slice->run.marker == ZS_MARKER_GAP) {
        steps->last_ids[slice->moment.thread] = ZS_NO_INSN;
        add(steps, ZS_STEP_GAP);
    }
}

static bool fill(void *context, size_t number)
{
    struct zs_data_steps *steps = context;
    struct zs_data_batch *filling = &steps->filling, *batch = &steps->batches[number];
    batch->instructions = filling->instructions;
    batch->shared_instructions = filling->shared_instructions;
    *filling = *batch;
    filling->steps.count = filling->cold_lines.count = 0;
    int more = 1;
    while (more > 0 && filling->steps.count < BATCH_STEPS) {
        const struct zs_slice *slice;
        more = zs_interleaving_next(steps->interleaving, &slice);
        if (more > 0)
            take_slice(steps, slice);
        if (steps->out_of_memory)
            more = zs_fail_memory(&steps->error);
        else if (more > 0 && steps->budget && filling->shared_instructions >= steps->budget)
            more = 0;
    }
    *batch = *filling;
    steps->status = more;
    return more > 0;
}

static void free_steps(struct zs_data_steps *steps)
{
    zs_interleaving_close(steps->interleaving);
    for (size_t i = 0; i < ZS_COUNT(steps->batches); i++) {
        zs_vec_free(&steps->batches[i].steps);
        zs_vec_free(&steps->batches[i].cold_lines);
    }
    free(steps->works);
    free(steps->last_ids);
    free(steps);
}

static int prepare(struct zs_data_steps *steps, struct zs_notes *notes)
{
    const struct zs_recording *recording = steps->recording;
    steps->works = describe_instructions(recording);
    steps->last_ids = calloc((size_t)recording->info->thread_count + 1, sizeof *steps->last_ids);
    if (!steps->works || !steps->last_ids)
        return zs_fail_memory(&steps->error);
    for (uint32_t thread = 0; thread < recording->info->thread_count; thread++)
        steps->last_ids[thread] = ZS_NO_INSN;
    return zs_interleaving_open(recording, notes, (struct zs_frame_listener){take_frame, steps},
                                &steps->interleaving, &steps->error);
}

static int pass_on(const struct zs_data_steps *steps, int status, struct zs_error *error)
{
    if (status < 0 && error)
        *error = steps->error;
    return status;
}

int zs_data_steps_open(const struct zs_recording *recording, struct zs_notes *notes,
                       uint64_t budget, struct zs_data_steps **result, struct zs_error *error)
{
    struct zs_data_steps *steps = calloc(1, sizeof *steps);
    if (!steps)
        return zs_fail_memory(error);
    steps->recording = recording;
    steps->budget = budget;
    steps->moment.thread = UINT32_MAX;
    steps->relay = (struct zs_relay){.fill = fill, .context = steps};
    int status = pass_on(steps, prepare(steps, notes), error);
    if (status != ZS_OK) {
        free_steps(steps);
        return status;
    }
    zs_relay_start(&steps->relay);
    *result = steps;
    return ZS_OK;
}

int zs_data_steps_next(struct zs_data_steps *steps, const struct zs_data_batch **batch,
                       struct zs_error *error)
{
    size_t number;
    if (!zs_relay_next(&steps->relay, &number))
        return pass_on(steps, steps->status, error);
    *batch = &steps->batches[number];
    return 1;
}

void zs_data_steps_close(struct zs_data_steps *steps)
{
    zs_relay_stop(&steps->relay);
    free_steps(steps);
}
