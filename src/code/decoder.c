#include "code/decoder.h"

#include <string.h>

enum { IS_FORM = 0x8000, MAX_COUNT = IS_FORM - ZS_INSN_MAX_LENGTH };

static const struct zs_known_form *find(const struct zs_decoder *decoder, const uint8_t *bytes)
{
    if (decoder->nodes.count == 0)
        return NULL;
    unsigned at = 0;
    do
        at = decoder->nodes.items[at].next[*bytes++];
    while (at != 0 && at < IS_FORM);
    return at ? &decoder->forms.items[at - IS_FORM] : NULL;
}

static uint16_t add_node(struct zs_decoder *decoder)
{
    memset(&decoder->nodes.items[decoder->nodes.count], 0, sizeof *decoder->nodes.items);
    return (uint16_t)decoder->nodes.count++;
}

/* No key is the start of another, since a key says how long it is. */
static void remember(struct zs_decoder *decoder, const struct zs_insn *insn,
                     struct zs_insn_form form)
{
    if (decoder->nodes.count >= MAX_COUNT || decoder->forms.count >= MAX_COUNT ||
        !zs_vec_reserve(&decoder->nodes, ZS_INSN_MAX_LENGTH) || !zs_vec_reserve(&decoder->forms, 1))
        return;
    if (decoder->nodes.count == 0)
        add_node(decoder);
    uint16_t *next = &decoder->nodes.items[0].next[insn->bytes[0]];
    for (size_t i = 1; i < form.key_length; i++) {
        if (*next == 0)
            *next = add_node(decoder);
        next = &decoder->nodes.items[*next].next[insn->bytes[i]];
    }
    *next = (uint16_t)(IS_FORM + decoder->forms.count);
    decoder->forms.items[decoder->forms.count++] = (struct zs_known_form){
        insn->traits, insn->gprs_used, insn->gprs_written, insn->gprs_replaced,
        insn->length, insn->flow,      insn->rip_offset,   form};
}

enum zs_decode zs_decoder_decode(struct zs_decoder *decoder, const uint8_t *bytes, size_t size,
                                 uint64_t address, struct zs_insn *insn)
{
    if (size < ZS_INSN_MAX_LENGTH)
        return zs_insn_decode(bytes, size, address, insn);
    const struct zs_known_form *known = find(decoder, bytes);
    if (known) {
        *insn = (struct zs_insn){.address = address,
                                 .length = known->length,
                                 .traits = known->traits,
                                 .gprs_used = known->gprs_used,
                                 .gprs_written = known->gprs_written,
                                 .gprs_replaced = known->gprs_replaced,
                                 .flow = known->flow,
                                 .rip_offset = known->rip_offset};
        memcpy(insn->bytes, bytes, ZS_INSN_MAX_LENGTH);
        if (known->form.field_size)
            zs_insn_set_target(insn, known->form);
        return ZS_DECODE_OK;
    }
    struct zs_insn_form form;
    enum zs_decode result = zs_insn_decode_form(bytes, size, address, insn, &form);
    if (result == ZS_DECODE_OK)
        remember(decoder, insn, form);
    return result;
}

void zs_decoder_free(struct zs_decoder *decoder)
{
    zs_vec_free(&decoder->nodes);
    zs_vec_free(&decoder->forms);
}
