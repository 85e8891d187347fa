/* A test program is a list of cases, chosen by name. Each prints what it saw. */
#ifndef ZS_TESTS_CASES_H
#define ZS_TESTS_CASES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, noclone, used))
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            _Exit(99);                                                                             \
        }                                                                                          \
    } while (0)

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

#define MAIN(...)                                                                                  \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct test_case cases[] = {__VA_ARGS__};                                     \
        for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {                    \
            if (strcmp(argv[1], cases[i].name) == 0) {                                             \
                cases[i].run();                                                                    \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 98;                                                                                 \
    }

KEEP static unsigned long churn(unsigned long rounds)
{
    unsigned long sum = 1;
    for (unsigned long i = 0; i < rounds; i++) {
        sum = sum & 1 ? sum * 3 + i : sum / 2 + 7;
        __asm__ volatile("" : "+r"(sum));
    }
    return sum;
}

#endif
