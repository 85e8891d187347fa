/* The perf side of the branch stack: counters, overflow interrupts, breakpoints and task switches.
 */
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "sim/branch.h"
#include "sim/internal.h"

enum { BRANCHES = 0xC2, TAKEN_BRANCHES = 0xC4, FAR_TRANSFERS = 0xC6, CONDITIONAL_BRANCHES = 0xD1 };
enum { FAR_ON_ENTRY = 1, FAR_ON_RETURN = 2 };
#define KERNEL_ADDRESS UINT64_C(0xffffffff81001000)

enum { MOST_MISCOUNTED = 3, SKID_PER_PAUSE = 30 };

struct branch {
    bool conditional, taken;
};

/* The hardware under one enabled group. */
struct unit {
    struct sim_event *leader; /* NULL if it is free */
    struct sim_stack stack;
    int64_t period_left, until_overflow;
    bool pending; /* an overflow awaits its interrupt */
    uint64_t skid, instructions;
    struct branch latest[MOST_MISCOUNTED];
    bool miscounted; /* since the last sample, so that no reading is off by more than a few */
};

static struct unit units[64];
/* The driver's buffer outlives events, so a snapshot's tail can come from an earlier capture. */
static struct perf_branch_entry driver_entries[SIM_MAX_DEPTH];
static long task_switches;

static struct unit *unit_of(pid_t tid)
{
    for (struct unit *unit = units; unit < units + ZS_COUNT(units); unit++)
        if (unit->leader && unit->leader->pid == tid)
            return unit;
    return NULL;
}

bool sim_branch_is_recording(pid_t tid)
{
    return unit_of(tid) || sim_msr_is_recording();
}

long zs_door_task_switches(pid_t tid)
{
    (void)tid;
    return task_switches;
}

/* As x86_perf_event_set_period() does it. */
static void load_counter(struct unit *unit)
{
    int64_t period = (int64_t)unit->leader->attr.sample_period;
    if (unit->period_left <= -period)
        unit->period_left = period;
    if (unit->period_left <= 0)
        unit->period_left += period;
    unit->until_overflow = ZS_MAX(unit->period_left, 2);
}

static bool is_stopped(const struct sim_event *event)
{
    return event->throttled ||
           (event->leader->throttled && sim_machine()->kernel >= ZS_KERNEL(6, 16));
}

static void add(struct unit *unit, uint32_t type, uint64_t config, int amount)
{
    for (struct sim_event *event = unit->leader; event; event = event->sibling)
        if (event->attr.type == type && event->attr.config == config && !is_stopped(event))
            event->count += (uint64_t)ZS_MAX(amount, -(int64_t)event->count);
}

static void begin_skid(struct unit *unit)
{
    const struct sim_faults *faults = sim_faults();
    unit->pending = true;
    unit->skid = (uint64_t)faults->least_skid +
                 sim_random((uint64_t)(faults->skid - faults->least_skid) + 1);
    unit->stack.frozen = sim_machine()->has_freeze && sim_option("user_freeze", 1);
}

static void count(struct unit *unit, uint64_t config)
{
    const struct sim_event *leader = unit->leader;
    add(unit, PERF_TYPE_RAW, config, 1);
    if (config != TAKEN_BRANCHES || !leader->attr.sample_period || leader->throttled)
        return;
    unit->period_left--;
    if (--unit->until_overflow == 0)
        begin_skid(unit);
}

static void count_branch(struct unit *unit, struct branch branch)
{
    count(unit, BRANCHES);
    if (branch.conditional)
        count(unit, CONDITIONAL_BRANCHES);
    if (branch.taken)
        count(unit, TAKEN_BRANCHES);
}

/* The counters then agree with each other, on a path that did not run. */
static void recount(struct unit *unit)
{
    if (unit->miscounted)
        return;
    unit->miscounted = true;
    for (uint64_t i = sim_random(MOST_MISCOUNTED) + 1; i-- > 0;)
        count_branch(unit, unit->latest[i]);
}

static void miscount(struct unit *unit)
{
    static const uint64_t configs[] = {BRANCHES, TAKEN_BRANCHES, FAR_TRANSFERS,
                                       CONDITIONAL_BRANCHES};
    if (unit->miscounted)
        return;
    unit->miscounted = true;
    uint64_t config = configs[sim_random(ZS_COUNT(configs))];
    int amount = (int)sim_random(MOST_MISCOUNTED) + 1;
    if (sim_random(2))
        add(unit, PERF_TYPE_RAW, config, -amount);
    else
        while (amount--)
            count(unit, config);
}

static void count_far(struct unit *unit, int direction)
{
    if (sim_faults()->far & direction) {
        count(unit, BRANCHES);
        count(unit, FAR_TRANSFERS);
        count(unit, TAKEN_BRANCHES);
    }
}

static void handle_overflow(struct unit *unit, uint64_t ip)
{
    struct sim_event *leader = unit->leader;
    size_t entry_count = sim_stack_read(&unit->stack, driver_entries);
    unit->pending = unit->stack.frozen = unit->miscounted = false;
    load_counter(unit);
    if (sim_faults()->tick)
        sim_interrupt(leader);
    if (sim_chance(sim_option("drop", 0)))
        sim_drop_records(leader, 1);
    sim_write_sample(
        leader,
        &(struct sim_sample){.ip = ip, .branches = driver_entries, .branch_count = entry_count});
}

static void enter_kernel(struct unit *unit, uint64_t ip)
{
    count_far(unit, FAR_ON_ENTRY);
    if (unit->pending)
        handle_overflow(unit, ip);
}

static void leave_kernel(struct unit *unit, uint64_t ip)
{
    sim_stack_push(&unit->stack, SIM_NO_FAR, (struct sim_slot){KERNEL_ADDRESS, ip, .valid = true});
    count_far(unit, FAR_ON_RETURN);
}

static void switch_tasks(pid_t tid)
{
    task_switches++;
    struct unit *unit = unit_of(tid);
    if (!unit)
        return;
    memset(unit->stack.slots, 0, sizeof unit->stack.slots);
    add(unit, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 1);
    sim_tick(unit->leader);
    load_counter(unit);
}

static void hit_breakpoint(struct unit *unit, struct sim_event *event, uint64_t ip)
{
    if (is_stopped(event))
        return;
    enter_kernel(unit, ip);
    unit->miscounted = false;
    event->count++;
    sim_stack_read(&unit->stack, driver_entries);
    if (event->bpf_fd < 0 ||
        sim_bpf_run(event->bpf_fd, driver_entries, sim_machine()->branch_depth))
        sim_write_sample(event, &(struct sim_sample){.ip = ip});
    if (event->hits_left && --event->hits_left == 0)
        event->enabled = false;
    leave_kernel(unit, ip);
}

/* What happens between one instruction and the one at `ip`. */
static void interrupt_if_due(struct unit *unit, const struct zs_insn *insn, uint64_t ip)
{
    const struct sim_faults *faults = sim_faults();
    bool branch = zs_flow_is_branch(insn->flow);
    bool switching = branch && sim_chance(faults->task_switch);
    bool ticking = faults->tick && ++unit->instructions % (uint64_t)faults->tick == 0;
    if (switching || ticking || insn->flow == ZS_FLOW_SYSCALL ||
        (branch && sim_chance(faults->interrupt))) {
        enter_kernel(unit, ip);
        if (switching)
            switch_tasks(unit->leader->pid);
        if (ticking)
            sim_tick(unit->leader);
        leave_kernel(unit, ip);
    }
    /* Skid also lets the interrupt land between branches. */
    if (unit->pending && !unit->skid && (!faults->skid || sim_random(2))) {
        enter_kernel(unit, ip);
        leave_kernel(unit, ip);
    }
    for (struct sim_event *event = unit->leader; event; event = event->sibling)
        if (event->attr.bp_type == HW_BREAKPOINT_X && event->enabled && event->attr.bp_addr == ip)
            hit_breakpoint(unit, event, ip);
}

void sim_branch_resume(pid_t tid, uint64_t ip)
{
    struct unit *unit = unit_of(tid);
    if (unit)
        leave_kernel(unit, ip);
}

void sim_branch_stop(pid_t tid, uint64_t ip, bool at_watchpoint)
{
    struct unit *unit = unit_of(tid);
    struct sim_event *watchpoint = unit && at_watchpoint ? unit->leader : NULL;
    while (watchpoint && watchpoint->attr.bp_type != HW_BREAKPOINT_RW)
        watchpoint = watchpoint->sibling;
    if (watchpoint && watchpoint->enabled)
        hit_breakpoint(unit, watchpoint, ip);
    else if (unit)
        enter_kernel(unit, ip);
    switch_tasks(tid);
}

bool sim_is_pause(const struct zs_insn *insn)
{
    return insn->length == 2 && insn->bytes[0] == 0xF3 && insn->bytes[1] == 0x90;
}

static void retire_branch(struct unit *unit, struct branch branch)
{
    const struct sim_faults *faults = sim_faults();
    unit->skid -= branch.taken && unit->skid;
    count_branch(unit, branch);
    memmove(unit->latest + 1, unit->latest, sizeof unit->latest - sizeof branch);
    unit->latest[0] = branch;
    if (sim_chance(faults->miscount))
        miscount(unit);
    if (sim_chance(faults->recount))
        recount(unit);
}

void sim_branch_retire(pid_t tid, const struct zs_insn *insn, uint64_t next)
{
    enum { LOCK_PREFIX = 0xF0 };
    SIM_LOCKED;
    if (sim_msr_is_recording()) {
        sim_msr_retire(insn, next);
        if (zs_flow_is_branch(insn->flow) && sim_chance(sim_faults()->task_switch)) {
            task_switches++;
            sim_msr_task_switch();
        }
    }
    struct unit *unit = unit_of(tid);
    if (!unit)
        return;
    bool taken = sim_stack_retire(&unit->stack, insn, next);
    if (zs_flow_is_branch(insn->flow))
        retire_branch(unit, (struct branch){insn->flow == ZS_FLOW_CONDITIONAL, taken});
    else if (sim_is_pause(insn))
        unit->skid -= ZS_MIN(unit->skid, SKID_PER_PAUSE);
    else if (insn->bytes[0] == LOCK_PREFIX && sim_chance(sim_faults()->relock))
        recount(unit);
    interrupt_if_due(unit, insn, next);
}

static unsigned select_for(uint64_t filter)
{
    static const struct {
        uint64_t filter;
        unsigned wanted;
    } classes[] = {
        {PERF_SAMPLE_BRANCH_USER, SIM_NO_USER},
        {PERF_SAMPLE_BRANCH_KERNEL, SIM_NO_KERNEL},
        {PERF_SAMPLE_BRANCH_ANY, 0x1FC},
        {PERF_SAMPLE_BRANCH_ANY_CALL, SIM_NO_CALL | SIM_NO_INDIRECT_CALL | SIM_NO_FAR},
        {PERF_SAMPLE_BRANCH_ANY_RETURN, SIM_NO_RETURN | SIM_NO_FAR},
        {PERF_SAMPLE_BRANCH_IND_CALL, SIM_NO_INDIRECT_CALL},
        {PERF_SAMPLE_BRANCH_COND, SIM_NO_CONDITIONAL},
        {PERF_SAMPLE_BRANCH_IND_JUMP, SIM_NO_INDIRECT_JUMP},
        {PERF_SAMPLE_BRANCH_CALL, SIM_NO_CALL},
    };
    unsigned wanted = 0;
    for (size_t i = 0; i < ZS_COUNT(classes); i++)
        wanted |= filter & classes[i].filter ? classes[i].wanted : 0;
    return wanted ^ 0x1FF;
}

static bool claims(const struct perf_event_attr *attr, const struct sim_event *leader)
{
    const uint64_t fields = PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_READ;
    attr = leader ? &leader->attr : attr;
    return sim_machine()->has_lbr && attr->type == PERF_TYPE_RAW &&
           attr->config == TAKEN_BRANCHES && (attr->sample_type & fields) == fields;
}

static int open_event(struct sim_event *event)
{
    if (event->attr.type == PERF_TYPE_BREAKPOINT)
        return sim_option("no_breakpoints", 0) || sim_free_debug_registers(event->pid) <= 0 ? ENOSPC
                                                                                            : 0;
    bool reduced =
        event->leader == event && !(event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_ANY);
    return reduced && sim_option("no_filter", 0) ? EOPNOTSUPP : 0;
}

static void start(struct sim_event *event)
{
    if (event->leader != event)
        return;
    struct unit *unit = units;
    while (unit->leader)
        unit++;
    *unit = (struct unit){.leader = event,
                          .stack.select = select_for(event->attr.branch_sample_type),
                          .period_left = (int64_t)event->attr.sample_period};
    event->state = unit;
    load_counter(unit);
    if (event->pid == gettid())
        leave_kernel(unit, ZS_PAGE_SIZE);
}

static void stop(struct sim_event *event)
{
    if (event->leader != event || !event->state)
        return;
    ((struct unit *)event->state)->leader = NULL;
    event->state = NULL;
}

static void boot(void)
{
    memset(driver_entries, 0, sizeof driver_entries);
    sim_stepping_boot();
    sim_stack_boot();
    sim_bpf_boot();
    sim_msr_boot();
}

static const struct sim_pmu branch_pmu = {.priority = 20,
                                          .boot = boot,
                                          .claims = claims,
                                          .open = open_event,
                                          .start = start,
                                          .stop = stop};
SIM_PMU(branch_pmu)
