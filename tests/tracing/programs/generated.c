/* Code that is made or changed while the program runs. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC };

/* Templates, which the assembler writes and the cases copy. */
__asm__(
    ".text\n"
    "constant: mov $0, %eax; ret\n"
    "constant_end:\n"
    "patches_next: mov %edi, 1f + 1(%rip); 1: mov $0, %eax; ret\n"
    "patches_next_end:\n"
    "patches_by_stack: mov %rsp, %rdx; lea 1f + 1(%rip), %rsp; mov %edi, (%rsp);"
    "1: mov $0, %eax; mov %rdx, %rsp; ret\n"
    "patches_by_stack_end:\n"
    "checks_alignment: pushf; orl $0x40000, (%rsp); popf; mov %edi, %eax; pushf; mov (%rsp), %edx;"
    "andl $~0x40000, (%rsp); popf; and $0x40000, %edx; add %edx, %eax; ret\n"
    "checks_alignment_end:\n"
    "leaves_early: mov $1, %eax; test %edi, %edi; jns 1f; ret; 1: inc %eax; ret\n"
    "leaves_early_end:\n"
    ".balign 4096\n"
    ".type in_text, @function\n"
    "in_text: mov $1, %eax; ret\n"
    ".balign 4096\n");
extern const char constant[], constant_end[], patches_next[], patches_next_end[],
    patches_by_stack[], patches_by_stack_end[];
extern const char checks_alignment[], checks_alignment_end[];
extern const char leaves_early[], leaves_early_end[];
extern char in_text[];

static char *map(void *at, size_t size, int protection, int fd, int flags)
{
    char *memory = mmap(at, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static void write_constant(char *code, int value)
{
    memcpy(code, constant, constant_end - constant);
    memcpy(code + 1, &value, sizeof value);
}

static void call(const char *code, int argument)
{
    printf("%d\n", ((int (*)(int))code)(argument));
}

KEEP static void directly(void)
{
    char *code = map(NULL, PAGE, RW | PROT_EXEC, -1, MAP_PRIVATE);
    for (int i = 0; i < 4; i++) {
        write_constant(code, i);
        call(code, 0);
    }
    memcpy(code, patches_next, patches_next_end - patches_next);
    memcpy(code + 64, patches_by_stack, patches_by_stack_end - patches_by_stack);
    for (int i = 10; i < 14; i++)
        call(code + i % 2 * 64, i);
}

KEEP static void by_read(void)
{
    char *code = map(NULL, PAGE, RW | PROT_EXEC, -1, MAP_PRIVATE), bytes[8] = {0};
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    for (int i = 0; i < 3; i++) {
        write_constant(bytes, i);
        REQUIRE(write(ends[1], bytes, 8) == 8 && read(ends[0], code, 8) == 8);
        call(code, 0);
    }
}

static void through_alias(int flags)
{
    int fd = memfd_create("code", 0);
    REQUIRE(ftruncate(fd, PAGE) == 0);
    char *data = map(NULL, PAGE, RW, fd, MAP_SHARED), *code = map(NULL, PAGE, RX, fd, flags);
    for (int i = 0; i < 3; i++) {
        write_constant(data, i);
        call(code, 0);
    }
}

KEEP static void second_mapping(void)
{
    through_alias(MAP_SHARED);
    through_alias(MAP_PRIVATE);
}

KEEP static void remapped(void)
{
    char *code = map(NULL, PAGE, RW, -1, MAP_PRIVATE),
         *elsewhere = map(NULL, PAGE, RW, -1, MAP_PRIVATE);
    for (int i = 0; i < 4; i++) {
        write_constant(code, i);
        mprotect(code, PAGE, i % 2 ? RX : PROT_EXEC);
        call(code, 0);
        if (i < 2)
            mprotect(code, PAGE, RW);
        else
            map(code, PAGE, RW, -1, MAP_PRIVATE | MAP_FIXED);
    }
    write_constant(code, 9);
    mprotect(code, PAGE, RX);
    call(mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere), 0);
}

KEEP static void patched_text(void)
{
    for (int i = 2; i < 5; i++) {
        call(in_text, 0);
        mprotect(in_text, PAGE, RW);
        write_constant(in_text, i);
        mprotect(in_text, PAGE, RX);
    }
}

KEEP static void straddling(void)
{
    char *code = map(NULL, 2 * PAGE, RW, -1, MAP_PRIVATE);
    write_constant(code + PAGE - 2, 0x01010101);
    mprotect(code, PAGE, RX);
    mprotect(code + PAGE, PAGE, RW | PROT_EXEC);
    call(code + PAGE - 2, 0);
    code[PAGE] = 2;
    call(code + PAGE - 2, 0);
}

/* Code in the middle of a reservation that leaves no room for a cache within 2 GiB of it. */
KEEP static void far_from_everything(void)
{
    char *middle = map(NULL, 8UL << 30, PROT_NONE, -1, MAP_PRIVATE | MAP_NORESERVE) + (4UL << 30);
    mprotect(middle, PAGE, RW | PROT_EXEC);
    memcpy(middle, patches_next, patches_next_end - patches_next);
    for (int i = 0; i < 3; i++)
        call(middle, i);
}

KEEP static void with_alignment_check(void)
{
    char *code = map(NULL, PAGE, RW | PROT_EXEC, -1, MAP_PRIVATE);
    memcpy(code + 1, checks_alignment, checks_alignment_end - checks_alignment);
    call(code + 1, 1);
}

static void loses_execute(void)
{
    char *code = map(NULL, PAGE, RW | PROT_EXEC, -1, MAP_PRIVATE);
    write_constant(code, 1);
    call(code, 0);
    fflush(stdout);
    mprotect(code, PAGE, RW);
    call(code, 0);
}

static void execute_only_alias(void)
{
    char *code = map(NULL, PAGE, RW, -1, MAP_SHARED);
    write_constant(code, 42);
    mprotect(code, PAGE, PROT_EXEC);
    call(code, 0);
}

/* The file loses the page that a hot path goes on to, and the last call leaves before it. */
static void cut_short(void)
{
    enum { TAIL = 3, HOT = 2000000 };
    int fd = memfd_create("code", 0);
    REQUIRE(ftruncate(fd, 2 * PAGE) == 0);
    size_t size = leaves_early_end - leaves_early;
    char *code = map(NULL, 2 * PAGE, RW | PROT_EXEC, fd, MAP_SHARED) + PAGE - (size - TAIL);
    memcpy(code, leaves_early, size);
    for (int i = 0; i < HOT; i++)
        ((int (*)(int))code)(i);
    REQUIRE(ftruncate(fd, PAGE) == 0);
    call(code, -1);
}

static void through_proc(void)
{
    call(in_text, 0);
    REQUIRE(pwrite(open("/proc/self/mem", O_RDWR), "\7", 1, (off_t)in_text + 1) == 1);
    call(in_text, 0);
}

static void through_proc_then_exec(void)
{
    through_proc();
    execlp("true", "true", NULL);
}

MAIN(CASE(directly), CASE(by_read), CASE(second_mapping), CASE(remapped), CASE(patched_text),
     CASE(straddling), CASE(far_from_everything), CASE(with_alignment_check), CASE(loses_execute),
     CASE(execute_only_alias), CASE(cut_short), CASE(through_proc), CASE(through_proc_then_exec))
