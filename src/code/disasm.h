/* Machine code as text. */
#ifndef ZS_CODE_DISASM_H
#define ZS_CODE_DISASM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ZS_DISASM_SIZE 128

/* Writes the instruction at the start of `bytes` in AT&T syntax, with branch targets counted from
 * `address`. Returns its length, or 0 after writing "(bad)". */
size_t zs_disasm(const uint8_t *bytes, size_t size, uint64_t address, char text[ZS_DISASM_SIZE]);

/* An instruction that fills space between pieces of code: a nop of any length, or int3. */
bool zs_disasm_is_filler(const uint8_t *bytes, size_t size);

/* The table of an indirect jump such as `jmp *0x402008(,%rax,8)`, or of the load before one; or 0.
 */
uint64_t zs_disasm_absolute_table(const uint8_t *bytes, size_t size);

/* A move into rsp from anywhere but rbp, as in longjmp, an unwinder or a switch of stacks. */
bool zs_disasm_switches_stack(const uint8_t *bytes, size_t size);

/* N, if the instruction rounds a 64-bit register down to a multiple of N; else 0. */
uint64_t zs_disasm_alignment(const uint8_t *bytes, size_t size);

/* A division or a square root, whose time depends on its operands. */
bool zs_disasm_divides(const uint8_t *bytes, size_t size);
/* A prefetch or a flush, which moves a line in the caches with no data access. */
bool zs_disasm_moves_line(const uint8_t *bytes, size_t size);

#endif
