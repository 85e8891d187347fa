/* The kernel clears the trap flag for a signal handler. To get it set again, each of the program's
 * handlers is replaced for the time by a stub. A stub stands for one handler for ever, so a copy
 * that the program keeps stays good. Everything here is async-signal-safe. */
#ifndef ZS_STEP_HANDLERS_H
#define ZS_STEP_HANDLERS_H

#define ZS_STUB_COUNT 256
#define ZS_STUB_BYTES 16

#ifndef __ASSEMBLER__

#include <signal.h>
#include <stdbool.h>

/* The kernel passes all three arguments to any handler. */
typedef void zs_handler(int signal, siginfo_t *info, void *context);

/* SIGTRAP is left alone. Returns whether the signal had a handler that was not a stub. */
bool zs_handlers_wrap(int signal);
void zs_handlers_unwrap(int signal);
/* The handler that this stands for, which is itself unless it is a stub. */
zs_handler *zs_handlers_original(zs_handler *handler);

/* Where the stubs lead; in step.c. `frame` is what lies above the return address. */
void zs_step_on_signal(int signal, siginfo_t *info, void *context, zs_handler *stub,
                       const void *frame);

#endif
#endif
