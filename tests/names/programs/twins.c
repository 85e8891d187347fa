/* Two functions with one body. Only the one with the longer name is called. */
#define BODY                                                                                       \
    {                                                                                              \
        unsigned sum = 1;                                                                          \
        while (rounds--)                                                                           \
            sum = sum * 31 + (sum >> 3);                                                           \
        return sum;                                                                                \
    }

__attribute__((noipa)) unsigned castor(unsigned rounds) BODY
    __attribute__((noipa)) unsigned polydeuces(unsigned rounds) BODY

    int main(int count, char **arguments)
{
    (void)arguments;
    return (count > 9 ? castor(1) : polydeuces(count > 1 ? 20000000 : 1000)) == 3;
}
