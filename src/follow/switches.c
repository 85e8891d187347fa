#include "follow/switches.h"

static size_t read_code(const void *memory, uint64_t address, void *bytes, size_t size)
{
    return zs_memory_read(memory, address, bytes, size);
}

const struct zs_loaded_module *zs_go_load(const struct zs_codemap *code)
{
    if (!code->modules->has_go)
        return NULL;
    zs_vec_each (load, &code->loads.all)
        if (load->file->go.image)
            return load;
    return NULL;
}

enum zs_switch_kind zs_switch_kind_of(struct zs_codemap *code, const struct zs_insn *insn)
{
    enum zs_switch_kind kind;
    const struct zs_loaded_module *go = zs_go_load(code);
    if (go && zs_go_runtime_classify(&go->file->go, insn, insn->address - go->bias, &kind)) {
        bool is_scoped = code->modules->function || code->modules->entry;
        return kind <= ZS_SWITCH_EXIT || is_scoped ? kind : ZS_SWITCH_NONE;
    }
    struct zs_region region;
    bool is_epilogue = zs_switch_is_epilogue(insn);
    if (!(is_epilogue || zs_switch_is_candidate(insn)) ||
        !zs_codemap_find(code, insn->address, &region))
        return ZS_SWITCH_NONE;
    const struct zs_code_reader source = {read_code, code->memory};
    if (is_epilogue)
        return region.changeable ? ZS_SWITCH_NONE : zs_switch_classify_epilogue(insn, &source);
    kind = zs_switch_classify(insn, &source);
    /* The JVM's interpreter leaves every method in that way. */
    return kind != ZS_SWITCH_SWAP && region.changeable ? ZS_SWITCH_NONE : kind;
}

static void note_lost_call(struct zs_session *session)
{
    zs_session_truncate(session, "stacks",
                        "a call of the function was suspended in a way that cannot be followed, "
                        "so part of it may be missing; trace without --function");
}

void zs_task_leave_handler(struct zs_task *task, uint64_t sp, uint64_t resumed_sp)
{
    if (task->session->writer && zs_scope_leave_handler(&task->scope, sp, resumed_sp))
        note_lost_call(task->session);
}

unsigned zs_task_switch(struct zs_task *task, struct zs_switch *change, bool *left)
{
    struct zs_session *session = task->session;
    *left = false;
    if (!zs_session_is_scoped(session))
        return ZS_SWITCH_VALUES;
    unsigned result = zs_scope_switch(&task->scope, &task->space->suspensions, change);
    if (result & ZS_SCOPE_LOST)
        note_lost_call(session);
    *left = result & ZS_SCOPE_LEFT;
    /* The last value gives way to the marker, for a caller that filters in place. */
    return result & ZS_SCOPE_SWITCHED ? (unsigned)ZS_SWITCH_VALUES - *left : 0;
}
