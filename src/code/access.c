/* Plans: which registers to capture, and how addresses follow from them. */
#include "code/access.h"

#include "base/util.h"
#include "code/access_private.h"
#include "code/flops.h"
#include "host/door.h"

enum { CACHE_LINE = 64, XMM_BYTES = 16, ENTER_LEVELS = 32, MAX_OPERANDS = 2 };

/* Returns the number of its first value. */
static uint16_t capture(struct planner *planner, struct zs_capture wanted)
{
    wanted.insn = planner->index;
    wanted.values = wanted.values ? wanted.values : 1;
    planner->plan->captures[planner->plan->capture_count++] = wanted;
    planner->value_count += wanted.values;
    return planner->value_count - wanted.values;
}

static uint16_t capture_gpr(struct planner *planner, uint8_t gpr)
{
    uint16_t value = capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_GPR, .reg = gpr});
    planner->gprs[gpr] = (struct term){.known = true, .value = value};
    return value;
}

static struct term term_of(struct planner *planner, uint8_t gpr)
{
    if (!planner->gprs[gpr].known)
        capture_gpr(planner, gpr);
    return planner->gprs[gpr];
}

/* For a use that cannot fold an offset into the displacement. */
static uint16_t exact_value_of(struct planner *planner, uint8_t gpr)
{
    struct term term = term_of(planner, gpr);
    return term.offset == 0 && term.value != ZS_NO_VALUE ? term.value : capture_gpr(planner, gpr);
}

static uint16_t capture_vector(struct planner *planner, ZydisRegister reg, size_t bytes)
{
    return capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_VECTOR,
                                                .reg = (uint8_t)ZydisRegisterGetId(reg),
                                                .values = (uint8_t)(ZS_MAX(bytes, XMM_BYTES) / 8)});
}

static uint16_t capture_opmask(struct planner *planner, uint8_t lanes)
{
    uint8_t reg = (uint8_t)ZydisRegisterGetId(planner->decoded.avx.mask.reg);
    return capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_MASK,
                                                .reg = reg,
                                                .mask_bits = lanes > 16 ? 64 : 16});
}

static uint16_t segment_value(struct planner *planner, ZydisRegister segment)
{
    if (segment == ZYDIS_REGISTER_GS)
        return capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_GS_BASE});
    if (segment != ZYDIS_REGISTER_FS)
        return ZS_NO_VALUE;
    if (!planner->fs_base.known)
        planner->fs_base = (struct term){
            .known = true,
            .value = capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_FS_BASE})};
    return planner->fs_base.value;
}

static struct zs_recipe *add_recipe(struct planner *planner, size_t size, uint8_t flags)
{
    struct zs_recipe *recipe = &planner->plan->recipes[planner->plan->recipe_count++];
    *recipe = (struct zs_recipe){.base = ZS_NO_VALUE,
                                 .index = ZS_NO_VALUE,
                                 .segment = ZS_NO_VALUE,
                                 .extra = ZS_NO_VALUE,
                                 .size = (uint16_t)size,
                                 .insn = planner->index,
                                 .flags = flags};
    return recipe;
}

static struct zs_recipe *add_based(struct planner *planner, uint8_t gpr, uint64_t displacement,
                                   size_t size, uint8_t flags)
{
    struct term base = term_of(planner, gpr);
    struct zs_recipe *recipe = add_recipe(planner, size, flags);
    recipe->base = base.value;
    recipe->displacement = base.offset + displacement;
    return recipe;
}

static void apply_prefixes(struct planner *planner, ZydisRegister segment, struct zs_recipe *recipe)
{
    recipe->segment = segment_value(planner, segment);
    if (planner->decoded.address_width == 32)
        recipe->flags |= ZS_RECIPE_ADDRESS_32;
}

static uint8_t direction_of(const ZydisDecodedOperand *operand)
{
    return (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? ZS_RECIPE_READS : 0) |
           (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? ZS_RECIPE_WRITES : 0);
}

static struct zs_recipe *add_operand(struct planner *planner, const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    struct zs_recipe *recipe;
    if (memory->base == ZYDIS_REGISTER_NONE || planner->insn->rip_offset) {
        recipe = add_recipe(planner, operand->size / 8, direction_of(operand));
        recipe->displacement =
            planner->insn->rip_offset ? planner->insn->target : (uint64_t)memory->disp.value;
    } else {
        recipe = add_based(planner, gpr_of(memory->base), (uint64_t)memory->disp.value,
                           operand->size / 8, direction_of(operand));
    }
    recipe->scale = memory->scale;
    if (memory->index != ZYDIS_REGISTER_NONE && memory->type != ZYDIS_MEMOP_TYPE_VSIB) {
        struct term index = term_of(planner, gpr_of(memory->index));
        recipe->index = index.value;
        recipe->displacement += index.offset * memory->scale;
    }
    apply_prefixes(planner, memory->segment, recipe);
    if (memory->base == ZYDIS_REGISTER_RIP)
        recipe->flags |= ZS_RECIPE_IN_MODULE;
    return recipe;
}

static bool has_opmask(const ZydisDecodedInstruction *decoded)
{
    return decoded->avx.mask.reg >= ZYDIS_REGISTER_K1 && decoded->avx.mask.reg <= ZYDIS_REGISTER_K7;
}

static void mask_by_signs(struct planner *planner, const ZydisDecodedOperand *mask, uint16_t size,
                          struct zs_recipe *recipe)
{
    if (recipe->lanes == 0)
        recipe->lanes = (uint8_t)(recipe->size / size);
    recipe->size = size;
    recipe->flags |= ZS_RECIPE_SIGN_MASK;
    recipe->extra = capture_vector(planner, mask->reg.value, (size_t)recipe->lanes * size);
}

static void refine_gather(struct planner *planner, const ZydisDecodedOperand *operand,
                          struct zs_recipe *recipe)
{
    /* The opcode's lowest bit chooses the width of the indices. */
    size_t index_size = planner->decoded.opcode & 1 ? 8 : 4;
    recipe->kind = ZS_RECIPE_GATHER;
    recipe->lanes =
        (uint8_t)(planner->decoded.avx.vector_length / 8 / ZS_MAX(index_size, recipe->size));
    recipe->flags |= index_size == 8 ? ZS_RECIPE_WIDE_INDICES : 0;
    recipe->index = capture_vector(planner, operand->mem.index, recipe->lanes * index_size);
    if (has_opmask(&planner->decoded))
        recipe->extra = capture_opmask(planner, recipe->lanes);
    else
        mask_by_signs(planner, &planner->operands[2], recipe->size, recipe);
}

/* Shuffles and the like read all of their operand, whatever the mask. */
static bool mask_limits_reading(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E3:
    case ZYDIS_EXCEPTION_CLASS_E4:
    case ZYDIS_EXCEPTION_CLASS_E5:
    case ZYDIS_EXCEPTION_CLASS_E6:
    case ZYDIS_EXCEPTION_CLASS_E10:
    case ZYDIS_EXCEPTION_CLASS_E11:
        return true;
    default:
        return false;
    }
}

static void refine_opmask(struct planner *planner, const ZydisDecodedOperand *operand,
                          struct zs_recipe *recipe)
{
    const ZydisDecodedInstruction *decoded = &planner->decoded;
    const ZydisDecodedOperand *target = &planner->operands[0];
    bool into_vector = target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                       ZydisRegisterGetClass(target->reg.value) != ZYDIS_REGCLASS_MASK;
    bool broadcast = decoded->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID;
    uint16_t elements = ZS_MAX(operand->element_count, 1);
    /* A mask bit may stand for several elements, as in a dot product. */
    if (into_vector && !broadcast)
        elements = ZS_MIN(elements, target->element_count);
    if (broadcast && !decoded->avx.broadcast.is_static)
        elements = 1;
    recipe->size /= elements;
    recipe->lanes = (uint8_t)elements;
    recipe->kind = decoded->meta.category == ZYDIS_CATEGORY_COMPRESS ||
                           decoded->meta.category == ZYDIS_CATEGORY_EXPAND
                       ? ZS_RECIPE_COMPRESSED
                       : ZS_RECIPE_MASKED;
    if (broadcast) {
        uint16_t lane_bits = recipe->size * 8;
        if (into_vector)
            lane_bits = ZS_MAX(lane_bits, target->element_size);
        recipe->kind = ZS_RECIPE_BROADCAST;
        recipe->period = (uint8_t)elements;
        recipe->lanes = (uint8_t)(decoded->avx.vector_length / lane_bits);
    }
    recipe->extra = capture_opmask(planner, recipe->lanes);
}

static void refine_state(struct planner *planner, bool compacted, struct zs_recipe *recipe)
{
    enum { LEAF_STATE = 0xd, COMPONENT_OPMASK = 5, COMPONENT_PKRU = 9 };
    enum { OPMASK_WITHOUT_MPX = 832, PKRU_WITHOUT_MPX = 2432 };
    bool without_mpx = zs_door_cpuid(LEAF_STATE, COMPONENT_OPMASK).ebx == OPMASK_WITHOUT_MPX ||
                       zs_door_cpuid(LEAF_STATE, COMPONENT_PKRU).ebx == PKRU_WITHOUT_MPX;
    recipe->kind = ZS_RECIPE_STATE;
    recipe->size = (uint16_t)zs_door_cpuid(LEAF_STATE, 0).eax;
    recipe->period = compacted     ? ZS_STATE_COMPACTED
                     : without_mpx ? ZS_STATE_STANDARD_WITHOUT_MPX
                                   : ZS_STATE_STANDARD;
    recipe->extra = exact_value_of(planner, ZS_RAX);
}

static void refine_by_mnemonic(struct planner *planner, struct zs_recipe *recipe)
{
    const ZydisDecodedOperand *second = &planner->operands[1];
    uint16_t masked_size = 0;
    switch (planner->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_POP: /* The destination's address sees the stack pointer after the pop. */
        if (planner->operands[0].mem.base == ZYDIS_REGISTER_RSP ||
            planner->operands[0].mem.base == ZYDIS_REGISTER_ESP)
            recipe->displacement += recipe->size;
        break;
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        if (second->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            recipe->kind = ZS_RECIPE_BIT;
            recipe->extra = exact_value_of(planner, gpr_of(second->reg.value));
        }
        break;
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
        masked_size = 1;
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
        masked_size = 4;
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        masked_size = 8;
        break;
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
        refine_state(planner, true, recipe);
        break;
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64:
        refine_state(planner, false, recipe);
        break;
    default:
        break;
    }
    if (masked_size) {
        recipe->kind = ZS_RECIPE_MASKED;
        mask_by_signs(planner, second, masked_size, recipe);
    }
}

static void plan_operand(struct planner *planner, const ZydisDecodedOperand *operand)
{
    bool on_stack = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                    operand->mem.segment == ZYDIS_REGISTER_SS;
    if (on_stack) {
        uint8_t direction = direction_of(operand);
        uint64_t size = operand->size / 8;
        add_based(planner, ZS_RSP, direction & ZS_RECIPE_WRITES ? -size : 0, size, direction);
        return;
    }
    struct zs_recipe *recipe = add_operand(planner, operand);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
        refine_gather(planner, operand, recipe);
    else if (has_opmask(&planner->decoded) &&
             ((recipe->flags & ZS_RECIPE_WRITES) || mask_limits_reading(&planner->decoded)))
        refine_opmask(planner, operand, recipe);
    else
        refine_by_mnemonic(planner, recipe);
    /* A store that leaves some elements alone does not read them. */
    if (recipe->lanes && (recipe->flags & ZS_RECIPE_WRITES))
        recipe->flags &= (uint8_t)~ZS_RECIPE_READS;
}

static bool is_data(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size >= 8 &&
           (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ||
            operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) &&
           direction_of(operand) != 0;
}

static void plan_operands(struct planner *planner)
{
    size_t limit = planner->plan->recipe_count + MAX_OPERANDS;
    for (unsigned writes = 0; writes <= 1; writes++)
        for (size_t i = 0; i < planner->decoded.operand_count; i++) {
            const ZydisDecodedOperand *operand = &planner->operands[i];
            if (is_data(operand) && (direction_of(operand) >= ZS_RECIPE_WRITES) == writes &&
                planner->plan->recipe_count < limit)
                plan_operand(planner, operand);
        }
}

/* How far one pointer has moved gives the count and the direction for both. */
static void plan_repeated(struct planner *planner)
{
    uint8_t pointer = ZS_RSI;
    for (size_t i = 0; i < planner->decoded.operand_count; i++)
        if (is_data(&planner->operands[i]))
            pointer = gpr_of(planner->operands[i].mem.base);
    size_t first = planner->plan->recipe_count;
    plan_operands(planner);
    uint16_t before = exact_value_of(planner, pointer);
    if (before + 1 != planner->value_count)
        before = capture_gpr(planner, pointer);
    capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_GPR, .reg = pointer, .after = true});
    for (size_t i = first; i < planner->plan->recipe_count; i++) {
        planner->plan->recipes[i].kind = ZS_RECIPE_REPEATED;
        planner->plan->recipes[i].extra = before;
    }
}

static void plan_enter(struct planner *planner)
{
    uint64_t size = planner->decoded.operand_width / 8;
    uint64_t level = planner->operands[1].imm.value.u % ENTER_LEVELS;
    if (level > 1)
        add_based(planner, ZS_RBP, -(level - 1) * size, (level - 1) * size, ZS_RECIPE_READS);
    add_based(planner, ZS_RSP, -(level + 1) * size, (level + 1) * size, ZS_RECIPE_WRITES);
}

static ZydisRegister overriding_segment(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS   ? ZYDIS_REGISTER_FS
           : decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS ? ZYDIS_REGISTER_GS
                                                               : ZYDIS_REGISTER_DS;
}

/* Its operand is an address, and no data moves. */
static bool only_names_memory(const ZydisDecodedInstruction *decoded)
{
    enum { OPCODE_GATHER_PREFETCH = 0xc6 };
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_MPX:
    case ZYDIS_CATEGORY_INTERRUPT:
        return true;
    case ZYDIS_CATEGORY_GATHER:
    case ZYDIS_CATEGORY_SCATTER:
        return (decoded->opcode & ~1) == OPCODE_GATHER_PREFETCH;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
    }
}

static void plan_accesses(struct planner *planner)
{
    const ZydisDecodedInstruction *decoded = &planner->decoded;
    struct zs_recipe *recipe;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_ENTER:
        plan_enter(planner);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        add_based(planner, ZS_RBP, 0, decoded->operand_width / 8, ZS_RECIPE_READS);
        break;
    case ZYDIS_MNEMONIC_XLAT:
        recipe = add_based(planner, ZS_RBX, 0, 1, ZS_RECIPE_READS);
        recipe->kind = ZS_RECIPE_TABLE;
        recipe->index = exact_value_of(planner, ZS_RAX);
        apply_prefixes(planner, overriding_segment(decoded), recipe);
        break;
    case ZYDIS_MNEMONIC_CLZERO:
        recipe = add_based(planner, ZS_RAX, 0, CACHE_LINE, ZS_RECIPE_WRITES);
        recipe->kind = ZS_RECIPE_LINE;
        apply_prefixes(planner, overriding_segment(decoded), recipe);
        break;
    default:
        if (planner->insn->traits & ZS_INSN_REPEATS)
            plan_repeated(planner);
        else if (!only_names_memory(decoded))
            plan_operands(planner);
    }
}

static struct zs_recipe *add_probe(struct planner *planner, enum zs_recipe_kind kind,
                                   uint16_t value)
{
    struct zs_recipe *recipe = add_recipe(planner, sizeof(uint64_t), 0);
    recipe->kind = (uint8_t)kind;
    recipe->base = value;
    return recipe;
}

static void plan_stamp(struct planner *planner, bool after)
{
    uint16_t value =
        capture(planner, (struct zs_capture){.kind = ZS_CAPTURE_CLOCK, .after = after});
    add_probe(planner, after ? ZS_RECIPE_STAMP_AFTER : ZS_RECIPE_STAMP_BEFORE, value);
}

static void plan_entry(struct planner *planner)
{
    uint8_t probe = planner->insn->probe;
    add_probe(planner, ZS_RECIPE_ENTRY, capture_gpr(planner, ZS_RSP))->period = probe;
    capture_gpr(planner, probe == ZS_PROBE_GO_MALLOC ? ZS_RAX : ZS_RDI);
    capture_gpr(planner, ZS_RSI);
    capture_gpr(planner, ZS_RDX);
}

static void plan_stored(struct planner *planner)
{
    const ZydisDecodedOperand *source = &planner->operands[1];
    if (planner->decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
        source->type == ZYDIS_OPERAND_TYPE_REGISTER && is_gpr64(source->reg.value))
        add_probe(planner, ZS_RECIPE_RESULT, exact_value_of(planner, gpr_of(source->reg.value)));
}

static bool synchronises(const struct planner *planner)
{
    const ZydisDecodedInstruction *decoded = &planner->decoded;
    return (decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK) ||
           decoded->mnemonic == ZYDIS_MNEMONIC_MFENCE ||
           (decoded->mnemonic == ZYDIS_MNEMONIC_XCHG && (planner->insn->traits & ZS_INSN_STORES));
}

/* Its own captures leave no room for others. */
static bool is_crowded(const struct planner *planner)
{
    const struct zs_access_plan *plan = planner->plan;
    const struct zs_recipe *last =
        plan->recipe_count ? &plan->recipes[plan->recipe_count - 1] : NULL;
    return last && last->insn == planner->index &&
           (last->lanes || last->kind == ZS_RECIPE_REPEATED);
}

static void plan_lanes(struct planner *planner)
{
    if (!has_opmask(&planner->decoded))
        return;
    uint8_t lanes = zs_flops_decode(planner->insn->bytes, planner->insn->length).lanes;
    if (lanes)
        add_probe(planner, ZS_RECIPE_LANES, capture_opmask(planner, lanes));
}

static void plan_probes(struct planner *planner)
{
    enum zs_probe probe = is_crowded(planner) ? ZS_PROBE_NONE : planner->insn->probe;
    bool is_entry = probe != ZS_PROBE_NONE && probe < ZS_PROBE_RESULT;
    if (is_entry)
        plan_entry(planner);
    else if (probe == ZS_PROBE_RESULT)
        add_probe(planner, ZS_RECIPE_RESULT, exact_value_of(planner, ZS_RAX));
    else if (probe == ZS_PROBE_STORED)
        plan_stored(planner);
    if (is_entry || probe == ZS_PROBE_UNLOCK || synchronises(planner))
        plan_stamp(planner, false);
    if (synchronises(planner))
        plan_stamp(planner, true);
}

static void build(const struct zs_insn *insns, size_t count, bool share,
                  struct zs_access_plan *plan)
{
    struct planner planner = {.plan = plan};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    plan->capture_count = plan->recipe_count = 0;
    plan->insn_count = count;
    for (size_t i = 0; i < count; i++) {
        planner.index = (uint8_t)i;
        planner.insn = &insns[i];
        bool decoded = ZYAN_SUCCESS(ZydisDecoderDecodeFull(
            &decoder, insns[i].bytes, insns[i].length, &planner.decoded, planner.operands));
        if (decoded) {
            plan_accesses(&planner);
            plan_probes(&planner);
            plan_lanes(&planner);
        }
        if (decoded && share)
            zs_planner_follow_registers(&planner);
        else
            zs_planner_forget_registers(&planner);
        plan->values_through[i] = planner.value_count;
    }
}

void zs_access_plan_build(const struct zs_insn *insns, size_t count, struct zs_access_plan *plan)
{
    build(insns, count, true, plan);
}

void zs_access_plan_build_unshared(const struct zs_insn *insns, size_t count,
                                   struct zs_access_plan *plan)
{
    build(insns, count, false, plan);
}
