/* usage: machine OPERATIONS. A threaded interpreter of the letters a to d, and of x, which fails.
 */
volatile int sink;

#define OPERATION(name)                                                                            \
    __attribute__((noipa)) void do_##name(void)                                                    \
    {                                                                                              \
        sink = __LINE__;                                                                           \
    }

OPERATION(a)
OPERATION(b)
OPERATION(c)
OPERATION(d)
OPERATION(x)

#define NEXT goto *targets[(unsigned char)*code++] /* NOLINT(bugprone-macro-parentheses) */

__attribute__((noipa)) void interpret(const char *code)
{
    static const void *const targets[256] = {
        [0] = &&end, ['a'] = &&a, ['b'] = &&b, ['c'] = &&c, ['d'] = &&d, ['x'] = &&x};
    NEXT;
a:
    do_a();
    NEXT;
b:
    do_b();
    NEXT;
c:
    do_c();
    NEXT;
d:
    do_d();
    NEXT;
x:
    do_x();
    NEXT;
end:
    sink = 0;
}

int main(int count, char **words)
{
    interpret(words[count - 1]);
    return 0;
}
