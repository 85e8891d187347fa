/* A runtime in miniature: runtime WAY ROUNDS STEP...
 *
 * WAY is how it names its code: "map" as it goes, "late" in a map at its end, "dump" in a jitdump
 * that it writes out at its end, or "none". A STEP of SLOT:NAME generates a loop in that slot and
 * runs it, and a bare SLOT runs what is there. The loop has 2 * ROUNDS + 2 instructions. At "fork"
 * a child does the steps up to "exit", and then the parent goes on. SLOT:- puts a loop of another
 * shape there, and leaves it unnamed. SLOT:+ patches the loop, which gains an instruction in each
 * round. It prints each pid. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, SLOT_SIZE = 64 };

static char *const arena = (char *)0x70000000;
static const char *way;
static FILE *names;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void open_names(void)
{
    char path[64];
    printf("%d\n", getpid());
    fflush(stdout);
    int is_dump = strcmp(way, "dump") == 0;
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    names = fopen(strcmp(way, "none") == 0 ? "/dev/null" : path, "w+");
    if (strcmp(way, "map") == 0)
        setlinebuf(names);
    if (!is_dump)
        return;
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    fwrite(header, sizeof header, 1, names);
    if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(names), 0) == MAP_FAILED)
        abort();
}

static void generate(char *code, const char *name)
{
    /* mov $serial, %eax; 1: dec %rdi; jnz 1b; ret */
    static char loop[] = "\xb8\0\0\0\0\x48\xff\xcf\x75\xfb\xc3";
    if (strcmp(name, "+") == 0) {
        /* dec %edi; nop */
        memcpy(code + 5, (char[]){'\xff', '\xcf', '\x90'}, 3);
        return;
    }
    loop[1]++;
    memcpy(code, loop, sizeof loop);
    if (strcmp(name, "-") == 0) {
        /* nop; nop; nop; 1: dec %rdi; jnz 1b; ret */
        memcpy(mempcpy(code, "\x90\x90\x90", 3), loop + 5, sizeof loop - 5);
        return;
    }
    if (strcmp(way, "dump") != 0) {
        fprintf(names, "%lx %zx %s\n", (unsigned long)code, sizeof loop, name);
        return;
    }
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t mapped_at, address, code_size, index;
    } load = {0,
              sizeof load + strlen(name) + 1 + sizeof loop,
              now(),
              getpid(),
              getpid(),
              (uintptr_t)code,
              (uintptr_t)code,
              sizeof loop,
              loop[1]};
    fwrite(&load, sizeof load, 1, names);
    fwrite(name, strlen(name) + 1, 1, names);
    fwrite(loop, sizeof loop, 1, names);
}

int main(int count, char **arguments)
{
    way = arguments[1];
    open_names();
    if (mmap(arena, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        abort();
    for (int i = 3; i < count && strcmp(arguments[i], "exit") != 0; i++) {
        if (strcmp(arguments[i], "fork") != 0) {
            char *name, *code = arena + strtoul(arguments[i], &name, 10) * SLOT_SIZE;
            if (*name)
                generate(code, name + 1);
            ((void (*)(unsigned long))code)(strtoul(arguments[2], NULL, 10));
        } else if (fflush(names), fork() == 0) {
            open_names();
        } else {
            wait(NULL);
            while (strcmp(arguments[i], "exit") != 0)
                i++;
        }
    }
}
