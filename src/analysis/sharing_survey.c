#include "analysis/sharing_survey.h"

#include <string.h>

#include "base/util.h"

static int compare_lines(const struct zs_line_user *a, const struct zs_line_user *b)
{
    return a->pid != b->pid ? ZS_COMPARE(a->pid, b->pid) : ZS_COMPARE(a->line, b->line);
}

static int by_line(const void *left, const void *right)
{
    return compare_lines(left, right);
}

static struct zs_object object_at(const struct zs_surveyed *surveyed, uint32_t pid,
                                  uint64_t address)
{
    struct zs_program *program = surveyed->profile->program;
    for (uint32_t module = 1; module < zs_program_module_count(program); module++) {
        const uint64_t *bias = zs_map_find(&surveyed->lines.biases, (uint64_t)pid << 32 | module);
        const struct zs_image *image = bias ? zs_program_image(program, module) : NULL;
        if (!image)
            continue;
        struct zs_segment whole = zs_image_extent(image);
        if (address - *bias - whole.address < whole.size)
            return zs_object_in_module(program, module, *bias, address - *bias);
    }
    return (struct zs_object){0};
}

static uint32_t copy_stack(const struct zs_stack_table *from, uint32_t stack,
                           struct zs_stack_table *to)
{
    if (stack == ZS_EMPTY_STACK)
        return stack;
    const struct zs_stack_node *top = zs_stack_top(from, stack);
    return zs_stack_table_add(to, copy_stack(from, top->caller, to), top->function);
}

/* The bytes of a line that its users touched and wrote: any one of them, and at least two. */
struct usage {
    uint64_t touched, touched_twice, written, written_twice;
};

static struct usage usage_of(const struct zs_line_user *users, size_t count)
{
    struct usage usage = {0};
    for (const struct zs_line_user *user = users; user < users + count; user++) {
        uint64_t touched = user->read_bytes | user->written_bytes;
        usage.touched_twice |= usage.touched & touched;
        usage.touched |= touched;
        usage.written_twice |= usage.written & user->written_bytes;
        usage.written |= user->written_bytes;
    }
    return usage;
}

static uint64_t handoffs_of(const struct zs_line_user *user, const struct usage *usage)
{
    bool another_wrote = (usage->written & ~user->written_bytes) | usage->written_twice;
    return another_wrote ? user->from_cache : user->modified;
}

static bool add_sharer(const struct zs_surveyed *surveyed, const struct zs_line_user *user,
                       uint64_t taken, struct zs_sharing *sharing)
{
    const struct zs_binding *at = zs_surveyed_at(surveyed, user->location);
    struct zs_object object = object_at(surveyed, user->pid, user->address);
    struct zs_sharer sharer = {
        .thread = user->thread,
        .read_bytes = user->read_bytes,
        .written_bytes = user->written_bytes,
        .reads = user->reads,
        .writes = user->writes,
        .taken = taken,
        .object =
            zs_object_name_at(&object, user->address, surveyed->profile->program, &sharing->texts),
        .object_kind = object.kind,
        .stack = copy_stack(&surveyed->lines.stacks, user->stack, &sharing->stacks),
        .module = at->module,
        .code = at->address,
    };
    return sharer.object && zs_vec_push(&sharing->sharers, sharer);
}

static bool add_line(const struct zs_surveyed *surveyed, const struct zs_line_user *users,
                     size_t count, struct zs_sharing *sharing)
{
    struct usage usage = usage_of(users, count);
    /* Where no write was caught, the bytes in common are all there is to go by. */
    uint64_t contended = usage.touched_twice & (usage.written ? usage.written : UINT64_MAX);
    struct zs_shared_line line = {.address = users->line,
                                  .space = users->pid,
                                  .first_sharer = sharing->sharers.count,
                                  .sharer_count = count};
    for (const struct zs_line_user *user = users; user < users + count; user++) {
        line.handoffs += handoffs_of(user, &usage);
        line.true_handoffs += user->fetched_bytes & contended ? handoffs_of(user, &usage) : 0;
    }
    if (count < 2 || !line.handoffs)
        return true;
    line.kind = 2 * line.true_handoffs >= line.handoffs ? ZS_SHARING_TRUE : ZS_SHARING_FALSE;
    for (const struct zs_line_user *user = users; user < users + count; user++)
        if (!add_sharer(surveyed, user, handoffs_of(user, &usage), sharing))
            return false;
    return zs_vec_push(&sharing->lines, line);
}

static void note_lone_users(const struct zs_surveyed *surveyed, uint64_t lone)
{
    if (lone)
        zs_note(surveyed->query->notes,
                "%s samples took a modified line from a thread that no sample caught using it",
                zs_grouped(lone));
    if (surveyed->lines.unlisted)
        zs_note_incomplete(surveyed->query->notes, "cache lines are followed only up to %d",
                           ZS_HISTOGRAM_MAX_ROWS);
}

int zs_sharing_of_survey(const struct zs_surveyed *surveyed, struct zs_sharing *sharing,
                         struct zs_error *error)
{
    const struct zs_sampled_lines *lines = &surveyed->lines;
    *sharing = (struct zs_sharing){.accesses = lines->accesses};
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    if (!lines->with_source) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "the samples of %s do not say where their data came from",
                     surveyed->query->inputs->name);
        zs_error_advise(error, "sample with IBS; `zenscope trace --memory` works anywhere");
        return ZS_ERR_NOT_FOUND;
    }
    size_t count = lines->users.count;
    struct zs_line_user *users = malloc(count * sizeof *users);
    if (!users)
        return zs_fail_memory(error);
    qsort(memcpy(users, lines->users.items, count * sizeof *users), count, sizeof *users, by_line);
    bool fits = true;
    uint64_t lone = 0;
    for (size_t first = 0, end; first < count && fits; first = end) {
        for (end = first + 1; end < count && compare_lines(&users[first], &users[end]) == 0;)
            end++;
        lone += end == first + 1 ? users[first].modified : 0;
        fits = add_line(surveyed, users + first, end - first, sharing);
    }
    free(users);
    note_lone_users(surveyed, lone);
    zs_sharing_rank(sharing);
    return fits && !sharing->stacks.out_of_memory ? ZS_OK : zs_fail_memory(error);
}
