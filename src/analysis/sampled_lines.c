#include "analysis/sampled_lines.h"

#include <xxhash.h>

#include "analysis/sharing.h"
#include "base/util.h"

static uint32_t stack_of(struct zs_sampled_lines *lines, const struct zs_binder *binder,
                         const struct zs_observation *seen)
{
    uint32_t stack = ZS_EMPTY_STACK;
    for (size_t i = seen->frame_count; i-- > 0;)
        stack = zs_stack_table_add(&lines->stacks, stack,
                                   binder->bindings.items[seen->frames[i]].function);
    return stack;
}

static void count(struct zs_line_user *user, const struct zs_sampled_access *access)
{
    uint64_t bytes = zs_line_bytes(user->line, access->address, ZS_MAX(access->size, 1));
    bool writes = access->kind == ZS_SAMPLED_STORE || access->also_stores;
    *(writes ? &user->written_bytes : &user->read_bytes) |= bytes;
    *(writes ? &user->writes : &user->reads) += 1;
    if (access->modified ||
        (access->source >= ZS_SOURCE_L3 && access->source <= ZS_SOURCE_REMOTE_CACHE)) {
        user->from_cache++;
        user->modified += access->modified;
        user->fetched_bytes |= bytes;
    }
}

/* A sample shows where its own module was loaded, and so where that module's globals are. */
static bool note_bias(struct zs_sampled_lines *lines, const struct zs_binder *binder,
                      const struct zs_observation *seen)
{
    const struct zs_binding *at = &binder->bindings.items[seen->frames[0]];
    uint64_t *bias = zs_map_insert(&lines->biases, (uint64_t)seen->sample->pid << 32 | at->module);
    if (bias)
        *bias = seen->sample->ip - at->address;
    return bias;
}

bool zs_sampled_lines_add(struct zs_sampled_lines *lines, const struct zs_binder *binder,
                          const struct zs_observation *seen, const struct zs_sampled_access *access)
{
    if (!access->address || access->kind > ZS_SAMPLED_STORE)
        return true;
    lines->accesses++;
    lines->with_source += access->source != ZS_SOURCE_UNKNOWN;
    struct zs_line_user fresh = {.line = zs_align_down(access->address, ZS_CACHE_LINE_SIZE),
                                 .pid = (int64_t)access->address < 0 ? ZS_SAMPLE_UNKNOWN
                                                                     : seen->sample->pid,
                                 .thread = seen->thread};
    uint64_t key = XXH3_64bits(&fresh, offsetof(struct zs_line_user, read_bytes));
    if (lines->users.count == ZS_HISTOGRAM_MAX_ROWS && !zs_map_find(&lines->by_key, key)) {
        lines->unlisted++;
        return true;
    }
    uint64_t *index = zs_map_insert(&lines->by_key, key);
    if (!index || (!*index && !zs_vec_push(&lines->users, fresh)))
        return false;
    *index = *index ? *index : lines->users.count;
    struct zs_line_user *user = &lines->users.items[*index - 1];
    count(user, access);
    if (user->lead == 0) {
        user->address = access->address;
        user->location = seen->frames[0];
        user->stack = stack_of(lines, binder, seen);
    }
    user->lead += user->location == seen->frames[0] ? 1 : UINT64_MAX;
    return note_bias(lines, binder, seen) && !lines->stacks.out_of_memory;
}

void zs_sampled_lines_free(struct zs_sampled_lines *lines)
{
    zs_vec_free(&lines->users);
    zs_map_free(&lines->by_key);
    zs_map_free(&lines->biases);
    zs_stack_table_free(&lines->stacks);
}
