/* The routines against which the model may be tuned. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "routines.h"

ROUTINE uint64_t work_crc(void)
{
    static uint32_t table[256];
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    uint32_t crc = ~0U;
    for (int pass = 0; pass < 32; pass++)
        for (size_t i = 0; i < TEXT_BYTES; i++)
            crc = crc >> 8 ^ table[(crc ^ (uint8_t)text[i]) & 255];
    return crc;
}

static uint32_t rotate(uint32_t value, int bits)
{
    return value << bits | value >> (32 - bits);
}

static inline void quarter_round(uint32_t *x, int a, int b, int c, int d)
{
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 16);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 12);
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 8);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 7);
}

ROUTINE uint64_t work_cipher(void)
{
    uint32_t x[16] = {0};
    for (size_t block = 0; block < 500000; block++) {
        for (int i = 0; i < 16; i++)
            x[i] += numbers[(block * 16 + i) % NUMBERS];
        for (int round = 0; round < 10; round++) {
            for (int i = 0; i < 4; i++)
                quarter_round(x, i, 4 + i, 8 + i, 12 + i);
            for (int i = 0; i < 4; i++)
                quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
        }
    }
    return x[0];
}

static void quicksort(uint32_t *values, long low, long high)
{
    while (low < high) {
        uint32_t pivot = values[(low + high) / 2];
        long i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                uint32_t swap = values[i];
                values[i++] = values[j];
                values[j--] = swap;
            }
        }
        quicksort(values, low, j);
        low = i;
    }
}

ROUTINE uint64_t work_quicksort(void)
{
    quicksort(numbers, 0, NUMBERS - 1);
    return numbers[NUMBERS / 3];
}

static uint32_t *spare;

static void prepare_spare(void)
{
    spare = allocate(NUMBERS, sizeof *spare);
}

ROUTINE uint64_t work_radixsort(void)
{
    uint32_t *from = numbers, *to = spare;
    for (int pass = 0; pass < 32; pass++) {
        int shift = pass % 4 * 8;
        size_t starts[257] = {0};
        for (size_t i = 0; i < NUMBERS; i++)
            starts[(from[i] >> shift & 255) + 1]++;
        for (int i = 0; i < 256; i++)
            starts[i + 1] += starts[i];
        for (size_t i = 0; i < NUMBERS; i++)
            to[starts[from[i] >> shift & 255]++] = from[i];
        uint32_t *swap = from;
        from = to;
        to = swap;
    }
    return from[NUMBERS / 3];
}

ROUTINE uint64_t work_csv(void)
{
    uint64_t fields = 0, lines = 0, sum = 0;
    for (int pass = 0; pass < 24; pass++) {
        uint64_t value = 0;
        for (const char *at = text; *at; at++) {
            if (*at >= '0' && *at <= '9') {
                value = value * 10 + (uint64_t)(*at - '0');
            } else if (*at == ',' || *at == '\n') {
                fields++;
                lines += *at == '\n';
                sum += value;
                value = 0;
            }
        }
    }
    return sum + fields * lines;
}

struct node {
    struct node *left, *right;
    uint32_t key, count;
};

enum { TREE_KEYS = 100000 };
static struct node *nodes;

static void prepare_tree(void)
{
    nodes = allocate(TREE_KEYS, sizeof *nodes);
}

ROUTINE uint64_t work_tree(void)
{
    struct node *root = NULL, *unused = nodes;
    for (size_t i = 0; i < 600000; i++) {
        uint32_t key = numbers[i] % TREE_KEYS;
        struct node **link = &root;
        while (*link && (*link)->key != key)
            link = key < (*link)->key ? &(*link)->left : &(*link)->right;
        if (!*link) {
            *link = unused++;
            (*link)->key = key;
        }
        (*link)->count++;
    }
    return (uint64_t)(unused - nodes);
}

enum { TABLE_SLOTS = 1 << 23 };
static uint64_t *slots;

static void prepare_table(void)
{
    slots = allocate(TABLE_SLOTS, sizeof *slots);
}

ROUTINE uint64_t work_hashtable(void)
{
    uint64_t added = 0;
    for (uint64_t i = 0; i < 4 * (uint64_t)NUMBERS; i++) {
        uint64_t key = numbers[i % NUMBERS] + i / NUMBERS % 3 + 1;
        size_t at = key * 0x9e3779b97f4a7c15 >> 41;
        while (slots[at] && slots[at] != key)
            at = (at + 1) % TABLE_SLOTS;
        added += !slots[at];
        slots[at] = key;
    }
    return added;
}

enum { STREAM_LENGTH = 1 << 22 };
static double *streams[3];

static void prepare_streams(void)
{
    for (int i = 0; i < 3; i++) {
        streams[i] = allocate(STREAM_LENGTH, sizeof(double));
        for (size_t j = 0; j < STREAM_LENGTH; j++)
            streams[i][j] = numbers[j % NUMBERS];
    }
}

ROUTINE uint64_t work_triad(void)
{
    for (int pass = 0; pass < 18; pass++) {
        double *a = streams[pass % 3], *b = streams[(pass + 1) % 3], *c = streams[(pass + 2) % 3];
        for (size_t i = 0; i < STREAM_LENGTH; i++)
            a[i] = b[i] + 0.25 * c[i];
    }
    return (uint64_t)streams[0][77];
}

ROUTINE uint64_t work_nbody(void)
{
    enum { BODIES = 256 };
    static double place[BODIES][3], speed[BODIES][3];
    for (int i = 0; i < BODIES * 3; i++)
        place[i / 3][i % 3] = numbers[i] % 1000;
    for (int step = 0; step < 240; step++) {
        for (int i = 0; i < BODIES; i++) {
            for (int j = 0; j < BODIES; j++) {
                double dx = place[j][0] - place[i][0], dy = place[j][1] - place[i][1];
                double dz = place[j][2] - place[i][2], square = dx * dx + dy * dy + dz * dz + 1;
                double pull = 1 / (square * sqrt(square));
                speed[i][0] += dx * pull;
                speed[i][1] += dy * pull;
                speed[i][2] += dz * pull;
            }
        }
        for (int i = 0; i < BODIES * 3; i++)
            place[i / 3][i % 3] += speed[i / 3][i % 3];
    }
    return (uint64_t)fabs(place[3][1]);
}

ROUTINE uint64_t work_printf(void)
{
    uint64_t length = 0;
    for (size_t i = 0; i < 300000; i++) {
        char line[96];
        length += (uint64_t)snprintf(line, sizeof line, "%zu: %.8s=%x (%.2f)", i, text + i,
                                     numbers[i], numbers[i] / 1e6);
    }
    return length;
}

ROUTINE uint64_t work_malloc(void)
{
    static char *held[4096];
    uint64_t sum = 0;
    for (size_t i = 0; i < 2 * (size_t)NUMBERS; i++) {
        uint32_t bits = numbers[i % NUMBERS];
        char **block = &held[bits % 4096];
        size_t size = 8 + (bits >> 12) % 300;
        sum += *block ? (uint8_t) * *block : 0;
        free(*block);
        if (!(*block = malloc(size)))
            abort();
        memcpy(*block, text + i % 65536, size);
    }
    return sum;
}

ROUTINE uint64_t work_distance(void)
{
    enum { LENGTH = 6000 };
    static unsigned row[LENGTH + 1];
    for (unsigned j = 0; j <= LENGTH; j++)
        row[j] = j;
    for (unsigned i = 1; i <= LENGTH; i++) {
        unsigned diagonal = row[0];
        row[0] = i;
        for (unsigned j = 1; j <= LENGTH; j++) {
            unsigned best = diagonal + (text[i] != text[LENGTH + j]);
            diagonal = row[j];
            best = row[j] + 1 < best ? row[j] + 1 : best;
            row[j] = row[j - 1] + 1 < best ? row[j - 1] + 1 : best;
        }
    }
    return row[LENGTH];
}

const struct routine tuning[] = {
    {"crc", NULL, work_crc},
    {"cipher", NULL, work_cipher},
    {"quicksort", NULL, work_quicksort},
    {"radixsort", prepare_spare, work_radixsort},
    {"csv", NULL, work_csv},
    {"tree", prepare_tree, work_tree},
    {"hashtable", prepare_table, work_hashtable},
    {"triad", prepare_streams, work_triad},
    {"nbody", NULL, work_nbody},
    {"printf", NULL, work_printf},
    {"malloc", NULL, work_malloc},
    {"distance", NULL, work_distance},
    {0},
};
