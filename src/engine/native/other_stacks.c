#include "engine/native/other_stacks.h"

#include <stdio.h>
#include <string.h>

#include "base/prefix.h"

/* A C library puts a new thread's control block at the top of its stack. */
static bool is_in_known_stack(const struct zs_task *task, const struct user_regs_struct *registers)
{
    const struct zs_mapping *mapping = zs_memory_mapping_at(&task->space->memory, registers->rsp);
    if (!mapping)
        return false;
    return strcmp(mapping->path, "[stack]") == 0 ||
           (task->tid != task->session->root &&
            zs_range_has((struct zs_range){registers->rsp, mapping->end}, registers->fs_base));
}

bool zs_task_is_on_own_stack(const struct zs_task *task, const struct user_regs_struct *registers)
{
    if (is_in_known_stack(task, registers))
        return true;
    (void)zs_memory_refresh(&task->space->memory, NULL);
    return is_in_known_stack(task, registers);
}

static bool has_function_in_go(const struct zs_modules *modules)
{
    zs_vec_each (file, &modules->files)
        zs_vec_each (landmark, &(*file)->landmarks)
            if (zs_image_is_go_at((*file)->image, landmark->address))
                return true;
    return false;
}

/* OpenSSL can make coroutines, but does so only for the few programs that ask. */
static const char *maker_of_contexts(const struct zs_modules *modules)
{
    zs_vec_each (file, &modules->files) {
        const char *name = basename((*file)->path);
        if ((*file)->image && !zs_starts_with(name, "libcrypto") &&
            zs_image_makes_contexts((*file)->image))
            return name;
    }
    return NULL;
}

struct zs_other_stacks zs_other_stacks_judge(const struct zs_modules *modules, bool has_met_one)
{
    struct zs_other_stacks stacks = {.is_go = has_function_in_go(modules)};
    if (stacks.is_go) {
        snprintf(stacks.text, sizeof stacks.text,
                 "Go moves stacks and shares threads among goroutines, so a native run can miss "
                 "calls and charge others' work to the function. `count --exact --function` "
                 "follows the goroutine.");
        return stacks;
    }
    const char *subject = has_met_one ? "A call" : maker_of_contexts(modules);
    if (subject)
        snprintf(stacks.text, sizeof stacks.text,
                 "%.60s %s. If a call switches stacks, a native run charges it with all that its "
                 "thread does meanwhile. `count --exact --function` leaves that out.",
                 subject,
                 has_met_one ? "ran on a stack other than its thread's own, as a coroutine does"
                             : "can make coroutines or fibers");
    return stacks;
}
