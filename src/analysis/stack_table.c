#include "analysis/stack_table.h"

#include <stdio.h>

#include "base/util.h"

uint32_t zs_stack_table_add(struct zs_stack_table *table, uint32_t caller, uint32_t function)
{
    uint64_t *stack = zs_map_insert(&table->callees, (uint64_t)caller << 32 | function);
    if (stack && *stack)
        return (uint32_t)*stack;
    if (!stack || table->nodes.count == UINT32_MAX ||
        !zs_vec_push(&table->nodes, (struct zs_stack_node){caller, function})) {
        table->out_of_memory = true;
        return caller;
    }
    *stack = table->nodes.count;
    return (uint32_t)*stack;
}

static void write_stack(const struct zs_stack_table *table, struct zs_program *program,
                        uint32_t stack, FILE *out)
{
    uint32_t functions[ZS_STACK_TEXT_FRAMES];
    size_t count = 0;
    for (; stack != ZS_EMPTY_STACK && count < ZS_COUNT(functions); count++) {
        functions[count] = zs_stack_top(table, stack)->function;
        stack = zs_stack_top(table, stack)->caller;
    }
    if (stack != ZS_EMPTY_STACK)
        fputs("...;", out);
    while (count-- > 0)
        fprintf(out, "%s%s", zs_program_name(program, functions[count]), count ? ";" : "");
}

const char *zs_stack_table_text(struct zs_stack_table *table, struct zs_program *program,
                                uint32_t stack)
{
    char *text = NULL;
    size_t size = 0;
    const char *kept = NULL;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        write_stack(table, program, stack, out);
        if (fclose(out) == 0)
            kept = zs_intern(&table->texts, text);
    }
    free(text);
    table->out_of_memory |= !kept;
    return kept ? kept : "";
}

void zs_stack_table_free(struct zs_stack_table *table)
{
    zs_vec_free(&table->nodes);
    zs_map_free(&table->callees);
    zs_intern_free(&table->texts);
}

void zs_tracker_enter(struct zs_tracker *tracker, const struct zs_frame *frame)
{
    tracker->table->out_of_memory |= !zs_vec_push(&tracker->frames, *frame);
    tracker->depth += frame->kind != ZS_CALL_TAIL;
}

void zs_tracker_leave(struct zs_tracker *tracker, enum zs_call_kind kind)
{
    tracker->frames.count -= tracker->frames.count > 0;
    tracker->numbered = ZS_MIN(tracker->numbered, tracker->frames.count);
    tracker->depth -= kind != ZS_CALL_TAIL;
}

static int enter(void *context, struct zs_frame *frame)
{
    zs_tracker_enter(context, frame);
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    (void)position, (void)how;
    zs_tracker_leave(context, frame->kind);
}

struct zs_stack_visitor zs_tracker_visitor(struct zs_tracker *tracker)
{
    return (struct zs_stack_visitor){.enter = enter, .leave = leave, .context = tracker};
}

int zs_tracker_open(struct zs_tracker *tracker, const struct zs_stacks *stacks,
                    struct zs_cursor *cursor, struct zs_stack_table *table, struct zs_error *error)
{
    *tracker = (struct zs_tracker){.table = table, .cursor = cursor};
    struct zs_stack_visitor visitor = zs_tracker_visitor(tracker);
    return zs_walker_open(stacks, cursor, &visitor, &tracker->walker, error);
}

void zs_tracker_close(struct zs_tracker *tracker)
{
    zs_walker_close(tracker->walker);
    zs_cursor_close(tracker->cursor);
    zs_vec_free(&tracker->frames);
    *tracker = (struct zs_tracker){0};
}

uint32_t zs_tracker_outer_stack(struct zs_tracker *tracker, size_t count)
{
    struct zs_frame *frames = tracker->frames.items;
    for (; tracker->numbered < count; tracker->numbered++) {
        struct zs_frame *frame = &frames[tracker->numbered];
        uint32_t caller = frame == frames ? ZS_EMPTY_STACK : frame[-1].tag;
        frame->tag = zs_stack_table_add(tracker->table, caller, frame->function);
    }
    return count ? frames[count - 1].tag : ZS_EMPTY_STACK;
}
