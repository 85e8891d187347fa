#include <cstdio>
#include <stdexcept>

namespace shop
{
struct Guard {
    ~Guard()
    {
        std::puts("unwound");
    }
};

__attribute__((noipa)) int fail(int depth)
{
    Guard guard;
    if (depth == 0)
        throw std::runtime_error("deep");
    return fail(depth - 1) + 1;
}

__attribute__((noipa)) void rethrow()
{
    try {
        fail(2);
    } catch (...) {
        throw;
    }
}
} // namespace shop

extern "C" __attribute__((noipa)) void handled(const char *text)
{
    std::puts(text);
}

extern "C" __attribute__((noipa)) void catches()
{
    try {
        shop::rethrow();
    } catch (const std::exception &error) {
        handled(error.what());
    }
}

int main()
{
    catches();
}
