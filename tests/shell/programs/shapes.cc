// What is hard to draw: long names that differ late, a deep stack with a tiny function at its foot,
// inlined code and callbacks. With an argument it runs a huge generated function, or crashes.
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

#define KEPT __attribute__((noipa))

static volatile unsigned total;

static inline __attribute__((always_inline)) void mix(int rounds)
{
    for (int i = 0; i < rounds; i++)
        total = total * 31 + 7;
}

namespace some_engine::internal::serialisation
{
template <typename First, typename Second> struct AnArgumentListTooLongToBeShownInFull {
};
using Narrow = AnArgumentListTooLongToBeShownInFull<unsigned long long, char>;
using Wide = AnArgumentListTooLongToBeShownInFull<unsigned long long, wchar_t>;

template <typename Text> struct JsonParser {
    KEPT static void ParseValue()
    {
        mix(9000);
    }
};

struct JsonStringifier {
    KEPT static void SerializeString()
    {
        mix(3000);
    }
    KEPT static void SerializeStringUnchecked()
    {
        mix(2000);
    }
};
} // namespace some_engine::internal::serialisation

KEPT static void needle()
{
    total = 1;
}

template <int depth> KEPT static void descend()
{
    if constexpr (depth == 0) {
        mix(4000);
        needle();
    } else {
        descend<depth - 1>();
    }
    total = 2;
}

KEPT static int compare(const void *left, const void *right)
{
    mix(30);
    return *(const int *)left - *(const int *)right;
}

KEPT static void run_generated()
{
    enum { NOPS = 150000, NOP = 0x90, RET = 0xC3 };
    auto *code = (unsigned char *)mmap(nullptr, NOPS + 1, PROT_READ | PROT_WRITE | PROT_EXEC,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(code, NOP, NOPS);
    code[NOPS] = RET;
    ((void (*)())code)();
}

KEPT static void crash(volatile int *nowhere)
{
    *nowhere = 1;
}

int main(int argc, char **argv)
{
    using namespace some_engine::internal::serialisation;
    if (argc > 1 && strcmp(argv[1], "crash") == 0)
        crash(nullptr);
    if (argc > 1)
        run_generated();
    JsonParser<Narrow>::ParseValue();
    JsonParser<Wide>::ParseValue();
    JsonStringifier::SerializeString();
    JsonStringifier::SerializeStringUnchecked();
    descend<30>();
    int numbers[40];
    for (int i = 0; i < 40; i++)
        numbers[i] = i * 17 % 40;
    qsort(numbers, 40, sizeof numbers[0], compare);
}
