#include "process/first_stack.h"

#include <elf.h>
#include <stdio.h>
#include <sys/personality.h>
#include <xxhash.h>

#include "base/util.h"

struct words {
    const struct zs_memory *memory;
    uint64_t address;
    bool failed;
};

/* 0 after a failure, which ends every vector. */
static uint64_t take(struct words *words)
{
    uint64_t word = 0;
    words->failed |=
        zs_memory_read(words->memory, words->address, &word, sizeof word) != sizeof word;
    words->address += sizeof word;
    return words->failed ? 0 : word;
}

/* Returns the first pointer of the vector, or 0 if it is empty. */
static uint64_t take_vector(struct words *words)
{
    uint64_t first = take(words);
    for (uint64_t next = first; next;)
        next = take(words);
    return first;
}

/* NULL on failure. */
static void *copy_out(const struct zs_memory *memory, uint64_t address, size_t size)
{
    void *bytes = malloc(size + 1);
    if (bytes && zs_memory_read(memory, address, bytes, size) == size)
        return bytes;
    free(bytes);
    return NULL;
}

bool zs_first_stack_read(struct zs_first_stack *stack, const struct zs_memory *memory,
                         uint64_t pointer)
{
    struct words words = {.memory = memory, .address = pointer + sizeof(uint64_t)};
    *stack = (struct zs_first_stack){.pointer = pointer, .strings = take_vector(&words)};
    uint64_t environment = take_vector(&words);
    for (uint64_t type = AT_IGNORE; type != AT_NULL;) {
        type = take(&words);
        uint64_t value = take(&words);
        if (type == AT_EXECFN)
            stack->strings_end = value;
    }
    stack->vectors_size = words.address - pointer;
    if (!environment)
        environment = stack->strings_end;
    if (words.failed || environment > stack->strings_end)
        return false;
    size_t size = stack->strings_end - environment;
    void *text = copy_out(memory, environment, size);
    if (!text)
        return false;
    stack->environment_hash = XXH3_64bits(text, size);
    free(text);
    return true;
}

bool zs_first_stack_is_random(pid_t tid)
{
    char path[64], text[sizeof "ffffffff\n"];
    snprintf(path, sizeof path, "/proc/%d/personality", tid);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    bool fixed = fgets(text, sizeof text, file) && (strtoul(text, NULL, 16) & ADDR_NO_RANDOMIZE);
    fclose(file);
    return !fixed;
}

void zs_first_stack_align(struct zs_first_stack *stack, const struct zs_memory *memory)
{
    uint64_t aligned = zs_align_down(stack->pointer, ZS_PAGE_SIZE);
    void *vectors = copy_out(memory, stack->pointer, stack->vectors_size);
    if (vectors && zs_memory_write(memory, aligned, vectors, stack->vectors_size))
        stack->pointer = aligned;
    free(vectors);
}
