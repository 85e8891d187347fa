/* Ctrl-C and its kin. Signals are only ever caught, never ignored or blocked, and exec undoes that,
 * so a launched program starts with the dispositions and mask that zenscope was given. */
#ifndef ZS_CLI_SIGNALS_H
#define ZS_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* In a command with a target: the last of SIGINT, SIGTERM, SIGHUP and SIGQUIT to arrive, or 0.
 * System calls fail with EINTR when one does. Other commands die of them. */
extern volatile sig_atomic_t zs_interrupted;

/* Passes those signals on to a launched program when a process sent them; the terminal's reach it
 * anyway. One that came earlier is passed on now. Call it once the program has started, and with 0
 * once it has been reaped. */
void zs_signals_forward_to(pid_t pid);
/* The same as the `started` of a run, where the process may be an attached one, which gets none. */
void zs_signals_on_start(void *context, pid_t pid);

/* For the frame. `temporary`, which may be NULL, is removed if a signal ends the command. */
void zs_signals_install(bool has_target, bool attaches);
void zs_signals_remove_on_death(const char *temporary);

#endif
