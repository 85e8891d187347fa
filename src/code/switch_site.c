#include "code/switch_site.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "base/util.h"
#include "code/image_private.h"
#include "code/names.h"

enum { BYTES_BEFORE = 192, BYTES_SKIMMED = 64, INSNS_AFTER = 48, MAX_SAVED_OFFSET = 8 };

struct decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const struct zs_insn *insn, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    memset(decoded->operands, 0, 2 * sizeof *decoded->operands);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, insn->bytes, insn->length, &decoded->insn,
                                               decoded->operands));
}

/* A 64-bit general register as a bit, or 0. */
static unsigned bit_of(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? 1U << (reg - ZYDIS_REGISTER_RAX)
                                                                  : 0;
}

#define RSP (1U << ZS_RSP)
#define RBP (1U << ZS_RBP)

static unsigned register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? bit_of(operand->reg.value) : 0;
}

static unsigned base_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY ? bit_of(operand->mem.base) : 0;
}

/* The register that a mov or lea takes its value from, but for a constant; or 0. */
static unsigned source_of(const struct decoded *decoded)
{
    if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEA)
        return base_of(&decoded->operands[1]);
    return decoded->insn.mnemonic == ZYDIS_MNEMONIC_MOV ? register_of(&decoded->operands[1]) : 0;
}

enum opcode {
    ADD = 0x01,
    POP_RSP = 0x5c,
    XCHG = 0x87,
    MOV_TO = 0x89,
    MOV_FROM = 0x8b,
    LEA = 0x8d,
    XCHG_RAX = 0x94,
    LEAVE = 0xc9,
};

/* Pushes, pops and arithmetic write rsp too, and are too many to decode again. */
static bool may_load_rsp(const struct zs_insn *insn)
{
    enum { FS = 0x64, GS = 0x65 };
    if (!(insn->gprs_written & RSP) || insn->flow != ZS_FLOW_NEXT)
        return false;
    if (insn->length == 1)
        return insn->bytes[0] == POP_RSP;
    uint8_t opcode = insn->bytes[insn->bytes[0] == FS || insn->bytes[0] == GS ? 2 : 1];
    return opcode == XCHG || opcode == MOV_TO || opcode == MOV_FROM || opcode == LEA ||
           opcode == XCHG_RAX || opcode == ADD;
}

bool zs_switch_is_candidate(const struct zs_insn *insn)
{
    struct decoded decoded;
    if (!may_load_rsp(insn) || !decode(insn, &decoded))
        return false;
    if (decoded.insn.mnemonic == ZYDIS_MNEMONIC_XCHG)
        return true;
    bool from_frame = source_of(&decoded) & (RSP | RBP) || base_of(&decoded.operands[1]) & RBP;
    return register_of(&decoded.operands[0]) == RSP && !from_frame;
}

static bool restores_from_frame(const struct decoded *decoded)
{
    return decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
           (register_of(&decoded->operands[0]) == RSP && source_of(decoded) == RBP);
}

bool zs_switch_is_epilogue(const struct zs_insn *insn)
{
    struct decoded decoded;
    if (insn->length == 1)
        return insn->bytes[0] == LEAVE;
    return may_load_rsp(insn) && decode(insn, &decoded) && restores_from_frame(&decoded);
}

/* What the straight code before a load has done with the old stack pointer. */
struct past {
    unsigned derived; /* registers that hold an address on the stack */
    unsigned copies;  /* those of them that hold the pointer itself */
    bool stored, stored_copy;
    bool loaded; /* it has loaded rsp before */
    bool
        visited; /* and then made a call, with the old one kept in a register or on the new stack */
    bool stored_frame, loaded_frame; /* rbp, to and from somewhere else than the stack */
};

static void follow_frame(struct past *past, const struct zs_insn *insn,
                         const struct decoded *decoded)
{
    const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
    bool exchanges = decoded->insn.mnemonic == ZYDIS_MNEMONIC_XCHG;
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && !(base_of(to) & (RSP | RBP)))
        past->stored_frame |= source_of(decoded) == RBP;
    if (!(insn->gprs_written & RBP))
        return;
    bool from_stack = (register_of(from) | base_of(from)) & (RSP | RBP | past->derived);
    past->loaded_frame = exchanges || (decoded->insn.mnemonic == ZYDIS_MNEMONIC_MOV && !from_stack);
    past->stored_frame |= exchanges;
}

static void take_in(struct past *past, const struct zs_insn *insn)
{
    struct decoded decoded;
    if ((insn->flow > ZS_FLOW_CONDITIONAL) || insn->traits & ZS_INSN_TRAPS ||
        !decode(insn, &decoded)) {
        bool visits = past->visited || (past->loaded && !past->stored && !past->stored_copy);
        *past = (struct past){.visited = zs_flow_is_call(insn->flow) && visits};
        return;
    }
    past->loaded |= zs_switch_is_candidate(insn);
    follow_frame(past, insn, &decoded);
    const ZydisDecodedOperand *to = &decoded.operands[0], *from = &decoded.operands[1];
    unsigned source = source_of(&decoded);
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && !(base_of(to) & (RSP | RBP))) {
        past->stored |= source == RSP;
        past->stored_copy |= (source & past->copies) != 0;
    }
    bool is_near = from->type != ZYDIS_OPERAND_TYPE_MEMORY ||
                   (!from->mem.index && (uint64_t)from->mem.disp.value <= MAX_SAVED_OFFSET);
    unsigned copied = source & (RSP | past->copies) && is_near ? register_of(to) : 0;
    unsigned derived = source & (RSP | past->derived) ? register_of(to) : 0;
    bool is_arithmetic = to->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
    past->copies = (past->copies & ~(unsigned)insn->gprs_written) | (copied & ~(RSP | RBP));
    past->derived = (past->derived & ~(is_arithmetic ? 0U : insn->gprs_written)) | derived;
}

/* False unless decoding from `bytes` arrives exactly at their end. */
static bool read_past(const uint8_t *bytes, size_t size, struct past *past)
{
    struct zs_insn insn;
    *past = (struct past){0};
    for (size_t at = 0; at < size; at += insn.length) {
        if (zs_insn_decode(bytes + at, size - at, 0, &insn) != ZS_DECODE_OK)
            return false;
        take_in(past, &insn);
    }
    return true;
}

/* Reads `size` bytes up to `address`, or else those in its page. Returns how many. */
static size_t read_before(uint64_t address, const struct zs_code_reader *code, uint8_t *bytes,
                          size_t size)
{
    while (size && code->read(code->context, address - size, bytes, size) != size)
        size = size > address % 4096 ? address % 4096 : 0;
    return size;
}

/* No start of an instruction is known, but decoding soon falls into step from any byte. */
static struct past look_back(uint64_t address, const struct zs_code_reader *code)
{
    uint8_t bytes[BYTES_BEFORE];
    size_t size = read_before(address, code, bytes, sizeof bytes);
    struct past past;
    for (size_t start = 0; !read_past(bytes + start, size - start, &past);)
        start++;
    return past;
}

static bool fetch(uint64_t address, const struct zs_code_reader *code, struct zs_insn *insn,
                  struct decoded *decoded)
{
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    size_t size = code->read(code->context, address, bytes, sizeof bytes);
    return zs_insn_decode(bytes, size, address, insn) == ZS_DECODE_OK && decode(insn, decoded);
}

enum future {
    KEEPS_FRAME, /* rsp comes back from the same rbp */
    RETURNS,
    JUMPS, /* indirectly */
    GOES_ON,
};

static enum future look_ahead(uint64_t address, const struct zs_code_reader *code)
{
    bool has_frame = true;
    for (int i = 0; i < INSNS_AFTER; i++) {
        struct zs_insn insn;
        struct decoded decoded;
        if (!fetch(address, code, &insn, &decoded))
            break;
        if (insn.flow == ZS_FLOW_RETURN)
            return RETURNS;
        if (insn.flow == ZS_FLOW_INDIRECT_JUMP)
            return JUMPS;
        if (insn.flow >= ZS_FLOW_CALL || insn.traits & ZS_INSN_TRAPS)
            break;
        if (restores_from_frame(&decoded) && has_frame)
            return KEEPS_FRAME;
        has_frame &= !(insn.gprs_written & RBP);
        address = insn.flow == ZS_FLOW_JUMP ? insn.target : zs_insn_end(&insn);
    }
    return GOES_ON;
}

/* As greenlets do, to come to the frames of another. */
static bool moves_frame_too(const struct zs_insn *insn, const struct zs_code_reader *code)
{
    struct zs_insn next;
    struct decoded decoded;
    return fetch(zs_insn_end(insn), code, &next, &decoded) &&
           decoded.insn.mnemonic == ZYDIS_MNEMONIC_ADD && register_of(&decoded.operands[0]) == RBP;
}

enum zs_switch_kind zs_switch_classify(const struct zs_insn *insn,
                                       const struct zs_code_reader *code)
{
    struct decoded decoded;
    if (!decode(insn, &decoded))
        return ZS_SWITCH_NONE;
    ZydisMnemonic mnemonic = decoded.insn.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_ADD)
        return moves_frame_too(insn, code) ? ZS_SWITCH_COPY : ZS_SWITCH_NONE;
    const ZydisDecodedOperand *source = &decoded.operands[1];
    bool is_from_afar = mnemonic == ZYDIS_MNEMONIC_MOV &&
                        source->type == ZYDIS_OPERAND_TYPE_MEMORY && base_of(source) != RSP;
    enum zs_switch_kind otherwise = is_from_afar ? ZS_SWITCH_LOAD : ZS_SWITCH_NONE;
    enum future future = look_ahead(zs_insn_end(insn), code);
    if (future == KEEPS_FRAME)
        return otherwise;
    if (mnemonic == ZYDIS_MNEMONIC_XCHG)
        return ZS_SWITCH_SWAP;
    struct past past = look_back(insn->address, code);
    /* Code that only calls a function on another stack stays that function's caller. */
    if (source_of(&decoded) & past.derived || past.visited)
        return otherwise;
    if (mnemonic == ZYDIS_MNEMONIC_POP && past.loaded)
        return ZS_SWITCH_NONE; /* the rest of a switch that used rsp to walk its saved registers */
    if (past.stored)
        return ZS_SWITCH_SWAP;
    if (future == GOES_ON || (future == RETURNS && mnemonic == ZYDIS_MNEMONIC_LEA))
        return otherwise;
    return past.stored_copy || past.copies ? ZS_SWITCH_SWAP : ZS_SWITCH_JUMP;
}

/* Whether three bytes may begin a mov or xchg that gives rbp something other than rsp. */
static bool may_load_rbp(const uint8_t *bytes)
{
    enum { REX_W = 0x48, REX_BITS = 7, FIELD_MASK = 7, REG_SHIFT = 3, DIRECT = 0xc0 };
    if ((bytes[0] & ~REX_BITS) != REX_W)
        return false;
    unsigned reg = bytes[2] >> REG_SHIFT & FIELD_MASK;
    bool is_in_rm = bytes[2] >= DIRECT && (bytes[2] & FIELD_MASK) == ZS_RBP;
    if (bytes[1] == MOV_TO)
        return is_in_rm && (reg != ZS_RSP || bytes[0] != REX_W);
    return bytes[1] == MOV_FROM ? reg == ZS_RBP : bytes[1] == XCHG && (reg == ZS_RBP || is_in_rm);
}

enum zs_switch_kind zs_switch_classify_epilogue(const struct zs_insn *insn,
                                                const struct zs_code_reader *code)
{
    /* Every function may have one, which is too many to decode what precedes each. */
    uint8_t bytes[BYTES_SKIMMED];
    size_t size = read_before(insn->address, code, bytes, sizeof bytes);
    bool is_suspect = false;
    for (size_t at = 0; at + 3 <= size && !is_suspect; at++)
        is_suspect = may_load_rbp(bytes + at);
    if (!is_suspect)
        return ZS_SWITCH_NONE;
    struct past past = look_back(insn->address, code);
    if (!past.loaded_frame || past.loaded)
        return ZS_SWITCH_NONE;
    return past.stored_frame || past.stored ? ZS_SWITCH_SWAP : ZS_SWITCH_JUMP;
}

bool zs_image_makes_contexts(const struct zs_image *image)
{
    bool names_one = false;
    if (zs_elf_file_is_overwritten(&image->file))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
            if (!name || (strcmp(name, "makecontext") != 0 && strcmp(name, "make_fcontext") != 0))
                continue;
            if (header.sh_type == SHT_DYNSYM)
                return symbol.st_shndx == SHN_UNDEF;
            names_one = true;
        }
    }
    return names_one;
}

bool zs_image_is_go_at(struct zs_image *image, uint64_t address)
{
    return !zs_elf_file_is_overwritten(&image->file) && zs_go_frame_size(image, address) >= 0;
}

/* A function's first and last loads of rsp, and its instruction before a call of mcall. */
struct findings {
    uint64_t first_load, last_load, before_mcall;
};

static struct findings search(const struct zs_go_runtime *go, const struct zs_symbol *function)
{
    size_t size;
    const uint8_t *bytes = zs_image_bytes_at(go->image, function->address, &size);
    struct findings found = {0};
    struct zs_insn insn = {0};
    for (size_t at = 0; bytes && at < ZS_MIN(function->size, size); at += insn.length) {
        uint64_t previous = insn.flow == ZS_FLOW_NEXT ? insn.address : 0;
        if (zs_insn_decode(bytes + at, size - at, function->address + at, &insn) != ZS_DECODE_OK)
            break;
        if (insn.flow == ZS_FLOW_CALL && insn.target == go->mcall)
            found.before_mcall = previous;
        if (!zs_switch_is_candidate(&insn))
            continue;
        found.first_load = found.first_load ? found.first_load : insn.address;
        found.last_load = insn.address;
    }
    return found;
}

static void note_entry(void *context, const struct zs_symbol *symbol)
{
    struct zs_go_runtime *go = context;
    if (zs_name_is(symbol->name, "runtime.mcall"))
        go->mcall = symbol->address;
    else if (zs_name_is(symbol->name, "runtime.morestack"))
        go->morestack = symbol->address;
    else if (zs_name_is(symbol->name, "runtime.recovery"))
        go->recovery = symbol->address;
}

/* A wrapper may have the name of the function that it calls. */
static void note_sites(void *context, const struct zs_symbol *symbol)
{
    struct zs_go_runtime *go = context;
    if (zs_name_is(symbol->name, "gogo")) {
        go->resume = search(go, symbol).last_load;
    } else if (zs_name_is(symbol->name, "runtime.goexit1") && !go->exit) {
        go->exit = search(go, symbol).before_mcall;
    } else if (zs_name_is(symbol->name, "runtime.systemstack") && !go->visit) {
        struct findings found = search(go, symbol);
        go->visit = found.first_load;
        go->back = found.last_load;
    }
}

struct zs_go_runtime zs_go_runtime_find(struct zs_image *image)
{
    struct zs_go_runtime go = {.image = image};
    if (zs_go_has_table(image)) {
        zs_image_each_function(image, note_entry, &go);
        zs_image_each_function(image, note_sites, &go);
    }
    return go.resume && go.mcall && go.morestack ? go : (struct zs_go_runtime){0};
}

bool zs_go_runtime_classify(const struct zs_go_runtime *go, const struct zs_insn *insn,
                            uint64_t address, enum zs_switch_kind *kind)
{
    *kind = address == go->mcall || address == go->morestack ? ZS_SWITCH_PARK
            : address == go->resume                          ? ZS_SWITCH_RESUME
            : address == go->exit                            ? ZS_SWITCH_EXIT
            : address == go->recovery                        ? ZS_SWITCH_RECOVER
            : address == go->visit                           ? ZS_SWITCH_VISIT
            : address == go->back                            ? ZS_SWITCH_RETURN
                                                             : ZS_SWITCH_NONE;
    /* Its other loads are for calls of C and of the vdso. */
    return *kind || (may_load_rsp(insn) && zs_go_frame_size(go->image, address) >= 0);
}
