/* Two coroutines and their driver each call work(), in the ratio 1 : 3 : 5. A macro chooses how
 * they switch. With an argument, they go on in another thread each time. With two, the first runs
 * on at each byte of the input. */
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

enum { ROUNDS = 3, UNIT = 100, STACK_SIZE = 1 << 16 };

struct context {
    ucontext_t user;
    jmp_buf jump;
    void *sp;
    void (*body)(void);
};

static struct context driver, tasks[2], *current;

static void prepare_user(struct context *context, char *stack, void (*entry)(void))
{
    getcontext(&context->user);
    context->user.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&context->user, entry, 0);
}

#if defined SWAPCONTEXT || defined SETCONTEXT

static void prepare(struct context *context, char *stack)
{
    prepare_user(context, stack, context->body);
}

KEPT static void transfer(struct context *from, struct context *to)
{
#ifdef SWAPCONTEXT
    swapcontext(&from->user, &to->user);
#else
    volatile int resumed = 0;
    getcontext(&from->user);
    if (!resumed++)
        setcontext(&to->user);
#endif
    NO_TAIL_CALL;
}

#elif defined LONGJMP

KEPT static void start(void)
{
    struct context *self = current;
    if (!_setjmp(self->jump))
        _longjmp(driver.jump, 1);
    self->body();
    NO_TAIL_CALL;
}

KEPT static void prepare(struct context *context, char *stack)
{
    current = context;
    prepare_user(context, stack, start);
    if (!_setjmp(driver.jump))
        swapcontext(&driver.user, &context->user);
}

KEPT static void transfer(struct context *from, struct context *to)
{
    if (!_setjmp(from->jump))
        _longjmp(to->jump, 1);
}

#elif defined BOOST

struct arrival {
    void *sp;
    struct context *from;
};
struct arrival jump_fcontext(void *to, void *data);
void *make_fcontext(void *top, size_t size, void (*entry)(struct arrival));

KEPT static void start(struct arrival arrival)
{
    arrival.from->sp = arrival.sp;
    current->body();
    NO_TAIL_CALL;
}

static void prepare(struct context *context, char *stack)
{
    context->sp = make_fcontext(stack + STACK_SIZE, STACK_SIZE, start);
}

KEPT static void transfer(struct context *from, struct context *to)
{
    struct arrival arrival = jump_fcontext(to->sp, from);
    arrival.from->sp = arrival.sp;
}

#elif defined INLINE

static void prepare(struct context *context, char *stack)
{
    uintptr_t *top = (uintptr_t *)(stack + STACK_SIZE);
    top[-2] = (uintptr_t)context->body;
    context->sp = top - 3;
}

/* The switch is in the middle of whichever function makes it. */
static inline __attribute__((always_inline)) void transfer(struct context *from, struct context *to)
{
    void **save = &from->sp, **load = &to->sp;
    __asm__ volatile("sub $128, %%rsp; lea 1f(%%rip), %%rax; push %%rax; push %%rbp;"
                     "mov %%rsp, (%0); mov (%1), %%rsp; pop %%rbp; pop %%rax; jmp *%%rax;"
                     "1: add $128, %%rsp"
                     : "+D"(save), "+S"(load)
                     :
                     : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                       "r15", "memory", "cc");
}

#else

#define SAVE "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
#define RESTORE "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp;"
#ifdef XCHG
#define BODY                                                                                       \
    SAVE "mov (%rsi), %r11; xchg %r11, %rsp; mov %r11, (%rdi);" RESTORE "pop %rcx; jmp *%rcx;"
#else /* MOV */
#define BODY SAVE "mov %rsp, (%rdi); mov (%rsi), %rsp;" RESTORE "ret;"
#endif
__asm__(".text; .type swap, @function; swap:" BODY ".size swap, . - swap");
void swap(void **from, void **to);

static void prepare(struct context *context, char *stack)
{
    uintptr_t *top = (uintptr_t *)(stack + STACK_SIZE);
    top[-2] = (uintptr_t)context->body;
    context->sp = top - 8;
}

KEPT static void transfer(struct context *from, struct context *to)
{
    swap(&from->sp, &to->sp);
    NO_TAIL_CALL;
}

#endif

/* Exactly 2 * UNIT * units instructions. */
__asm__(".text; .type work, @function; work: imul $100, %edi; dec %edi; 1: dec %edi; jnz 1b;"
        "ret; .size work, . - work");
void work(int units);

KEPT static void light_step(void)
{
    transfer(&tasks[0], &driver);
    work(1);
    NO_TAIL_CALL;
}

KEPT static void heavy_step(void)
{
    work(2);
    transfer(&tasks[1], &driver);
    work(1);
    NO_TAIL_CALL;
}

KEPT static void light(void)
{
    for (;;)
        light_step();
}

KEPT static void heavy(void)
{
    for (int i = 0; i < ROUNDS; i++)
        heavy_step();
    transfer(&tasks[1], &driver);
    NO_TAIL_CALL;
}

KEPT static void *resume_both(void *unused)
{
    transfer(&driver, current = &tasks[0]);
    transfer(&driver, current = &tasks[1]);
    return unused;
}

KEPT static void drive(int migrates)
{
    pthread_t thread;
    for (int i = 0; i <= ROUNDS; i++) {
        if (migrates && i % 2 && pthread_create(&thread, NULL, resume_both, NULL) == 0)
            pthread_join(thread, NULL);
        else
            resume_both(NULL);
        if (i < ROUNDS)
            work(5);
    }
}

KEPT static void serve(void)
{
    for (;;) {
        for (int i = 0; i < 100; i++)
            transfer(&driver, current = &tasks[0]);
        if (write(STDOUT_FILENO, "\n", 1) < 0 || read(STDIN_FILENO, &(char){0}, 1) <= 0)
            exit(0);
    }
}

int main(int count, char **words)
{
    (void)words;
    /* One stack lies inside the driver's own. */
    _Alignas(16) char inner[STACK_SIZE];
    tasks[0].body = light;
    tasks[1].body = heavy;
    prepare(&tasks[0], malloc(STACK_SIZE));
#ifdef SETCONTEXT
    prepare(&tasks[1], malloc(STACK_SIZE));
#else
    prepare(&tasks[1], inner);
#endif
    if (count > 2)
        serve();
    drive(count > 1);
    return 0;
}
