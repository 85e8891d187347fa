#include "sim/sampling.h"

#include <asm/perf_regs.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "code/access.h"
#include "perf/ring.h"

enum { REAL_RING_SIZE = 17 * 4096, REAL_PERIOD_NS = 250000, MAX_FRAMES = 128, MAX_STEPS = 1000 };

#define GENERAL_REGISTERS (UINT64_C(0xff) << PERF_REG_X86_R8 | 0xff)

struct source {
    struct perf_event_attr attr;
    int fd;
    struct zs_ring ring;
    sim_dress *dress;
};

static pid_t own_child_or_self(void)
{
    pid_t found = getpid();
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        siginfo_t unused;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0)
            found = pid;
    }
    if (processes)
        closedir(processes);
    return found;
}

int sim_sampling_open(struct sim_event *event, sim_dress *dress)
{
    struct source *source = event->state = calloc(1, sizeof *source);
    const struct perf_event_attr *asked = &event->attr;
    bool is_dummy = asked->type == PERF_TYPE_SOFTWARE && asked->config == PERF_COUNT_SW_DUMMY;
    source->dress = dress;
    source->attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof source->attr,
        .config = is_dummy ? PERF_COUNT_SW_DUMMY : PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = REAL_PERIOD_NS,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER,
        .sample_regs_user = GENERAL_REGISTERS,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .disabled = 1,
        .inherit = event->cpu >= 0 && (asked->inherit || event->pid == -1),
        .exclude_kernel = 1,
        .exclude_callchain_kernel = 1,
        .enable_on_exec = asked->enable_on_exec,
        .mmap = asked->mmap,
        .mmap2 = asked->mmap2,
        .comm = asked->comm,
        .comm_exec = asked->comm_exec,
        .task = asked->task,
        .build_id = asked->build_id,
    };
    pid_t pid = event->pid == -1 ? own_child_or_self() : event->pid;
    source->fd =
        (int)syscall(SYS_perf_event_open, &source->attr, pid, event->cpu, -1, PERF_FLAG_FD_CLOEXEC);
    void *mapping = mmap(NULL, REAL_RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, source->fd, 0);
    if (mapping != MAP_FAILED &&
        zs_ring_init(&source->ring, mapping, REAL_RING_SIZE, NULL) != ZS_OK)
        abort();
    return 0;
}

void sim_sampling_start(struct sim_event *event)
{
    if (!event->attr.enable_on_exec)
        ioctl(((struct source *)event->state)->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void sim_sampling_stop(struct sim_event *event)
{
    ioctl(((struct source *)event->state)->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void sim_sampling_close(struct sim_event *event)
{
    struct source *source = event->state;
    if (source->ring.page)
        munmap(source->ring.page, REAL_RING_SIZE);
    zs_ring_free(&source->ring);
    close(source->fd);
    free(source);
}

static bool decode(uint32_t pid, uint64_t address, struct zs_insn *insn)
{
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    struct iovec here = {bytes, sizeof bytes}, there = {(void *)address, sizeof bytes};
    long size = syscall(SYS_process_vm_readv, pid, &here, 1, &there, 1, 0);
    return size > 0 && zs_insn_decode(bytes, (size_t)size, address, insn) == ZS_DECODE_OK;
}

static struct sim_op flow_of(const struct zs_insn *insn)
{
    struct sim_op op = {insn->address, zs_insn_end(insn),
                        .is_branch = zs_flow_is_branch(insn->flow)};
    op.taken = op.is_branch && (insn->flow != ZS_FLOW_CONDITIONAL || insn->target <= insn->address);
    if (op.taken)
        op.next = insn->flow == ZS_FLOW_CONDITIONAL || insn->flow == ZS_FLOW_JUMP ||
                          insn->flow == ZS_FLOW_CALL
                      ? insn->target
                      : 0;
    op.target = op.taken && op.next ? op.next + 8 * (uint64_t)sim_option("wrong", 0) : 0;
    return op;
}

static uint64_t register_value(const struct zs_sample *sample, unsigned number)
{
    static const uint8_t places[] = {PERF_REG_X86_AX, PERF_REG_X86_CX, PERF_REG_X86_DX,
                                     PERF_REG_X86_BX, PERF_REG_X86_SP, PERF_REG_X86_BP,
                                     PERF_REG_X86_SI, PERF_REG_X86_DI};
    return zs_load_u64(sample->user_registers +
                       sizeof(uint64_t) * (number < ZS_R8 ? places[number] : number));
}

static void find_access(const struct zs_insn *insn, const struct zs_sample *sample,
                        struct sim_op *op)
{
    static struct zs_access_plan plan;
    uint64_t values[ZS_INSN_MAX_VALUES];
    struct zs_access accesses[ZS_ACCESS_MAX];
    zs_access_plan_build(insn, 1, &plan);
    for (size_t i = 0; i < plan.capture_count; i++) {
        if (plan.captures[i].kind != ZS_CAPTURE_GPR || plan.captures[i].after)
            return;
        values[i] = register_value(sample, plan.captures[i].reg);
    }
    if (!plan.recipe_count || !zs_recipe_evaluate(plan.recipes, values, accesses))
        return;
    op->load = accesses->reads;
    op->store = accesses->writes;
    op->data = accesses->address + 8 * (uint64_t)sim_option("wrong", 0);
}

static struct sim_op op_of(const struct zs_sample *sample)
{
    struct zs_insn insn, following;
    if (!sample->user_registers || !decode(sample->pid, sample->ip, &insn))
        return (struct sim_op){.address = sample->ip};
    struct sim_op op = flow_of(&insn);
    find_access(&insn, sample, &op);
    /* A compare and its jump are one op, and a timer never stops between them. */
    if (!op.data && !op.is_branch && decode(sample->pid, op.next, &following) &&
        following.flow == ZS_FLOW_CONDITIONAL) {
        op = flow_of(&following);
        op.compare = insn.address;
    }
    return op;
}

static void write_sample(struct sim_event *event, const struct zs_record *record)
{
    const struct source *source = event->state;
    struct zs_sample real;
    uint64_t chain[MAX_FRAMES];
    if (!zs_sample_parse(&source->attr, record, &real))
        abort();
    struct sim_sample sample = {.pid = real.pid,
                                .tid = real.tid,
                                .ip = real.ip,
                                .time = real.time,
                                .callchain = chain,
                                .callchain_count = ZS_MIN(real.chain_count, MAX_FRAMES)};
    for (size_t i = 0; i < sample.callchain_count; i++)
        chain[i] = zs_sample_frame(&real, i);
    struct sim_op op = op_of(&real);
    struct sim_payload payload;
    if (event->throttled || event->attr.exclude_user ||
        !source->dress(event, &op, &sample, &payload))
        return;
    sim_interrupt(event);
    sim_write_sample(event, &sample);
}

static void pass_on_records(struct sim_event *event)
{
    struct source *source = event->state;
    struct zs_record record;
    if (!source->ring.page || !event->ring)
        return;
    if (!source->ring.tail)
        sim_drop_records(event, (unsigned)sim_option("drop", 0));
    sim_tick(event);
    zs_ring_begin(&source->ring);
    while (zs_ring_next(&source->ring, &record, NULL) > 0) {
        struct zs_scan body = zs_record_body(&record);
        event->time = zs_record_time(&source->attr, &record);
        if (record.type == PERF_RECORD_SAMPLE)
            write_sample(event, &record);
        else if (record.type != PERF_RECORD_LOST)
            sim_write_record(event, record.type, record.misc, body.at,
                             body.left - zs_record_trailer_size(&source->attr));
    }
    zs_ring_end(&source->ring);
}

/* Events that share a ring are polled through only one of them. */
void sim_sampling_update(struct sim_event *event)
{
    for (event = sim_next_event(NULL); event; event = sim_next_event(event))
        if (event->pmu->update == sim_sampling_update)
            pass_on_records(event);
}

/* The taken branches that follow an interrupt, as far as the code alone tells; newest first. */
static size_t follow_branches(uint32_t pid, uint64_t address, struct perf_branch_entry *stack)
{
    size_t count = 0;
    struct zs_insn insn;
    for (int step = 0;
         step < MAX_STEPS && count < sim_machine()->branch_depth && decode(pid, address, &insn);
         step++) {
        struct sim_op op = flow_of(&insn);
        if (op.target) {
            memmove(stack + 1, stack, count++ * sizeof *stack);
            *stack = (struct perf_branch_entry){
                .from = op.address, .to = op.target, .predicted = !sim_machine()->has_brs};
        }
        address = op.next;
    }
    return count;
}

static bool dress_core(const struct sim_event *event, const struct sim_op *op,
                       struct sim_sample *sample, struct sim_payload *payload)
{
    (void)op;
    sample->branches = payload->branches;
    if (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
        sample->branch_count = follow_branches(sample->pid, sample->ip, payload->branches);
    return true;
}

/* Software events come here only for whole CPUs, which is when a survey asks for the CPU's number.
 */
static bool claims(const struct perf_event_attr *attr, const struct sim_event *leader)
{
    (void)leader;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return attr->sample_type & PERF_SAMPLE_CPU &&
               (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_DUMMY);
    return sim_is_core(attr) && attr->sample_period && attr->sample_type & PERF_SAMPLE_TID &&
           attr->sample_id_all;
}

static int open_core(struct sim_event *event)
{
    bool with_stack = event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK;
    return event->attr.type == PERF_TYPE_SOFTWARE && with_stack
               ? EOPNOTSUPP
               : sim_sampling_open(event, dress_core);
}

static const struct sim_pmu sampled_core = {
    .priority = 10,
    .claims = claims,
    .open = open_core,
    .start = sim_sampling_start,
    .stop = sim_sampling_stop,
    .update = sim_sampling_update,
    .close = sim_sampling_close,
};
SIM_PMU(sampled_core)
