#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "routines.h"

char text[TEXT_BYTES + 1];
uint32_t numbers[NUMBERS];

void *allocate(size_t count, size_t size)
{
    char *memory = calloc(count, size);
    if (!memory)
        abort();
    for (size_t i = 0; i < count * size; i += 4096)
        ((volatile char *)memory)[i] = 0;
    return memory;
}

/* Words come from a vocabulary of 4,096, the first ones far more often than the last. */
static char *write_word(char *at, uint32_t bits)
{
    uint32_t word = (bits >> 8) % (2U << bits % 12), letters = word * 2654435761U + 12345;
    for (uint32_t length = 2 + letters % 8; length > 0; length--) {
        letters = letters * 1103515245 + 12345;
        *at++ = (char)('a' + (letters >> 16) % 26);
    }
    return at;
}

static void make_inputs(void)
{
    uint64_t state = 42;
    for (size_t i = 0; i < NUMBERS; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        numbers[i] = (uint32_t)(state >> 32);
    }
    memset(text, '\n', TEXT_BYTES);
    char *at = text;
    for (const uint32_t *bits = numbers; at < text + TEXT_BYTES - 32; bits += 3) {
        if (bits[0] % 4 == 0)
            at += sprintf(at, "%u", bits[1] >> bits[0] / 4 % 28);
        else
            at = write_word(at, bits[1]);
        *at++ = "\n,,,      "[bits[2] % 10];
    }
}

static int run(const struct routine *routine)
{
    make_inputs();
    if (routine->prepare)
        routine->prepare();
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    uint64_t checksum = routine->run();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%016llx\n", (unsigned long long)checksum);
    fprintf(stderr, "%s: %.4f s\n", routine->name,
            (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
    return 0;
}

int main(int argc, char **argv)
{
    const struct routine *const sets[] = {tuning, more_tuning, held_out};
    for (int set = 0; set < 3; set++) {
        for (const struct routine *routine = sets[set]; routine->name; routine++) {
            if (argc < 2)
                printf("%s %s\n", routine->name, sets[set] == held_out ? "held-out" : "tuning");
            else if (strcmp(argv[1], routine->name) == 0)
                return run(routine);
        }
    }
    if (argc > 1)
        fprintf(stderr, "no routine is named %s\n", argv[1]);
    return argc > 1 ? 2 : 0;
}
