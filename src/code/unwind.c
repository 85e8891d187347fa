#include "code/unwind.h"

#include <dwarf.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "base/map.h"
#include "base/util.h"
#include "code/image_private.h"
#include "code/insn.h"
#include "code/names.h"

enum { WORD = 8, RED_ZONE = 128, MAX_CALL_LENGTH = 8, MAX_ENTRY_CODE = 96 };

/* Where a value of the caller's is. */
struct place {
    Dwarf_Op *ops; /* or NULL for the CFA plus `offset` */
    int64_t offset;
    uint8_t op_count;
    uint8_t number; /* of the register */
    bool is_value;  /* and not its address */
};

struct zs_unwind_rule {
    bool is_root, is_signal, is_planted, has_frame_pointer;
    uint8_t count;
    struct place cfa; /* without `ops`, register `number` plus `offset` */
    struct place saved[];
};

struct zs_unwind_table {
    struct zs_image *image;
    Dwarf_CFI *eh_frame;
    uint64_t entry;
    struct zs_map rules; /* by twice the address, plus 1 for a return address */
};

static const struct zs_unwind_rule frame_pointer_rule = {
    .cfa = {.number = ZS_DWARF_RBP, .offset = 2 * (int64_t)WORD},
    .has_frame_pointer = true,
    .count = 2,
    .saved = {{.number = ZS_DWARF_PC, .offset = -WORD},
              {.number = ZS_DWARF_RBP, .offset = -2 * (int64_t)WORD}}};
static const struct zs_unwind_rule root_rule = {.is_root = true};
static const struct zs_unwind_rule planted_root_rule = {.is_root = true, .is_planted = true};

static const char *const go_roots[] = {
    "runtime.goexit",    "runtime.mstart", "runtime.rt0_go",   "runtime.mcall",
    "runtime.morestack", "runtime.clone",  "runtime.sigtramp", NULL};

struct zs_unwind_table *zs_unwind_table_new(struct zs_image *image)
{
    struct zs_unwind_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    Elf *elf = image->elf;
    GElf_Ehdr header;
    table->image = zs_image_retain(image);
    table->eh_frame = dwarf_getcfi_elf(elf);
    table->entry = gelf_getehdr(elf, &header) ? header.e_entry : 0;
    return table;
}

static void delete_rule(struct zs_unwind_rule *rule)
{
    if (!rule || rule == &frame_pointer_rule || rule == &root_rule || rule == &planted_root_rule)
        return;
    free(rule->cfa.ops);
    for (size_t i = 0; i < rule->count; i++)
        free(rule->saved[i].ops);
    free(rule);
}

void zs_unwind_table_delete(struct zs_unwind_table *table)
{
    if (!table)
        return;
    zs_map_each (entry, &table->rules)
        delete_rule((struct zs_unwind_rule *)(uintptr_t)entry->value);
    zs_map_free(&table->rules);
    dwarf_cfi_end(table->eh_frame);
    zs_image_close(table->image);
    free(table);
}

static bool keep_expression(struct place *place, const Dwarf_Op *ops, size_t count)
{
    place->op_count = (uint8_t)ZS_MIN(count, UINT8_MAX);
    place->ops = calloc(place->op_count + 1U, sizeof *ops);
    if (place->ops && count)
        memcpy(place->ops, ops, place->op_count * sizeof *ops);
    return place->ops;
}

static bool describe_cfa(Dwarf_Frame *frame, struct place *cfa)
{
    Dwarf_Op *ops = NULL;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0)
        count = 0;
    if (count != 1 || ops->atom != DW_OP_bregx || ops->number >= ZS_DWARF_REGISTERS)
        return keep_expression(cfa, ops, count);
    cfa->number = (uint8_t)ops->number;
    cfa->offset = (int64_t)ops->number2;
    return true;
}

/* A register with no rule keeps its value: elfutils calls rbx undefined, as it does scratch ones.
 */
static bool describe_register(Dwarf_Frame *frame, int number, struct zs_unwind_rule *rule)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0 || !count) {
        rule->is_root |= number == ZS_DWARF_PC;
        return true;
    }
    struct place *place = &rule->saved[rule->count++];
    bool has_value_mark = ops[count - 1].atom == DW_OP_stack_value;
    place->number = (uint8_t)number;
    place->is_value = has_value_mark || ops->atom == DW_OP_regx;
    size_t terms = count - has_value_mark;
    if (ops->atom != DW_OP_call_frame_cfa || terms > 2 ||
        (terms == 2 && ops[1].atom != DW_OP_plus_uconst))
        return keep_expression(place, ops, count);
    place->offset = terms == 2 ? (int64_t)ops[1].number : 0;
    return true;
}

static struct zs_unwind_rule *new_rule(Dwarf_Frame *frame)
{
    struct zs_unwind_rule *rule =
        calloc(1, sizeof *rule + ZS_DWARF_REGISTERS * sizeof *rule->saved);
    if (!rule)
        return NULL;
    dwarf_frame_info(frame, NULL, NULL, &rule->is_signal);
    rule->is_planted = rule->is_signal;
    bool fits = describe_cfa(frame, &rule->cfa);
    rule->has_frame_pointer =
        rule->cfa.number == ZS_DWARF_RBP && rule->cfa.offset == frame_pointer_rule.cfa.offset;
    for (int number = 0; fits && number < ZS_DWARF_REGISTERS; number++)
        fits = describe_register(frame, number, rule);
    struct zs_unwind_rule *fitted =
        fits ? realloc(rule, sizeof *rule + rule->count * sizeof *rule->saved) : NULL;
    if (!fitted)
        delete_rule(rule);
    return fitted;
}

/* The caller frees it. Debug information is slow to open, so it comes second. */
static Dwarf_Frame *find_frame(struct zs_unwind_table *table, uint64_t address)
{
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(table->eh_frame, address, &frame) == 0)
        return frame;
    GElf_Shdr header;
    if (!zs_elf_section(table->image->elf, ".debug_frame", &header) &&
        !zs_elf_section(zs_image_debug_file(table->image), ".debug_frame", &header))
        return NULL;
    Dwarf_CFI *debug_frame = dwarf_getcfi(zs_image_dwarf(table->image));
    return dwarf_cfi_addrframe(debug_frame, address, &frame) == 0 ? frame : NULL;
}

/* True also if the file does not have the code, as a separate debug file does not. */
static bool may_follow_call(const struct zs_image *image, uint64_t address)
{
    size_t size;
    if (!zs_image_bytes_at(image, address - 1, &size))
        return true;
    for (size_t length = 2; length <= MAX_CALL_LENGTH; length++) {
        struct zs_insn insn;
        const uint8_t *bytes = zs_image_bytes_at(image, address - length, &size);
        if (bytes && zs_insn_decode(bytes, ZS_MIN(size, length), 0, &insn) == ZS_DECODE_OK &&
            insn.length == length && zs_flow_is_call(insn.flow))
            return true;
    }
    return false;
}

/* What a signal handler returns to: rt_sigreturn, by either encoding of its number. */
static bool ends_handler(const struct zs_image *image, uint64_t address)
{
    static const uint8_t wide[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05},
                         narrow[] = {0xb8, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    size_t size;
    const uint8_t *bytes = zs_image_bytes_at(image, address, &size);
    return bytes && ((size >= sizeof wide && memcmp(bytes, wide, sizeof wide) == 0) ||
                     (size >= sizeof narrow && memcmp(bytes, narrow, sizeof narrow) == 0));
}

/* For a C library that does not describe that code, as musl does not. rsp is at the context. */
static const struct zs_unwind_rule *new_signal_rule(void)
{
    static const uint8_t slots[ZS_DWARF_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    const int64_t first = offsetof(ucontext_t, uc_mcontext.gregs);
    struct zs_unwind_rule *rule =
        calloc(1, sizeof *rule + ZS_DWARF_REGISTERS * sizeof *rule->saved);
    if (!rule)
        return NULL;
    rule->is_signal = rule->is_planted = true;
    rule->cfa.number = ZS_DWARF_RSP;
    for (; rule->count < ZS_DWARF_REGISTERS; rule->count++)
        rule->saved[rule->count] = (struct place){
            .number = rule->count, .offset = first + slots[rule->count] * (int64_t)WORD};
    return rule;
}

static bool is_among(const struct zs_symbol *symbol, const char *const *names)
{
    for (; symbol && *names; names++)
        if (zs_name_is(symbol->name, *names))
            return true;
    return false;
}

static const struct zs_unwind_rule *new_go_rule(int32_t frame_size)
{
    struct zs_unwind_rule *rule = calloc(1, sizeof *rule + 2 * sizeof *rule->saved);
    if (!rule)
        return NULL;
    rule->cfa = (struct place){.number = ZS_DWARF_RSP, .offset = (int64_t)frame_size + WORD};
    rule->has_frame_pointer = frame_size > 0;
    rule->count = rule->has_frame_pointer ? 2 : 1;
    memcpy(rule->saved, frame_pointer_rule.saved, 2 * sizeof *rule->saved);
    return rule;
}

/* Go's table describes neither its roots nor its changes of stack. */
static const struct zs_unwind_rule *make_go_rule(struct zs_image *image, uint64_t address,
                                                 int32_t frame_size)
{
    static const char *const switchers[] = {"runtime.systemstack", "runtime.asmcgocall",
                                            "runtime.nanotime1", "time.now", NULL};
    const struct zs_symbol *symbol = zs_image_symbol_at(image, address);
    if (is_among(symbol, go_roots))
        return &root_rule;
    /* It copies its frame to the goroutine's stack, where that does not lead back to C. */
    bool is_callback = frame_size > 0 && symbol && zs_name_is(symbol->name, "runtime.cgocallback");
    return is_callback || is_among(symbol, switchers) ? &frame_pointer_rule
                                                      : new_go_rule(frame_size);
}

static const struct zs_unwind_rule *make_rule(struct zs_unwind_table *table, uint64_t address,
                                              bool is_return)
{
    uint64_t inside = address - is_return;
    int32_t go_frame_size = zs_go_frame_size(table->image, inside);
    if (go_frame_size >= 0)
        return make_go_rule(table->image, inside, go_frame_size);
    Dwarf_Frame *frame = find_frame(table, inside);
    bool is_signal = false;
    if (frame)
        dwarf_frame_info(frame, NULL, NULL, &is_signal);
    /* The bottom of a coroutine's stack holds the address of code that ends it. That is not
     * described, and neither is the loader's entry. */
    const struct zs_unwind_rule *rule;
    if (!is_signal && ends_handler(table->image, address))
        rule = new_signal_rule();
    else if (is_return && !is_signal && !may_follow_call(table->image, address))
        rule = &planted_root_rule;
    else if (frame)
        rule = new_rule(frame);
    else
        rule = inside - table->entry < MAX_ENTRY_CODE ? &root_rule : &frame_pointer_rule;
    free(frame);
    return rule;
}

const struct zs_unwind_rule *zs_unwind_table_find(struct zs_unwind_table *table, uint64_t address,
                                                  bool is_return)
{
    if (!table)
        return &frame_pointer_rule;
    uint64_t *slot = zs_map_insert(&table->rules, 2 * address + is_return);
    if (!slot)
        return NULL;
    if (!*slot)
        *slot = (uintptr_t)make_rule(table, address, is_return);
    return (const struct zs_unwind_rule *)(uintptr_t)*slot;
}

static bool find_cfa(const struct place *place, const struct zs_unwind_frame *frame, uint64_t *cfa)
{
    if (place->ops)
        return zs_dwarf_evaluate(place->ops, place->op_count, frame, 0, cfa);
    *cfa = frame->registers[place->number] + (uint64_t)place->offset;
    return frame->known >> place->number & 1;
}

static bool restore(const struct place *place, const struct zs_unwind_frame *frame, uint64_t cfa,
                    uint64_t *value)
{
    uint64_t where = cfa + (uint64_t)place->offset;
    if (place->ops && !zs_dwarf_evaluate(place->ops, place->op_count, frame, cfa, &where))
        return false;
    if (place->is_value) {
        *value = where;
        return true;
    }
    /* Compilers leave a rule standing after the epilogue has popped its register. */
    if (place->number != ZS_DWARF_PC && frame->stack_start - where - 1 < RED_ZONE)
        return frame->known >> place->number & 1;
    return zs_unwind_read(frame, where, value);
}

/* A frame on another stack is outside the copy too, but no larger copy would hold it. */
static bool outgrows_copy(const struct zs_unwind_rule *rule, const struct zs_unwind_frame *frame,
                          uint64_t cfa)
{
    return !zs_unwind_rule_is_assumed(rule) &&
           frame->registers[ZS_DWARF_RSP] - frame->stack_start <= frame->stack_size &&
           cfa > frame->stack_start + frame->stack_size;
}

enum zs_unwind_result zs_unwind_step(const struct zs_unwind_rule *rule,
                                     struct zs_unwind_frame *frame)
{
    if (rule->is_root)
        return ZS_UNWIND_ROOT;
    uint64_t cfa, sp = frame->registers[ZS_DWARF_RSP];
    if (!find_cfa(&rule->cfa, frame, &cfa) || (cfa < sp && !rule->is_signal))
        return ZS_UNWIND_LOST;
    struct zs_unwind_frame caller = *frame;
    caller.registers[ZS_DWARF_RSP] = cfa;
    for (const struct place *place = rule->saved; place < rule->saved + rule->count; place++) {
        caller.known &= ~(UINT32_C(1) << place->number);
        if (restore(place, frame, cfa, &caller.registers[place->number]))
            caller.known |= UINT32_C(1) << place->number;
    }
    if (!(caller.known >> ZS_DWARF_PC & 1))
        return outgrows_copy(rule, frame, cfa) ? ZS_UNWIND_BEYOND_COPY : ZS_UNWIND_LOST;
    if (cfa == sp && caller.registers[ZS_DWARF_PC] == frame->registers[ZS_DWARF_PC])
        return ZS_UNWIND_LOST;
    *frame = caller;
    return rule->is_signal ? ZS_UNWIND_INTERRUPTED : ZS_UNWIND_CALLER;
}

bool zs_unwind_rule_is_root(const struct zs_unwind_rule *rule)
{
    return rule->is_root;
}

bool zs_unwind_rule_is_signal(const struct zs_unwind_rule *rule)
{
    return rule->is_signal;
}

bool zs_unwind_rule_is_assumed(const struct zs_unwind_rule *rule)
{
    return rule == &frame_pointer_rule;
}

bool zs_unwind_rule_has_frame_pointer(const struct zs_unwind_rule *rule)
{
    return rule->has_frame_pointer;
}

bool zs_unwind_rule_omits_frame_pointer(const struct zs_unwind_rule *rule)
{
    return !rule->has_frame_pointer && !rule->cfa.ops;
}

bool zs_unwind_rule_is_planted(const struct zs_unwind_rule *rule)
{
    return rule->is_planted;
}

bool zs_unwind_table_changes_stack(struct zs_unwind_table *table, uint64_t address)
{
    return zs_go_frame_size(table->image, address - 1) >= 0 &&
           zs_unwind_rule_is_assumed(zs_unwind_table_find(table, address, true));
}

/* By how much an instruction of a prologue lowers rsp. */
static uint64_t bytes_reserved(const struct zs_insn *insn)
{
    enum { PUSH = 0x50, REGISTER_BITS = 7 };
    static const uint8_t subtract_byte[] = {0x48, 0x83, 0xec}, subtract[] = {0x48, 0x81, 0xec};
    int32_t size = 0;
    if (insn->length <= 2 && (insn->bytes[insn->length - 1] & ~REGISTER_BITS) == PUSH)
        return insn->gprs_written >> ZS_RSP & 1 ? WORD : 0;
    uint8_t operand = insn->bytes[sizeof subtract_byte];
    if (memcmp(insn->bytes, subtract_byte, sizeof subtract_byte) == 0 && operand <= INT8_MAX)
        size = operand;
    if (memcmp(insn->bytes, subtract, sizeof subtract) == 0)
        memcpy(&size, insn->bytes + sizeof subtract, sizeof size);
    return (uint64_t)ZS_MAX(size, 0);
}

uint64_t zs_unwind_table_least_frame(struct zs_unwind_table *table, uint64_t address)
{
    const struct zs_symbol *function = zs_image_symbol_at(table->image, address - 1);
    size_t size;
    const uint8_t *bytes =
        function ? zs_image_bytes_at(table->image, function->address, &size) : NULL;
    uint64_t frame = 0;
    bool has_pointer = false;
    struct zs_insn insn;
    for (size_t at = 0; bytes && at < address - function->address; at += insn.length) {
        if (zs_insn_decode(bytes + at, size - at, 0, &insn) != ZS_DECODE_OK ||
            (has_pointer && zs_flow_is_branch(insn.flow)))
            break;
        frame += has_pointer ? bytes_reserved(&insn) : 0;
        has_pointer |= insn.gprs_written >> ZS_RBP & 1;
    }
    return frame;
}

static bool never_returns(const struct zs_image *image, const struct zs_symbol *function)
{
    size_t size;
    const uint8_t *bytes = zs_image_bytes_at(image, function->address, &size);
    struct zs_insn insn;
    for (size_t at = 0; at < function->size; at += insn.length)
        if (!bytes || zs_insn_decode(bytes + at, size - at, 0, &insn) != ZS_DECODE_OK ||
            insn.flow == ZS_FLOW_RETURN)
            return false;
    return true;
}

static void note_match(void *context, const struct zs_symbol *symbol)
{
    (void)symbol;
    *(bool *)context = true;
}

/* These functions are local, so a stripped library has no names for them. */
bool zs_unwind_table_is_startup(struct zs_unwind_table *table, uint64_t address)
{
    static const char *const names[] = {"main", "start_thread", NULL};
    const struct zs_symbol *function = zs_image_symbol_at(table->image, address - 1);
    if (is_among(function, names))
        return true;
    bool is_c_library = false;
    if (function && never_returns(table->image, function))
        zs_image_match(table->image, "pthread_create", note_match, &is_c_library);
    return is_c_library;
}

bool zs_unwind_is_named_as_root(const struct zs_symbol *function)
{
    static const char *const names[] = {
        "_start",       "__libc_start_call_main", "main", "clone", "clone3",
        "start_thread", "__start_context",        NULL};
    return is_among(function, names) || is_among(function, go_roots);
}
