#include "step/handlers.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

extern const char zs_handler_stubs[];

static zs_handler *_Atomic originals[ZS_STUB_COUNT];

/* NULL if they have run out. */
static zs_handler *stub_for(zs_handler *handler)
{
    for (size_t i = 0; i < ZS_STUB_COUNT; i++) {
        zs_handler *found = NULL;
        if (atomic_compare_exchange_strong(&originals[i], &found, handler) || found == handler)
            return (zs_handler *)((uintptr_t)zs_handler_stubs + i * ZS_STUB_BYTES);
    }
    return NULL;
}

zs_handler *zs_handlers_original(zs_handler *handler)
{
    uintptr_t index = ((uintptr_t)handler - (uintptr_t)zs_handler_stubs) / ZS_STUB_BYTES;
    return index < ZS_STUB_COUNT ? originals[index] : handler;
}

bool zs_handlers_wrap(int signal)
{
    struct sigaction action;
    if (signal == SIGTRAP || sigaction(signal, NULL, &action) != 0 ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        zs_handlers_original(action.sa_sigaction) != action.sa_sigaction)
        return false;
    action.sa_sigaction = stub_for(action.sa_sigaction);
    if (action.sa_sigaction)
        sigaction(signal, &action, NULL);
    return true;
}

void zs_handlers_unwrap(int signal)
{
    struct sigaction action;
    if (sigaction(signal, NULL, &action) != 0 ||
        zs_handlers_original(action.sa_sigaction) == action.sa_sigaction)
        return;
    action.sa_sigaction = zs_handlers_original(action.sa_sigaction);
    sigaction(signal, &action, NULL);
}
