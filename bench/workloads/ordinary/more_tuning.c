/* More routines against which the model may be tuned. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "routines.h"

ROUTINE uint64_t work_murmur(void)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < 6 * (size_t)NUMBERS; i++) {
        const char *key = text + i % (TEXT_BYTES - 64);
        uint32_t hash = (uint32_t)i;
        for (size_t word = 0; word < 8; word++) {
            uint32_t bits;
            memcpy(&bits, key + 4 * word, sizeof bits);
            bits *= 0xcc9e2d51;
            hash ^= (bits << 15 | bits >> 17) * 0x1b873593;
            hash = (hash << 13 | hash >> 19) * 5 + 0xe6546b64;
        }
        hash = (hash ^ hash >> 16) * 0x85ebca6b;
        sum += hash ^ hash >> 13;
    }
    return sum;
}

ROUTINE uint64_t work_wordcount(void)
{
    static struct {
        const char *word;
        size_t length, count;
    } table[16384];
    uint64_t distinct = 0;
    for (int pass = 0; pass < 16; pass++) {
        for (const char *at = text; *at; at++) {
            const char *word = at;
            uint32_t hash = 2166136261;
            for (; isalpha((unsigned char)*at); at++)
                hash = (hash ^ (uint8_t)*at) * 16777619;
            size_t length = (size_t)(at - word), slot = hash % 16384;
            if (length == 0)
                continue;
            while (table[slot].word &&
                   (table[slot].length != length || memcmp(table[slot].word, word, length) != 0))
                slot = (slot + 1) % 16384;
            distinct += table[slot].count++ == 0;
            table[slot].word = word;
            table[slot].length = length;
        }
    }
    return distinct;
}

static void sift_down(uint32_t *heap, size_t at, size_t count)
{
    uint32_t value = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1] > heap[child])
            child++;
        if (heap[child] <= value)
            break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

ROUTINE uint64_t work_heapsort(void)
{
    for (size_t i = NUMBERS / 2; i-- > 0;)
        sift_down(numbers, i, NUMBERS);
    for (size_t count = NUMBERS; count-- > 1;) {
        uint32_t largest = numbers[0];
        numbers[0] = numbers[count];
        numbers[count] = largest;
        sift_down(numbers, 0, count);
    }
    return numbers[NUMBERS / 3];
}

static char *output;

static void prepare_output(void)
{
    output = allocate(NUMBERS, 2 * sizeof *numbers);
}

static void merge_sort(uint32_t *values, uint32_t *scratch, size_t count)
{
    if (count < 2)
        return;
    size_t half = count / 2, left = 0, right = half;
    merge_sort(values, scratch, half);
    merge_sort(values + half, scratch, count - half);
    for (size_t i = 0; i < count; i++)
        scratch[i] = right == count || (left < half && values[left] <= values[right])
                         ? values[left++]
                         : values[right++];
    memcpy(values, scratch, count * sizeof *values);
}

ROUTINE uint64_t work_mergesort(void)
{
    merge_sort(numbers, (uint32_t *)output, NUMBERS);
    return numbers[NUMBERS / 3];
}

static char *write_expression(char *at, const uint32_t **bits, int depth)
{
    uint32_t choice = *(*bits)++;
    if (depth == 0 || choice % 4 == 0) {
        for (uint32_t digits = 1 + choice / 4 % 4; digits > 0; digits--)
            *at++ = (char)('0' + (choice >> 4 * digits) % 10);
        return at;
    }
    *at++ = '(';
    at = write_expression(at, bits, depth - 1);
    *at++ = "+-*"[choice / 4 % 3];
    at = write_expression(at, bits, depth - 1);
    *at++ = ')';
    return at;
}

static void prepare_expressions(void)
{
    prepare_output();
    const uint32_t *bits = numbers;
    for (char *at = output; at < output + TEXT_BYTES; *at++ = ';')
        at = write_expression(at, &bits, 7);
}

static uint64_t parse_sum(const char **at);

static uint64_t parse_factor(const char **at)
{
    uint64_t value = 0;
    if (**at == '(') {
        ++*at;
        value = parse_sum(at);
        ++*at;
    }
    for (; **at >= '0' && **at <= '9'; ++*at)
        value = value * 10 + (uint64_t)(**at - '0');
    return value;
}

static uint64_t parse_product(const char **at)
{
    uint64_t value = parse_factor(at);
    while (**at == '*') {
        ++*at;
        value *= parse_factor(at);
    }
    return value;
}

static uint64_t parse_sum(const char **at)
{
    uint64_t value = parse_product(at);
    while (**at == '+' || **at == '-')
        value = *(*at)++ == '+' ? value + parse_product(at) : value - parse_product(at);
    return value;
}

ROUTINE uint64_t work_calculator(void)
{
    uint64_t sum = 0;
    for (int pass = 0; pass < 20; pass++)
        for (const char *at = output; *at; at++)
            sum += parse_sum(&at);
    return sum;
}

enum { TRIE_NODES = 32768 };
static struct trie {
    uint32_t children[26], count;
} * trie;

static void prepare_trie(void)
{
    trie = allocate(TRIE_NODES, sizeof *trie);
}

ROUTINE uint64_t work_trie(void)
{
    uint32_t used = 1, at = 0;
    for (int pass = 0; pass < 20; pass++) {
        for (const char *letter = text; *letter; letter++) {
            if (*letter < 'a') {
                trie[at].count++;
                at = 0;
                continue;
            }
            uint32_t *child = &trie[at].children[*letter - 'a'];
            if (!*child && used < TRIE_NODES)
                *child = used++;
            at = *child;
        }
    }
    return used;
}

/* Vertex v has an edge to each of numbers[4v] to numbers[4v + 3]. */
ROUTINE uint64_t work_search(void)
{
    enum { VERTICES = NUMBERS / 4 };
    uint32_t *depth = (uint32_t *)output, *queue = depth + VERTICES;
    uint64_t sum = 0;
    for (uint32_t source = 0; source < 12; source++) {
        memset(depth, 0, VERTICES * sizeof *depth);
        depth[queue[0] = source] = 1;
        for (size_t head = 0, tail = 1; head < tail; head++) {
            uint32_t from = queue[head];
            sum += depth[from];
            for (size_t edge = 0; edge < 4; edge++) {
                uint32_t to = numbers[4 * (size_t)from + edge] % VERTICES;
                if (!depth[to])
                    depth[queue[tail++] = to] = depth[from] + 1;
            }
        }
    }
    return sum;
}

ROUTINE uint64_t work_base64(void)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *bytes = (const uint8_t *)numbers;
    for (size_t pass = 0; pass < 40; pass++) {
        char *at = output;
        for (size_t i = pass; i + 3 <= sizeof numbers; i += 3) {
            uint32_t group = (uint32_t)(bytes[i] << 16 | bytes[i + 1] << 8 | bytes[i + 2]);
            *at++ = digits[group >> 18];
            *at++ = digits[group >> 12 & 63];
            *at++ = digits[group >> 6 & 63];
            *at++ = digits[group & 63];
        }
    }
    return (uint64_t)output[12345];
}

enum { SIDE = 2048 };
static float (*grids[2])[SIDE];

static void prepare_grids(void)
{
    for (int i = 0; i < 2; i++)
        grids[i] = allocate(SIDE, sizeof *grids[i]);
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++)
        grids[0][i / SIDE][i % SIDE] = (float)(1 + numbers[i % NUMBERS] % 100);
}

ROUTINE uint64_t work_stencil(void)
{
    for (int pass = 0; pass < 24; pass++) {
        float(*from)[SIDE] = grids[pass % 2], (*to)[SIDE] = grids[1 - pass % 2];
        for (int y = 1; y < SIDE - 1; y++)
            for (int x = 1; x < SIDE - 1; x++)
                to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 4;
    }
    return (uint64_t)grids[0][100][100];
}

ROUTINE uint64_t work_mandelbrot(void)
{
    uint64_t total = 0;
    for (int row = 0; row < 600; row++) {
        for (int column = 0; column < 800; column++) {
            double x0 = column / 266.0 - 2, y0 = row / 266.0 - 1.125, x = 0, y = 0;
            for (int steps = 0; steps < 200 && x * x + y * y <= 4; steps++, total++) {
                double next = x * x - y * y + x0;
                y = 2 * x * y + y0;
                x = next;
            }
        }
    }
    return total;
}

ROUTINE uint64_t work_libm(void)
{
    double sum = 0;
    for (size_t i = 0; i < 2 * (size_t)NUMBERS; i++) {
        double x = numbers[i % NUMBERS] / 1e9 + 0.1;
        sum += exp(-x) * sin(x) + log(x) * pow(x, 1.5);
    }
    return (uint64_t)sum;
}

ROUTINE uint64_t work_strtod(void)
{
    double sum = 0;
    for (int pass = 0; pass < 20; pass++) {
        for (char *at = text; *(at += strcspn(at, "0123456789"));)
            sum += strtod(at, &at);
    }
    return (uint64_t)sum;
}

const struct routine more_tuning[] = {
    {"murmur", NULL, work_murmur},
    {"wordcount", NULL, work_wordcount},
    {"heapsort", NULL, work_heapsort},
    {"mergesort", prepare_output, work_mergesort},
    {"calculator", prepare_expressions, work_calculator},
    {"trie", prepare_trie, work_trie},
    {"search", prepare_output, work_search},
    {"base64", prepare_output, work_base64},
    {"stencil", prepare_grids, work_stencil},
    {"mandelbrot", NULL, work_mandelbrot},
    {"libm", NULL, work_libm},
    {"strtod", NULL, work_strtod},
    {0},
};
