/* usage: play TRACE KINDS. Prints all that the reading interface gives, a line each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <zenscope/replay.h>

static struct zs_error error;

static void print_stack(const struct zs_playback *playback)
{
    size_t depth;
    const struct zs_replay_function *const *stack = zs_playback_stack(playback, &depth);
    for (size_t i = 0; i < depth; i++)
        printf("%s%s", i ? ";" : "", stack[i]->name);
    putchar('\n');
}

static void print_item(struct zs_replay *replay, const struct zs_playback *playback,
                       const struct zs_item *item)
{
    for (size_t i = 0; item->kind == ZS_ITEM_INSTRUCTIONS && i < item->count; i++) {
        const struct zs_replay_instruction *instruction = &item->instructions[i];
        printf("insn\t%" PRIu64 "\t%#" PRIx64 "\t%u\t", item->position + i, instruction->address,
               zs_replay_locate(replay, instruction, NULL));
        print_stack(playback);
    }
    if (item->kind == ZS_ITEM_ENTER || item->kind == ZS_ITEM_LEAVE)
        printf("%s\t%s\t%d\n", item->kind == ZS_ITEM_ENTER ? "enter" : "leave",
               item->function->name, item->cause);
    if (item->kind == ZS_ITEM_ACCESS)
        printf("access\t%s%s:%#" PRIx64 ":%" PRIu64 "\n", item->reads ? "r" : "",
               item->writes ? "w" : "", item->address, item->size);
    if (item->kind == ZS_ITEM_TIME)
        printf("time\t%" PRIu64 "\n", item->time_ns);
    if (item->kind == ZS_ITEM_SYSCALL) {
        printf("syscall\t%" PRId64 "\t%" PRId64 "\t%" PRIu64 "\t%" PRIu64 "\t", item->syscall,
               item->result, item->time_ns, item->duration_ns);
        print_stack(playback);
    }
}

static int play(struct zs_replay *replay, unsigned kinds)
{
    const struct zs_replay_summary *summary = zs_replay_summarize(replay);
    printf("summary\t%s\t%d\t%" PRIu64 "\t%u\t%d\t%d\n", summary->backend, summary->truncated,
           summary->instructions, summary->threads, summary->signal, summary->exit_status);
    for (const char *const *reason = summary->reasons; *reason; reason++)
        printf("reason\t%s\n", *reason);
    const struct zs_replay_function *const *function;
    int status = zs_replay_profile(replay, &function, &error);
    for (; status == ZS_OK && *function; function++)
        printf("function\t%s\t%" PRIu64 "\n", (*function)->name, (*function)->instructions);
    for (uint32_t thread = 0; status == ZS_OK && thread < summary->threads; thread++) {
        struct zs_playback *playback = NULL;
        const struct zs_item *item;
        status = zs_playback_open(replay, thread, kinds, &playback, &error);
        while (status >= 0 && (status = zs_playback_next(playback, &item, &error)) > 0)
            print_item(replay, playback, item);
        zs_playback_close(playback);
    }
    return status;
}

int main(int count, char **words)
{
    struct zs_replay *replay = NULL;
    int status = count == 3 ? zs_replay_open(words[1], NULL, &replay, &error) : ZS_ERR_ARGUMENT;
    if (status == ZS_OK)
        status = play(replay, (unsigned)atoi(words[2]));
    zs_replay_close(replay);
    if (status != ZS_OK)
        fprintf(stderr, "zenscope: %s%s%s\n", error.message, *error.remedy ? "; " : "",
                error.remedy);
    return status != ZS_OK;
}
