/* The memory and the mappings of another process. A handle follows one address space, so open a
 * new one after an exec. It needs ptrace access when it is opened, and no stop after that. */
#ifndef ZS_PROCESS_MEMORY_H
#define ZS_PROCESS_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct zs_mapping {
    uint64_t start, end, offset, device, inode;
    bool readable, writable, executable, shared;
    const char *path; /* as the kernel shows it; empty for anonymous memory */
};

struct zs_memory {
    int mem_fd, maps_fd;
    ZS_VEC(struct zs_mapping) mappings; /* in address order, as of the last refresh */
    ZS_VEC(char) text;
};

/* zs_memory_close() may follow a failure too. */
int zs_memory_open(struct zs_memory *memory, pid_t pid, struct zs_error *error);
void zs_memory_close(struct zs_memory *memory);

/* Both ignore page protections. A read returns how many bytes it got before a hole. */
size_t zs_memory_read(const struct zs_memory *memory, uint64_t address, void *bytes, size_t size);
bool zs_memory_write(const struct zs_memory *memory, uint64_t address, const void *bytes,
                     size_t size);
/* Reads a terminated string. False if it is unreadable or does not fit. */
bool zs_memory_read_string(const struct zs_memory *memory, uint64_t address, char *text,
                           size_t size);

/* Reads the mappings again, which ends the life of every earlier zs_mapping. */
int zs_memory_refresh(struct zs_memory *memory, struct zs_error *error);
const struct zs_mapping *zs_memory_mapping_at(const struct zs_memory *memory, uint64_t address);
bool zs_mapping_is_vdso(const struct zs_mapping *mapping);

#endif
