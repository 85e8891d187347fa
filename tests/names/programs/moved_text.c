/* Copies the pages of one function to anonymous memory at the same address, as programs do for huge
 * pages, and runs it for argv[2] rounds. argv[1] is "remap", "overmap", or "foreign" to put other
 * code there instead. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, EVERYTHING = PROT_READ | PROT_WRITE | PROT_EXEC };

__asm__(".text\n"
        ".p2align 12\n"
        ".type relocated, @function\n"
        "relocated: dec %rdi\n"
        "jnz relocated\n"
        "ret\n"
        ".size relocated, . - relocated\n"
        ".p2align 12, 0xcc\n");
void relocated(unsigned long rounds);

int main(int count, char **arguments)
{
    (void)count;
    void *text = (void *)relocated;
    char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, text, strcmp(arguments[1], "foreign") == 0 ? 16 : PAGE);
    if (strcmp(arguments[1], "overmap") == 0) {
        if (mmap(text, PAGE, EVERYTHING, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != text)
            return 1;
        memcpy(text, copy, PAGE);
    } else {
        mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, text);
    }
    mprotect(text, PAGE, PROT_READ | PROT_EXEC);
    puts("moved");
    fflush(stdout);
    relocated(strtoul(arguments[2], NULL, 10));
}
