// An exception through a destructor, and a function with a very long name.
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#define APART __attribute__((noipa))

static volatile long sink;

namespace demo
{
APART void tidy()
{
    sink = 1;
}

struct Guard {
    ~Guard()
    {
        tidy();
    }
};

APART void thrower()
{
    throw std::runtime_error("thrown");
}

APART void guarded()
{
    Guard guard;
    thrower();
}

APART void recover()
{
    sink = 2;
}

template <typename Table> APART void measure(const Table &table)
{
    sink = static_cast<long>(table.size());
}

APART void scenario()
{
    try {
        guarded();
    } catch (const std::exception &) {
        recover();
    }
    measure(std::map<std::string, std::vector<std::string>>());
}
} // namespace demo

int main()
{
    demo::scenario();
}
