/* Decodes as zs_insn_decode() does, ten times as fast, by remembering each form that it has met. A
 * large program has millions of instructions, in some tens of thousands of forms. */
#ifndef ZS_CODE_DECODER_H
#define ZS_CODE_DECODER_H

#include "base/vec.h"
#include "code/insn.h"

struct zs_decoder_node {
    uint16_t next[UINT8_MAX + 1]; /* by byte: 0, another node, or a known form */
};

/* What all instructions of a form have in common, in few bytes so that many stay in the cache. */
struct zs_known_form {
    uint16_t traits, gprs_used, gprs_written, gprs_replaced;
    uint8_t length, flow, rip_offset;
    struct zs_insn_form form;
};

/* A zeroed one is ready. Lack of memory only makes it slower. */
struct zs_decoder {
    ZS_VEC(struct zs_decoder_node) nodes; /* a trie of the forms' keys */
    ZS_VEC(struct zs_known_form) forms;
};

/* What follows the instruction in `insn->bytes` is unspecified. */
enum zs_decode zs_decoder_decode(struct zs_decoder *decoder, const uint8_t *bytes, size_t size,
                                 uint64_t address, struct zs_insn *insn);
void zs_decoder_free(struct zs_decoder *decoder);

#endif
