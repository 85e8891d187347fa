/* Reads a saved trace. For each hot function it counts how often the processor had to fetch from
 * another cache line, which shows a poor layout of code. It also finds the deepest call.
 *
 *   cc -O2 fetch_breaks.c -o fetch_breaks $(pkg-config --cflags --libs zenscope)
 *   zenscope trace -- ls && ./fetch_breaks zenscope.trace
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <zenscope/replay.h>

enum { LINE_SIZE = 64, ROWS = 10 };

static struct zs_error error;
static uint64_t *breaks; /* by function */
static size_t deepest;
static const char *deepest_name = "nothing";

static int check(int status)
{
    if (status < 0)
        errx(1, "%s", error.message);
    return status;
}

static void read_thread(struct zs_replay *replay, uint32_t thread)
{
    struct zs_playback *playback;
    const struct zs_item *item;
    uint64_t line = 0;
    check(
        zs_playback_open(replay, thread, ZS_ITEM_INSTRUCTIONS | ZS_ITEM_ENTER, &playback, &error));
    while (check(zs_playback_next(playback, &item, &error))) {
        size_t depth = 0;
        if (item->kind == ZS_ITEM_ENTER)
            zs_playback_stack(playback, &depth);
        if (depth > deepest) {
            deepest = depth;
            deepest_name = item->function->name;
        }
        for (size_t i = 0; item->kind == ZS_ITEM_INSTRUCTIONS && i < item->count; i++) {
            const struct zs_replay_instruction *instruction = &item->instructions[i];
            if (instruction->address / LINE_SIZE != line)
                breaks[instruction->function->number]++;
            line = instruction->address / LINE_SIZE;
        }
    }
    zs_playback_close(playback);
}

int main(int count, char **words)
{
    struct zs_replay *replay;
    const struct zs_replay_function *const *hottest;
    if (count != 2)
        errx(2, "usage: fetch_breaks TRACE");
    check(zs_replay_open(words[1], NULL, &replay, &error));
    const struct zs_replay_summary *summary = zs_replay_summarize(replay);
    for (const char *const *reason = summary->reasons; *reason; reason++)
        warnx("incomplete: %s", *reason);
    if (!(breaks = calloc(summary->functions, sizeof *breaks)))
        err(1, "calloc");
    for (uint32_t thread = 0; thread < summary->threads; thread++)
        read_thread(replay, thread);

    check(zs_replay_profile(replay, &hottest, &error));
    printf("%14s %14s  function\n", "instructions", "line changes");
    for (size_t i = 0; i < ROWS && hottest[i]; i++)
        printf("%14" PRIu64 " %14" PRIu64 "  %s\n", hottest[i]->instructions,
               breaks[hottest[i]->number], hottest[i]->name);
    printf("deepest call: %s, at depth %zu\n", deepest_name, deepest);
    free(breaks);
    zs_replay_close(replay);
    return 0;
}
