/* The routines that judge the model. Do not change the model with an eye on their errors. */
#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "routines.h"

static void *room;

static void prepare_room(void)
{
    room = allocate(NUMBERS, 16);
}

static uint32_t turn(uint32_t value, int bits)
{
    return value >> bits | value << (32 - bits);
}

/* The rounds of SHA-256, with random words for its constants. */
ROUTINE uint64_t work_digest(void)
{
    uint32_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, w[64];
    for (size_t block = 0; block < 500000; block++) {
        memcpy(w, text + block * 64 % TEXT_BYTES, 64);
        for (int i = 16; i < 64; i++)
            w[i] = w[i - 16] + (turn(w[i - 15], 7) ^ turn(w[i - 15], 18) ^ w[i - 15] >> 3) +
                   w[i - 7] + (turn(w[i - 2], 17) ^ turn(w[i - 2], 19) ^ w[i - 2] >> 10);
        for (int i = 0; i < 64; i++) {
            uint32_t first = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) +
                             numbers[i] + w[i];
            uint32_t second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) | (c & (a | b)));
            h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
        }
    }
    return a ^ e;
}

/* The longest earlier match at each place, by chains of places with the same three bytes. */
ROUTINE uint64_t work_matches(void)
{
    uint32_t *latest = room, *before = latest + 65536;
    uint64_t matched = 0;
    for (int pass = 0; pass < 6; pass++) {
        memset(latest, 0, 65536 * sizeof *latest);
        for (uint32_t at = 1; at < TEXT_BYTES - 64;) {
            uint32_t hash = (uint32_t)(text[at] << 10 ^ text[at + 1] << 5 ^ text[at + 2]) % 65536;
            uint32_t best = 1, tries = 8;
            for (uint32_t other = latest[hash]; other && tries--; other = before[other]) {
                uint32_t length = 0;
                while (length < 32 && text[other + length] == text[at + length])
                    length++;
                best = length > best ? length : best;
            }
            before[at] = latest[hash];
            latest[hash] = at;
            matched += best > 2;
            at += best;
        }
    }
    return matched;
}

/* A sparse matrix times a vector, with up to 15 entries in a row. */
ROUTINE uint64_t work_sparse(void)
{
    enum { ROWS = 65536 };
    double *x = room, *y = x + ROWS;
    for (size_t i = 0; i < ROWS; i++)
        x[i] = 1;
    for (int pass = 0; pass < 100; pass++) {
        const uint32_t *entry = numbers;
        for (size_t row = 0; row < ROWS; row++) {
            double sum = 0;
            for (uint32_t left = *entry++ % 16; left > 0; left--, entry++)
                sum += (*entry >> 24) * x[*entry % ROWS];
            y[row] = sum;
        }
    }
    return (uint64_t)y[77];
}

ROUTINE uint64_t work_fourier(void)
{
    enum { POINTS = 16384 };
    double *re = room, *im = re + POINTS + 8, *cosines = im + POINTS + 8, *sines = cosines + POINTS;
    for (size_t i = 0; i < POINTS / 2; i++) {
        cosines[i] = cos(2 * M_PI * (double)i / POINTS);
        sines[i] = sin(2 * M_PI * (double)i / POINTS);
    }
    for (size_t pass = 0; pass < 400; pass++) {
        for (size_t i = 0; i < POINTS; i++) {
            re[i] = numbers[pass + i];
            im[i] = 0;
        }
        for (size_t half = POINTS / 2, stride = 1; half > 0; half /= 2, stride *= 2) {
            for (size_t start = 0; start < POINTS; start += 2 * half) {
                for (size_t i = start, k = 0; i < start + half; i++, k += stride) {
                    double x = re[i] - re[i + half], y = im[i] - im[i + half];
                    re[i] += re[i + half];
                    im[i] += im[i + half];
                    re[i + half] = x * cosines[k] + y * sines[k];
                    im[i + half] = y * cosines[k] - x * sines[k];
                }
            }
        }
    }
    return (uint64_t)re[0];
}

static uint32_t find_root(uint32_t *parents, uint32_t at)
{
    while (parents[at] != at)
        at = parents[at] = parents[parents[at]];
    return at;
}

ROUTINE uint64_t work_components(void)
{
    enum { MEMBERS = 1 << 17 };
    uint32_t *parents = room;
    uint64_t joined = 0;
    for (size_t pass = 0; pass < 32; pass++) {
        for (uint32_t i = 0; i < MEMBERS; i++)
            parents[i] = i;
        for (size_t i = pass; i < pass + 2 * MEMBERS; i += 2) {
            uint32_t a = find_root(parents, numbers[i] % MEMBERS);
            uint32_t b = find_root(parents, numbers[i + 1] % MEMBERS);
            joined += a != b;
            parents[a > b ? a : b] = a > b ? b : a;
        }
    }
    return joined;
}

ROUTINE uint64_t work_sieve(void)
{
    enum { LIMIT = 4000000 };
    char *composite = room;
    uint64_t primes = 0;
    for (int pass = 0; pass < 8; pass++) {
        memset(composite, 0, LIMIT);
        for (size_t i = 2; i < LIMIT; i++) {
            if (composite[i])
                continue;
            primes++;
            for (size_t multiple = i * i; multiple < LIMIT; multiple += i)
                composite[multiple] = 1;
        }
    }
    return primes;
}

/* A register machine that runs a loop of 200 random instructions. */
ROUTINE uint64_t work_machine(void)
{
    uint64_t registers[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (int pass = 0; pass < 250000; pass++) {
        for (const uint32_t *code = numbers; code < numbers + 200; code++) {
            uint64_t *to = &registers[*code >> 8 & 7], from = registers[*code >> 16 & 7];
            switch (*code & 7) {
            case 0:
                *to += from;
                break;
            case 1:
                *to -= from;
                break;
            case 2:
                *to ^= from >> 3;
                break;
            case 3:
                *to *= from | 1;
                break;
            case 4:
                *to = from;
                break;
            case 5:
                *to += *code >> 24;
                break;
            case 6:
                *to = (uint8_t)text[from % 4096];
                break;
            case 7:
                *to <<= 1;
                break;
            }
        }
    }
    return registers[0];
}

static uint64_t place_queens(uint32_t all, uint32_t columns, uint32_t left, uint32_t right)
{
    uint64_t ways = columns == all;
    for (uint32_t open = all & ~(columns | left | right); open; open &= open - 1) {
        uint32_t queen = open & -open;
        ways += place_queens(all, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return ways;
}

ROUTINE uint64_t work_queens(void)
{
    return place_queens((1 << 13) - 1, 0, 0, 0) + place_queens((1 << 12) - 1, 0, 0, 0);
}

ROUTINE uint64_t work_bisect(void)
{
    enum { KEYS = 1 << 16 };
    uint32_t *keys = room;
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = i << 16 | numbers[i] >> 16;
    uint64_t sum = 0;
    for (size_t i = 0; i < NUMBERS; i++) {
        size_t low = 0, high = KEYS;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (keys[middle] < numbers[i])
                low = middle + 1;
            else
                high = middle;
        }
        sum += low;
    }
    return sum;
}

ROUTINE uint64_t work_life(void)
{
    enum { SIDE = 300 };
    uint8_t(*boards)[SIDE][SIDE] = room;
    for (size_t i = 0; i < SIDE * SIDE; i++)
        boards[0][i / SIDE][i % SIDE] = numbers[i] >> 31;
    for (int step = 0; step < 400; step++) {
        uint8_t(*from)[SIDE] = boards[step % 2], (*to)[SIDE] = boards[1 - step % 2];
        for (int y = 1; y < SIDE - 1; y++) {
            for (int x = 1; x < SIDE - 1; x++) {
                int around = from[y - 1][x - 1] + from[y - 1][x] + from[y - 1][x + 1] +
                             from[y][x - 1] + from[y][x + 1] + from[y + 1][x - 1] + from[y + 1][x] +
                             from[y + 1][x + 1];
                to[y][x] = around == 3 || (around == 2 && from[y][x]);
            }
        }
    }
    return boards[0][100][100];
}

enum { COLUMN_LENGTH = 1 << 24 };
static uint64_t *prices, *amounts;

static void prepare_columns(void)
{
    prices = allocate(COLUMN_LENGTH, sizeof *prices);
    amounts = allocate(COLUMN_LENGTH, sizeof *amounts);
    for (size_t i = 0; i < COLUMN_LENGTH; i++) {
        prices[i] = numbers[i % NUMBERS] >> 20;
        amounts[i] = numbers[i % NUMBERS] % 16;
    }
}

/* Streaming: a total over two columns of 128 MiB each. */
ROUTINE uint64_t work_total(void)
{
    uint64_t total = 0;
    for (size_t pass = 0; pass < 6; pass++)
        for (size_t i = pass; i < COLUMN_LENGTH; i++)
            total += prices[i] * amounts[i];
    return total;
}

/* Streaming: one of them, changed in place. */
ROUTINE uint64_t work_update(void)
{
    for (uint64_t pass = 0; pass < 12; pass++)
        for (size_t i = 0; i < COLUMN_LENGTH; i++)
            prices[i] += (prices[i] >> 4) + pass;
    return prices[77];
}

static int by_text(const void *a, const void *b)
{
    return strncmp(*(char *const *)a, *(char *const *)b, 64);
}

ROUTINE uint64_t work_suffixes(void)
{
    enum { SUFFIXES = 500000 };
    const char **suffixes = room;
    for (size_t i = 0; i < SUFFIXES; i++)
        suffixes[i] = text + i;
    qsort(suffixes, SUFFIXES, sizeof *suffixes, by_text);
    return (uint64_t)(suffixes[SUFFIXES / 3] - text);
}

ROUTINE uint64_t work_regex(void)
{
    regex_t pattern;
    if (regcomp(&pattern, "[a-m]+[aeiou][n-z]* [0-9]{3,}", REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    uint64_t found = 0;
    for (int pass = 0; pass < 4; pass++) {
        for (const char *at = text, *end; (end = strchr(at, '\n')); at = end + 1) {
            char *line = memcpy(room, at, (size_t)(end - at));
            line[end - at] = '\0';
            found += regexec(&pattern, line, 0, NULL, 0) == 0;
        }
    }
    regfree(&pattern);
    return found;
}

/* Long multiplication of two numbers of 64 words. */
ROUTINE uint64_t work_bignum(void)
{
    enum { WORDS = 64 };
    uint64_t a[WORDS], b[WORDS], product[2 * WORDS], sum = 0;
    for (size_t pass = 0; pass < 30000; pass++) {
        memcpy(a, numbers + pass, sizeof a);
        memcpy(b, numbers + 2 * pass, sizeof b);
        memset(product, 0, sizeof product);
        for (size_t i = 0; i < WORDS; i++) {
            uint64_t carry = 0;
            for (size_t j = 0; j < WORDS; j++) {
                unsigned __int128 wide = (unsigned __int128)a[i] * b[j] + product[i + j] + carry;
                product[i + j] = (uint64_t)wide;
                carry = (uint64_t)(wide >> 64);
            }
            product[i + WORDS] = carry;
        }
        sum += product[WORDS];
    }
    return sum;
}

/* The nearest of 16 centres, for points of 8 coordinates. */
ROUTINE uint64_t work_nearest(void)
{
    enum { POINTS = 50000, CENTRES = 16, AXES = 8 };
    float(*points)[AXES] = room;
    for (size_t i = 0; i < POINTS * AXES; i++)
        points[i / AXES][i % AXES] = (float)(numbers[i] % 1000);
    uint64_t sum = 0;
    for (size_t pass = 0; pass < 24; pass++) {
        for (size_t i = 0; i < POINTS; i++) {
            float least = INFINITY;
            size_t nearest = 0;
            for (size_t centre = pass; centre < pass + CENTRES; centre++) {
                float distance = 0;
                for (size_t axis = 0; axis < AXES; axis++) {
                    float apart = points[i][axis] - points[centre][axis];
                    distance += apart * apart;
                }
                if (distance < least) {
                    least = distance;
                    nearest = centre;
                }
            }
            sum += nearest;
        }
    }
    return sum;
}

const struct routine held_out[] = {
    {"digest", NULL, work_digest},
    {"matches", prepare_room, work_matches},
    {"sparse", prepare_room, work_sparse},
    {"fourier", prepare_room, work_fourier},
    {"components", prepare_room, work_components},
    {"sieve", prepare_room, work_sieve},
    {"machine", NULL, work_machine},
    {"queens", NULL, work_queens},
    {"bisect", prepare_room, work_bisect},
    {"life", prepare_room, work_life},
    {"total", prepare_columns, work_total},
    {"update", prepare_columns, work_update},
    {"suffixes", prepare_room, work_suffixes},
    {"regex", prepare_room, work_regex},
    {"bignum", NULL, work_bignum},
    {"nearest", prepare_room, work_nearest},
    {0},
};
