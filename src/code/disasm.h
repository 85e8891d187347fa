/* Machine code as text. */
#ifndef ZS_CODE_DISASM_H
#define ZS_CODE_DISASM_H

#include <stddef.h>
#include <stdint.h>

#define ZS_DISASM_SIZE 128

/* Writes the instruction at the start of `bytes` in AT&T syntax, with branch targets counted from
 * `address`. Returns its length, or 0 after writing "(bad)". */
size_t zs_disasm(const uint8_t *bytes, size_t size, uint64_t address, char text[ZS_DISASM_SIZE]);

#endif
