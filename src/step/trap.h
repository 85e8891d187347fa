/* What a stepped thread does at each trap. Everything here is async-signal-safe. */
#ifndef ZS_STEP_TRAP_H
#define ZS_STEP_TRAP_H

#include <signal.h>
#include <sys/ucontext.h>

#include "step/log.h"

#define ZS_TRAP_FLAG 0x100

/* Why instructions are missing. */
enum zs_step_trouble {
    ZS_STEP_DIVERTED = 1 << 0,    /* a handler changed where the thread went on */
    ZS_STEP_UNDECODABLE = 1 << 1, /* an instruction ran that we do not know */
    ZS_STEP_TRAP_TAKEN = 1 << 2,  /* the program was about to do without our handler */
    ZS_STEP_UNSTEPPED = 1 << 3,   /* a signal handler ran at full speed */
};

/* What will have run by the next trap: none comes straight after a system call. */
struct zs_step_ahead {
    struct zs_insn insns[4];
    size_t count;
    bool next_is_unknown;
};

struct zs_stepper {
    struct zs_step_ahead ahead;
    bool blocks_trap; /* the program believes that SIGTRAP is blocked */
    bool has_cloned;  /* so another thread may yet take a trap */
    unsigned troubles;
    uint64_t readable_page;
    struct zs_step_log log;
};

/* Logs what has run since the last look ahead. */
void zs_stepper_retire(struct zs_stepper *stepper, ucontext_t *context);
/* A signal has come instead of a trap: logs the system call that has returned, if one has. */
void zs_stepper_retire_syscall(struct zs_stepper *stepper, const ucontext_t *context);
/* Makes ready for what is about to run. False if stepping cannot go on. */
bool zs_stepper_look_ahead(struct zs_stepper *stepper, ucontext_t *context);

#endif
