#include "follow/clock.h"

#include <string.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "base/util.h"
#include "host/sysfs.h"
#include "trace/futex.h"

static bool kernel_trusts_tsc(void)
{
    char source[32];
    zs_sysfs_text(source, sizeof source,
                  "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    return strcmp(source, "tsc") == 0;
}

/* Of a few tries, takes the one that was least disturbed. */
static struct zs_clock_reading read_both(const struct zs_clock *clock)
{
    enum { TRIES = 3 };
    struct zs_clock_reading best = {.ns = zs_now_ns()};
    best.time = best.ns | ZS_TIME_IN_NS;
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; clock->trusts_tsc && i < TRIES; i++) {
        uint64_t before = __rdtsc();
        uint64_t ns = zs_now_ns();
        uint64_t width = __rdtsc() - before;
        if (width < narrowest)
            best = (struct zs_clock_reading){before + width / 2, ns};
        narrowest = ZS_MIN(narrowest, width);
    }
    return best;
}

void zs_clock_start(struct zs_clock *clock)
{
    bool trusted = kernel_trusts_tsc();
    *clock = (struct zs_clock){.trusts_tsc = trusted, .reads_tsc = trusted};
    clock->first = read_both(clock);
}

uint64_t zs_clock_now(const struct zs_clock *clock)
{
    return clock->reads_tsc ? __rdtsc() : zs_now_ns() | ZS_TIME_IN_NS;
}

uint64_t zs_clock_since(uint64_t time)
{
    uint64_t now = time & ZS_TIME_IN_NS ? zs_now_ns() | ZS_TIME_IN_NS : __rdtsc();
    return now > time ? now - time : 0;
}

double zs_clock_rate(const struct zs_clock *clock)
{
    if (!clock->reads_tsc)
        return 1;
    struct zs_clock_reading now = read_both(clock);
    return (double)(now.time - clock->first.time) / (double)(now.ns - clock->first.ns + 1);
}

static void store_reading(struct zs_writer *writer, struct zs_clock_reading reading,
                          bool has_failed)
{
    zs_writer_annotate(writer,
                       &(struct zs_annotation){.kind = ZS_ANNOTATION_CLOCK,
                                               .values = {reading.time, reading.ns, has_failed}});
}

void zs_clock_store(struct zs_clock *clock, struct zs_writer *writer)
{
    bool has_failed = clock->stored_ns && clock->trusts_tsc && !kernel_trusts_tsc();
    clock->reads_tsc &= !has_failed;
    if (!clock->stored_ns)
        store_reading(writer, clock->first, false);
    struct zs_clock_reading now = read_both(clock);
    store_reading(writer, now, has_failed);
    clock->stored_ns = now.ns;
}

void zs_clock_store_if_due(struct zs_clock *clock, struct zs_writer *writer)
{
    if (clock->stored_ns && zs_now_ns() - clock->stored_ns > clock->stored_ns - clock->first.ns)
        zs_clock_store(clock, writer);
}

bool zs_event_outlasts_scope(uint32_t header, const void *values)
{
    uint64_t call[ZS_EVENT_MAX_VALUES] = {0};
    if (zs_word_event_kind(header) != ZS_EVENT_SYSCALL)
        return false;
    memcpy(call, values, zs_word_event_values(header) * sizeof *call);
    uint64_t number = call[ZS_SYSCALL_NUMBER];
    if (number == SYS_mmap || number == SYS_munmap || number == SYS_mremap || number == SYS_brk)
        return zs_word_event_values(header) == ZS_SYSCALL_MAX_VALUES;
    return zs_futex_role_of(call) == ZS_FUTEX_WAKER;
}
