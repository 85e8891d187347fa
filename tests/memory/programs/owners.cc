// Allocates in the ways of C++, and prints an address in each block.
#include <cstdio>
#include <memory>
#include <new>
#include <vector>

#define APART __attribute__((noipa))

struct alignas(128) Wide {
    char bytes[256];
};

APART static void touch(const char *name, volatile char *address)
{
    *address = 1;
    std::printf("%s %p\n", name, static_cast<void *>(const_cast<char *>(address)));
}

APART static void by_new()
{
    touch("array", &(new char[100])[99]);
    touch("aligned", (new Wide)->bytes + 200);
    touch("nothrow", &(new (std::nothrow) char[300])[7]);
}

APART static void by_containers()
{
    std::vector<char> bytes(500);
    touch("vector", &bytes[499]);
}

APART static void in_vain(std::size_t size)
{
    try {
        touch("never", new char[size]);
    } catch (const std::bad_alloc &) {
    }
}

int main()
{
    in_vain(std::size_t{1} << 60);
    by_new();
    by_containers();
}
