#include "sim/counting.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "host/sysfs.h"

#define COUNTER_BITS 48
#define COUNTER_MASK ((UINT64_C(1) << COUNTER_BITS) - 1)
#define COUNTER_PERIOD ((UINT64_C(1) << 47) - 1) /* hardware starts this far below zero */
#define TSC_SHIFT 10
#define TSC_MULT 256 /* a 4 GHz TSC */
#define INTEL_SLOTS 0x0400
#define INTEL_METRICS 0x8000

struct counter {
    int number;      /* of the hardware counter that it is on, or -1 */
    uint64_t loaded; /* its count when it was put there */
    uint64_t turn;   /* of a leader: when it last had one */
    bool mapped;
};

static const struct sim_pmu counting;
static uint64_t now_ns, turns;
static unsigned reads, rdpmcs;
static bool interrupt_next;

static struct counter *counter_of(const struct sim_event *event)
{
    return event->state;
}

static unsigned width(void)
{
    return zs_cpu_facts(sim_machine()->generation)->slots;
}

static uint64_t slots(unsigned percent)
{
    /* A Skylake thread owns half of each cycle that it shares. */
    return (uint64_t)SIM_TICK_CYCLES * width() * percent / 100 * (sim_option("smt", 0) ? 3 : 4) / 4;
}

static uint64_t amd_rate(uint64_t config)
{
    bool has_slots = width() != 0;
    bool is_zen4 = sim_machine()->generation == ZS_CPU_ZEN4;
    if (has_slots && config == (0x1000001a0 | (uint64_t)width() << 24))
        return slots(SIM_FRONTEND) * 2 / 3 / width();
    if (has_slots && config == (is_zen4 ? 0x96 : 0x19f))
        return 100;
    const uint64_t rates[][2] = {
        {0x76, SIM_TICK_CYCLES},
        {0xc0, SIM_TICK_INSTRUCTIONS},
        {0xc1, has_slots ? slots(SIM_RETIRING) : SIM_TICK_INSTRUCTIONS},
        {0xc2, SIM_TICK_INSTRUCTIONS / 2},
        {0xc3, 900},
        {0xa9, SIM_TICK_CYCLES * 6 / 10},
        {0x487, SIM_TICK_CYCLES * 7 / 10},
        {0x2ae, SIM_TICK_CYCLES / 10},
        {0x1000001a0, slots(SIM_FRONTEND)},
        {0x100001ea0, slots(SIM_BACKEND)},
        {0x1000060a0, slots(SIM_SMT)},
        {0x7aa, slots(SIM_RETIRING + SIM_BAD_SPECULATION)},
        {0x1000000c2, slots(SIM_RETIRING) / 5},
        {0x2d6, has_slots ? 30000 : 0},
        {0xa2d6, has_slots ? 24000 : 0},
    };
    for (size_t i = 0; i < ZS_COUNT(rates); i++)
        if (rates[i][0] == config)
            return rates[i][1];
    return 0; /* a code that the CPU lacks still opens */
}

static uint64_t intel_rate(uint64_t config)
{
    const uint64_t rates[][2] = {
        {0x3c, SIM_TICK_CYCLES},
        {0xc0, SIM_TICK_INSTRUCTIONS},
        {0x19c, slots(SIM_FRONTEND)},
        {0x10e, slots(SIM_RETIRING + SIM_BAD_SPECULATION - 2)},
        {0x2c2, slots(SIM_RETIRING)},
        {0x10d, SIM_TICK_CYCLES * 2 / 100},
        {0x23c, 500},
        {0x13c, 1000},
        {INTEL_SLOTS, slots(100)},
        {0x8000, slots(SIM_RETIRING)},
        {0x8100, slots(SIM_BAD_SPECULATION - 1)},
        {0x8200, slots(SIM_FRONTEND + 1)},
        {0x8300, slots(SIM_BACKEND + SIM_SMT)},
        {0x8400, slots(SIM_RETIRING) / 5},
        {0x8500, slots(9)},
        {0x8600, slots(11)},
        {0x8700, slots(40)},
        {sim_machine()->generation == ZS_CPU_ICELAKE ? 0x100d : 0x10ad, slots(1)},
    };
    for (size_t i = 0; i < ZS_COUNT(rates); i++)
        if (rates[i][0] == config)
            return rates[i][1];
    return 0;
}

static uint64_t rate(const struct perf_event_attr *attr)
{
    static const uint64_t generic[] = {SIM_TICK_CYCLES,
                                       SIM_TICK_INSTRUCTIONS,
                                       2000,
                                       500,
                                       SIM_TICK_INSTRUCTIONS / 2,
                                       900,
                                       0,
                                       SIM_TICK_CYCLES / 10,
                                       0,
                                       SIM_TICK_CYCLES};
    uint64_t full = attr->type == PERF_TYPE_SOFTWARE   ? SIM_TICK_NS
                    : attr->type == PERF_TYPE_HARDWARE ? generic[attr->config]
                    : attr->type == PERF_TYPE_HW_CACHE ? (attr->config >> 16 ? 600 : 30000)
                    : sim_machine()->amd               ? amd_rate(attr->config)
                                                       : intel_rate(attr->config);
    return sim_option("implausible", 0) ? full / 1000 : full;
}

static bool is_metric(const struct perf_event_attr *attr)
{
    return sim_machine()->generation >= ZS_CPU_ICELAKE && attr->type == PERF_TYPE_RAW &&
           (attr->config & ~UINT64_C(0x700)) == INTEL_METRICS;
}

static bool is_slots(const struct perf_event_attr *attr)
{
    return sim_machine()->generation >= ZS_CPU_ICELAKE && attr->type == PERF_TYPE_RAW &&
           attr->config == INTEL_SLOTS;
}

static bool needs_counter(const struct perf_event_attr *attr)
{
    return sim_is_core(attr) && !is_metric(attr) && !is_slots(attr);
}

static unsigned counters_needed(const struct sim_event *leader)
{
    unsigned needed = 0;
    for (const struct sim_event *event = leader; event; event = event->sibling)
        needed += needs_counter(&event->attr);
    return needed;
}

static bool is_active_leader(const struct sim_event *event, pid_t pid)
{
    return event->pmu == &counting && event->leader == event && event->pid == pid &&
           sim_is_active(event);
}

static void write_page(struct sim_event *event)
{
    struct perf_event_mmap_page *page = event->page;
    struct counter *counter = counter_of(event);
    if (!page)
        return;
    bool placed = counter->number >= 0 && needs_counter(&event->attr);
    page->lock += 2;
    page->index = placed ? (uint32_t)counter->number + 1 : 0;
    page->offset = (int64_t)(placed ? counter->loaded + COUNTER_PERIOD : event->count);
    page->time_enabled = event->time_enabled;
    page->time_running = event->time_running;
    page->cap_user_rdpmc = sim_option("rdpmc", 1);
    page->cap_user_time = sim_option("user_time", 1);
    page->pmc_width = COUNTER_BITS;
    page->time_shift = TSC_SHIFT;
    page->time_mult = TSC_MULT;
    page->time_offset = -now_ns;
}

/* The pinned group, or else the one that has waited longest, of those not yet placed. */
static struct sim_event *next_in_line(pid_t pid)
{
    struct sim_event *best = NULL;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (is_active_leader(event, pid) && !event->failed && counter_of(event)->number < 0 &&
            (!best || event->attr.pinned > best->attr.pinned ||
             (event->attr.pinned == best->attr.pinned &&
              counter_of(event)->turn < counter_of(best)->turn)))
            best = event;
    return best;
}

/* As in the kernel, placing stops at the first group that does not fit, and then the list turns. */
static void schedule(pid_t pid, bool rotate)
{
    const struct sim_machine *machine = sim_machine();
    unsigned used = machine->watchdog + (unsigned)sim_option("taken", 0);
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (event->pmu == &counting && event->pid == pid)
            counter_of(event)->number = -1;
    for (struct sim_event *event = sim_next_event(NULL); rotate && event;
         event = sim_next_event(event))
        if (is_active_leader(event, pid) && !event->attr.pinned && counter_of(event)->turn == 0)
            counter_of(event)->turn = ++turns;
    struct sim_event *first = NULL;
    for (struct sim_event *leader; (leader = next_in_line(pid));) {
        first = first || leader->attr.pinned ? first : leader;
        if (used + counters_needed(leader) > machine->counters) {
            leader->failed = leader->attr.pinned;
            if (leader->failed)
                continue;
            break;
        }
        for (struct sim_event *event = leader; event; event = event->sibling) {
            counter_of(event)->number = (int)used;
            counter_of(event)->loaded = event->count;
            used += needs_counter(&event->attr);
        }
    }
    if (rotate && first)
        counter_of(first)->turn = ++turns;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (event->pmu == &counting && event->pid == pid)
            write_page(event);
}

static void advance(pid_t pid)
{
    now_ns += SIM_TICK_NS;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event)) {
        if (event->pmu != &counting || event->pid != pid || !sim_is_active(event))
            continue;
        event->time_enabled += SIM_TICK_NS;
        if (counter_of(event)->number >= 0) {
            event->time_running += SIM_TICK_NS;
            event->count += rate(&event->attr);
        }
    }
}

static void run(pid_t pid, unsigned ticks)
{
    while (ticks--) {
        schedule(pid, true);
        advance(pid);
    }
    schedule(pid, false);
}

void sim_counting_run(unsigned ticks)
{
    run(gettid(), ticks);
}

void sim_counting_run_unseen(unsigned ticks)
{
    while (ticks--)
        advance(gettid());
}

void sim_counting_interrupt_next_rdpmc(void)
{
    interrupt_next = true;
}

unsigned sim_counting_reads(void)
{
    return reads;
}

unsigned sim_counting_rdpmcs(void)
{
    return rdpmcs;
}

static void boot(void)
{
    static const char *const metrics[][2] = {
        {"slots", "event=0x00,umask=0x4"},
        {"topdown-retiring", "event=0x00,umask=0x80"},
        {"topdown-bad-spec", "event=0x00,umask=0x81"},
        {"topdown-fe-bound", "event=0x00,umask=0x82"},
        {"topdown-be-bound", "event=0x00,umask=0x83"},
        {"topdown-heavy-ops", "event=0x00,umask=0x84"},
        {"topdown-br-mispredict", "event=0x00,umask=0x85"},
        {"topdown-fetch-lat", "event=0x00,umask=0x86"},
        {"topdown-mem-bound", "event=0x00,umask=0x87"},
    };
    enum { LEVEL_1 = 5 };
    const struct sim_machine *machine = sim_machine();
    size_t count = !machine->has_pmu || machine->guest        ? 0
                   : machine->generation == ZS_CPU_GOLDENCOVE ? ZS_COUNT(metrics)
                   : machine->generation == ZS_CPU_ICELAKE    ? LEVEL_1
                                                              : 0;
    for (size_t i = 0; i < count; i++)
        sim_file(metrics[i][1], ZS_SYSFS_PMUS "/cpu/events/%s", metrics[i][0]);
    sim_file(sim_option("smt", 0) ? "1" : "0", "/sys/devices/system/cpu/smt/active");
    now_ns = turns = reads = rdpmcs = 0;
    interrupt_next = false;
}

static bool claims(const struct perf_event_attr *attr, const struct sim_event *leader)
{
    return sim_is_core(attr) ||
           (attr->type == PERF_TYPE_SOFTWARE && leader && leader->pmu == &counting);
}

static int check_generic(const struct perf_event_attr *attr)
{
    const struct sim_machine *machine = sim_machine();
    if (attr->type == PERF_TYPE_HW_CACHE)
        return (attr->config & 0xff) == PERF_COUNT_HW_CACHE_LL && machine->amd ? ENOENT
               : (attr->config & 0xffff) ==
                       (PERF_COUNT_HW_CACHE_L1I | PERF_COUNT_HW_CACHE_OP_WRITE << 8)
                   ? EINVAL
                   : 0;
    if (attr->type != PERF_TYPE_HARDWARE)
        return 0;
    bool lacks =
        attr->config == PERF_COUNT_HW_BUS_CYCLES ||
        attr->config == PERF_COUNT_HW_STALLED_CYCLES_BACKEND ||
        (attr->config == PERF_COUNT_HW_REF_CPU_CYCLES && machine->generation < ZS_CPU_ZEN4);
    return attr->config >= PERF_COUNT_HW_MAX ? EINVAL : lacks ? ENOENT : 0;
}

static int open_event(struct sim_event *event)
{
    const struct sim_event *leader = event->leader;
    int cause = check_generic(&event->attr);
    if (cause)
        return cause;
    if (is_metric(&event->attr) && !is_slots(&leader->attr))
        return EINVAL;
    /* This check assumes an empty PMU. */
    if (leader != event &&
        counters_needed(leader) + needs_counter(&event->attr) > sim_machine()->counters)
        return EINVAL;
    event->state = calloc(1, sizeof(struct counter));
    counter_of(event)->number = -1;
    return 0;
}

static void reschedule(struct sim_event *event)
{
    schedule(event->pid, false);
}

static bool is_first_group(const struct sim_event *leader)
{
    const struct sim_event *first = sim_next_event(NULL);
    while (first && !is_active_leader(first, leader->pid))
        first = sim_next_event(first);
    return first == leader;
}

static void run_by_itself(const struct sim_event *event)
{
    if (!sim_option("manual", 0) && is_first_group(event))
        run(event->pid, (unsigned)sim_option("ticks", SIM_RUN_TICKS));
}

static void update(struct sim_event *event)
{
    if (event->page && !counter_of(event)->mapped) {
        counter_of(event)->mapped = true;
    } else if (event->leader == event) {
        reads++;
        run_by_itself(event);
    }
    write_page(event);
}

static void close_event(struct sim_event *event)
{
    free(event->state);
}

static struct sim_event *on_counter(uint32_t number)
{
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (event->pmu == &counting && event->pid == gettid() && needs_counter(&event->attr) &&
            counter_of(event)->number == (int)number)
            return event;
    return NULL;
}

static bool rdpmc(uint32_t number, uint64_t *value)
{
    bool allowed = false;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        allowed |= event->pmu == &counting && event->page;
    if (!allowed || !sim_option("rdpmc", 1))
        return false;
    rdpmcs++;
    if (interrupt_next) {
        interrupt_next = false;
        run(gettid(), 1);
    }
    const struct sim_event *event = on_counter(number);
    *value =
        event ? (event->count - counter_of(event)->loaded - COUNTER_PERIOD) & COUNTER_MASK : 0xbad;
    /* The workload goes on once the last event of a group has been read. */
    if (event && !event->sibling && !sim_option("manual", 0) && is_first_group(event->leader))
        sim_counting_run_unseen(SIM_RUN_TICKS);
    return true;
}

static bool rdtsc(uint64_t *value)
{
    *value = (now_ns << TSC_SHIFT) / TSC_MULT;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (event->pmu == &counting)
            return true;
    return false;
}

static const struct sim_pmu counting = {
    .boot = boot,
    .claims = claims,
    .open = open_event,
    .start = reschedule,
    .stop = reschedule,
    .update = update,
    .close = close_event,
    .rdpmc = rdpmc,
    .rdtsc = rdtsc,
};
SIM_PMU(counting)
