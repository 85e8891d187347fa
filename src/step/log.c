#include "step/log.h"

#include <string.h>
#include <sys/mman.h>

enum {
    FIRST_CAPACITY = 64 << 10,
    ENTRY_REFILLS = 0x8000, /* the slot's new instruction follows */
    ENTRY_MARKS = 0x4000,   /* it is a marker in place of a slot, and its argument follows */
};

static uint16_t slot_of(uint64_t address)
{
    return (address ^ address / ZS_STEP_LOG_SLOTS) % ZS_STEP_LOG_SLOTS;
}

/* This reads the program's code, next to which a sanitizer may have poisoned memory. */
__attribute__((no_sanitize("address"))) static void fetch(uint8_t *bytes, uint64_t address,
                                                          size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = ((const volatile uint8_t *)address)[i];
}

static bool holds(const struct zs_insn *slot, uint64_t address, const uint8_t *bytes, size_t size)
{
    return slot->address == address && slot->length > 0 && slot->length <= size &&
           memcmp(slot->bytes, bytes, slot->length) == 0;
}

enum zs_decode zs_step_log_decode(const struct zs_step_log *log, uint64_t address, size_t size,
                                  struct zs_insn *insn)
{
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    fetch(bytes, address, size);
    const struct zs_insn *slot = &log->slots[slot_of(address)];
    if (!holds(slot, address, bytes, size))
        return zs_insn_decode(bytes, size, address, insn);
    *insn = *slot;
    return ZS_DECODE_OK;
}

static bool make_room(struct zs_step_log *log)
{
    if (log->full || log->capacity - log->used >= sizeof(uint16_t) + sizeof(struct zs_insn))
        return !log->full;
    size_t capacity = log->capacity ? 2 * log->capacity : FIRST_CAPACITY;
    void *bytes = log->bytes ? mremap(log->bytes, log->capacity, capacity, MREMAP_MAYMOVE)
                             : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    log->full = bytes == MAP_FAILED;
    if (!log->full) {
        log->bytes = bytes;
        log->capacity = capacity;
    }
    return !log->full;
}

static void put(struct zs_step_log *log, const void *data, size_t size)
{
    memcpy(log->bytes + log->used, data, size);
    log->used += size;
}

void zs_step_log_add(struct zs_step_log *log, const struct zs_insn *insn)
{
    if (!make_room(log))
        return;
    uint16_t entry = slot_of(insn->address);
    struct zs_insn *slot = &log->slots[entry];
    if (holds(slot, insn->address, insn->bytes, insn->length)) {
        put(log, &entry, sizeof entry);
        return;
    }
    *slot = *insn;
    entry |= ENTRY_REFILLS;
    put(log, &entry, sizeof entry);
    put(log, insn, sizeof *insn);
}

void zs_step_log_mark(struct zs_step_log *log, enum zs_marker marker, uint8_t argument)
{
    if (!make_room(log))
        return;
    put(log, &(uint16_t){(uint16_t)(ENTRY_MARKS | marker)}, sizeof(uint16_t));
    put(log, &argument, sizeof argument);
}

void zs_step_log_write(struct zs_step_log *log, const struct zs_step_output *output)
{
    uint32_t modules[ZS_STEP_LOG_SLOTS] = {0};
    for (size_t at = 0; at < log->used;) {
        uint16_t entry;
        memcpy(&entry, log->bytes + at, sizeof entry);
        at += sizeof entry;
        if (entry & ENTRY_MARKS) {
            enum zs_marker marker = entry & ~ENTRY_MARKS;
            zs_builder_mark(output->builder, output->thread, marker, log->bytes[at++]);
            continue;
        }
        size_t slot = entry % ZS_STEP_LOG_SLOTS;
        if (entry & ENTRY_REFILLS) {
            memcpy(&log->slots[slot], log->bytes + at, sizeof log->slots[slot]);
            at += sizeof log->slots[slot];
            modules[slot] = output->module_of(output->context, log->slots[slot].address);
        }
        zs_builder_step(output->builder, output->thread, modules[slot], &log->slots[slot], NULL);
    }
}

void zs_step_log_free(struct zs_step_log *log)
{
    if (log->bytes)
        munmap(log->bytes, log->capacity);
}
