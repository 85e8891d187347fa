#include "lbr/program.h"

#include <sys/mman.h>

#include "base/util.h"
#include "check.h"
#include "sim/branch.h"

/* A helper is in page 1, and the routine from page 2 on. */
#define MEMORY_SIZE (8 * ZS_PAGE_SIZE)
#define HELPER ZS_PAGE_SIZE
#define ROUTINE (2 * ZS_PAGE_SIZE)

enum { CALL = 0xE8, JMP = 0xE9, RET = 0xC3, JNZ = 0x85, JZ = 0x84, JC = 0x82, NOP = 0x90 };

struct assembler {
    uint8_t *memory;
    size_t at, subroutine;
    uint64_t random;
    size_t exits;
    bool many_exits;
};

static void emit_bytes(struct assembler *a, const uint8_t *bytes, size_t size)
{
    assert_true(a->at + size <= MEMORY_SIZE);
    memcpy(a->memory + a->at, bytes, size);
    a->at += size;
}

#define emit(a, ...)                                                                               \
    emit_bytes((a), (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static unsigned pick(struct assembler *a, unsigned limit)
{
    return (unsigned)(zs_random(&a->random) % limit);
}

/* Each of these ends with a displacement, and returns the offset after it for link_to(). */
static size_t displacement(struct assembler *a)
{
    emit(a, 0, 0, 0, 0);
    return a->at;
}

static size_t branch(struct assembler *a, uint8_t opcode)
{
    if (opcode != CALL && opcode != JMP)
        emit(a, 0x0F);
    emit(a, opcode);
    return displacement(a);
}

static size_t lea_rax(struct assembler *a)
{
    emit(a, 0x48, 0x8D, 0x05);
    return displacement(a);
}

static void link_to(struct assembler *a, size_t from, size_t to)
{
    int32_t distance = (int32_t)(to - from);
    memcpy(a->memory + from - sizeof distance, &distance, sizeof distance);
}

/* A condition that depends on the argument: the next of its bits, or one that stays put. */
static size_t condition(struct assembler *a)
{
    if (pick(a, 3)) {
        emit(a, 0x48, 0xD1, 0xCF); /* ror rdi */
        return branch(a, JC);
    }
    emit(a, 0xF7, 0xC7, (uint8_t)(1 << pick(a, 8)), 0, 0, 0); /* test edi, bit: it fuses */
    return branch(a, JZ);
}

static void statements(struct assembler *a, unsigned depth, unsigned loops);

static void if_else(struct assembler *a, unsigned depth, unsigned loops)
{
    size_t skip = condition(a);
    statements(a, depth, loops);
    if (pick(a, 2)) {
        size_t join = branch(a, JMP);
        link_to(a, skip, a->at);
        statements(a, depth, loops);
        skip = join;
    }
    link_to(a, skip, a->at);
}

/* Counts in r8 or r9. One form goes round by a direct jump alone, which the filter hides. */
static void loop(struct assembler *a, unsigned depth, unsigned loops)
{
    uint8_t counter = (uint8_t)loops, trips = (uint8_t)(1 + pick(a, pick(a, 4) ? 4 : 24));
    emit(a, 0x41, 0xB8 + counter, trips, 0, 0, 0); /* mov counter, trips */
    size_t head = a->at;
    if (pick(a, 2)) {
        statements(a, depth, loops + 1);
        emit(a, 0x41, 0xFF, 0xC8 + counter); /* dec counter */
        link_to(a, branch(a, JNZ), head);
    } else {
        emit(a, 0x41, 0xFF, 0xC8 + counter);
        size_t done = branch(a, JZ);
        statements(a, depth, loops + 1);
        link_to(a, branch(a, JMP), head);
        link_to(a, done, a->at);
    }
}

/* Two arms with equal numbers of branches, which counting alone cannot tell apart. */
static void jump_table(struct assembler *a)
{
    size_t table = lea_rax(a);
    emit(a, 0x48, 0xD1, 0xCF, 0x89, 0xFA, 0x83, 0xE2, 0x01); /* ror rdi; edx = edi & 1 */
    emit(a, 0x48, 0x8D, 0x04, 0xD0, 0xFF, 0xE0);             /* jmp rax + 8 * rdx */
    link_to(a, table, a->at);
    emit(a, NOP, NOP, NOP);
    size_t first = branch(a, JMP);
    emit(a, 0x66, NOP, NOP);
    size_t second = branch(a, JMP);
    link_to(a, first, a->at);
    link_to(a, second, a->at);
}

static void call(struct assembler *a)
{
    size_t callee = a->subroutine && pick(a, 2) ? a->subroutine : HELPER;
    if (pick(a, 2)) {
        link_to(a, branch(a, CALL), callee);
    } else {
        link_to(a, lea_rax(a), callee);
        emit(a, 0xFF, 0xD0); /* call rax */
    }
}

static void oddity(struct assembler *a)
{
    switch (pick(a, 6)) {
    case 0:
        emit(a, 0xB9, 3, 0, 0, 0, 0xE2, 0xFE); /* mov ecx, 3; loop . */
        break;
    case 1:
        emit(a, 0xB8, 39, 0, 0, 0, 0x0F, 0x05, NOP); /* getpid */
        break;
    case 2:
        emit(a, CALL, 0, 0, 0, 0, 0x58); /* call next; pop rax */
        break;
    case 3:
        emit(a, 0x48, 0x89, 0xE6, 0xB9, 2, 0, 0, 0, 0xF3, 0xAC); /* rep lodsb, from the stack */
        break;
    case 4:
        emit(a, 0xF0, 0xFF, 0x44, 0x24, 0xF8); /* lock incl -8(%rsp) */
        break;
    default:
        emit(a, 0xEB, 1, 0xCC); /* a jump over a trap */
    }
}

static void statement(struct assembler *a, unsigned depth, unsigned loops)
{
    unsigned kind = pick(a, 12);
    if (kind < 3 && depth) {
        if_else(a, depth - 1, loops);
    } else if (kind < 6 && depth && loops < 2) {
        loop(a, depth - 1, loops);
    } else if (kind == 6) {
        call(a);
    } else if (kind == 7) {
        oddity(a);
    } else if (kind == 8 && a->many_exits) {
        jump_table(a);
    } else if (kind == 9 && a->many_exits && pick(a, 2)) {
        size_t stay = condition(a);
        emit(a, RET);
        a->exits++;
        link_to(a, stay, a->at);
    } else {
        emit(a, 0x48, 0x01, 0xF8); /* add rax, rdi */
    }
}

static void statements(struct assembler *a, unsigned depth, unsigned loops)
{
    for (unsigned count = 1 + pick(a, 3); count > 0; count--)
        statement(a, depth, loops);
}

static void leaf(struct assembler *a)
{
    size_t skip = condition(a);
    emit(a, NOP);
    link_to(a, skip, a->at);
    emit(a, RET);
}

static struct assembler begin(struct program *program, size_t start, uint64_t seed)
{
    *program =
        (struct program){.memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    assert_ptr_not_equal(program->memory, MAP_FAILED);
    memset(program->memory, 0xCC, MEMORY_SIZE);
    uint64_t origin = (uintptr_t)program->memory;
    struct assembler a = {.memory = program->memory, .random = seed};
    a.at = HELPER;
    leaf(&a);
    a.at = start;
    program->base = origin + start;
    return a;
}

void program_random(struct program *program, uint64_t seed)
{
    /* Half of them straddle a page boundary. */
    size_t start = ROUTINE + (zs_random(&seed) % 2 ? ZS_PAGE_SIZE - zs_random(&seed) % 64 - 1 : 0);
    struct assembler a = begin(program, start, seed);
    a.many_exits = pick(&a, 2);
    if (a.many_exits && pick(&a, 2)) {
        size_t over = branch(&a, JMP);
        a.subroutine = a.at;
        leaf(&a);
        a.exits++;
        link_to(&a, over, a.at);
    }
    statements(&a, pick(&a, 2) ? 3 : 1, 0);
    statements(&a, 2, 0);
    if (pick(&a, 6))
        emit(&a, RET);
    else
        link_to(&a, branch(&a, JMP), HELPER);
    program->size = a.at - start;
    program->exits = a.exits + 1;
}

void program_from_bytes(struct program *program, const uint8_t *bytes, size_t size)
{
    struct assembler a = begin(program, ROUTINE, 0);
    emit_bytes(&a, bytes, size);
    program->size = size;
}

void program_plain_loop(struct program *program)
{
    static const uint8_t code[] = {
        0x31, 0xC0,       /* xor eax, eax */
        0x48, 0x01, 0xF8, /* 1: add rax, rdi */
        0x48, 0xFF, 0xCF, /* dec rdi */
        0x75, 0xF8, RET,  /* jnz 1b */
    };
    program_from_bytes(program, code, sizeof code);
}

void program_jump_loop(struct program *program)
{
    static const uint8_t code[] = {
        0x31, 0xC0,       /* xor eax, eax */
        0x48, 0x01, 0xF8, /* 1: add rax, rdi */
        0xEB, 0x01, 0xCC, /* jmp 2f */
        0x48, 0xFF, 0xCF, /* 2: dec rdi */
        0x75, 0xF5, RET,  /* jnz 1b */
    };
    program_from_bytes(program, code, sizeof code);
}

void program_ten_branches(struct program *program)
{
    static const uint8_t code[] = {
        0xB9, 4,    0,    0,    0, /* mov ecx, 4 */
        0xEB, 0x01, 0xCC,          /* 1: jmp 2f, four times */
        0xFF, 0xC9, 0x75, 0xF9,    /* 2: dec ecx; jnz 1b, three times */
        0x74, 0x01, 0xCC,          /* jz 3f */
        CALL, 0,    0,    0,    0, /* 3: call 4f */
        0x58, RET,                 /* 4: pop rax */
    };
    program_from_bytes(program, code, sizeof code);
}

static void keep(void *context, const struct zs_insn *insn, uint64_t next)
{
    struct program *program = context;
    if (program->execution.count == program->execution.capacity)
        abort();
    program->execution.items[program->execution.count++] = (struct retired){*insn, next};
}

void program_record(struct program *program, long argument)
{
    program->argument = argument;
    program->execution.count = 0;
    /* A signal handler must not allocate. */
    assert_true(zs_vec_reserve(&program->execution, 1 << 16));
    sim_step_call((long (*)(long))program->base, argument, keep, program);
}

size_t program_taken(const struct program *program)
{
    size_t taken = 0;
    zs_vec_each (retired, &program->execution)
        taken += retired->insn.flow == ZS_FLOW_CONDITIONAL
                     ? retired->next != zs_insn_end(&retired->insn)
                     : zs_flow_is_branch(retired->insn.flow);
    return taken;
}

bool program_calls_system(const struct program *program)
{
    zs_vec_each (retired, &program->execution)
        if (retired->insn.flow == ZS_FLOW_SYSCALL)
            return true;
    return false;
}

void program_free(struct program *program)
{
    munmap(program->memory, MEMORY_SIZE);
    zs_vec_free(&program->execution);
}
