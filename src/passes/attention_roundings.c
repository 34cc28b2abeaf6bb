// A quantised model rounds an attention's operands and result while they are split into heads. Each of those
// roundings would cost a kernel and a copy, and the attention's kernel takes floats anyway. Roundings of a
// projection's own result, or of the next one's input, stay.
#include "graph/quantize.h"
#include "passes/attention.h"

enum {
    LONGEST_WAY = 32
};

// The operand that the value is a rearranged or scaled copy of, or NULL.
static hone_value *source_of(const hone_value *value) {
    const hone_node *node = value->producer;
    if (!node)
        return NULL;
    if (hone_op_has(node->op, HONE_RESHAPE) || node->op == HONE_OP_Transpose || node->op == HONE_OP_Split ||
        node->op == HONE_OP_Slice || node->op == HONE_OP_Gather)
        return node->inputs[0];
    return hone_unscaled(value, &(double){1});
}

// Quantisers drop a Relu when the grid after it starts at zero, and the rounding then does its work.
static bool may_stand_for_relu(const hone_node *rounding) {
    hone_type type = hone_quantize_type(rounding);
    if (type == HONE_E4M3)
        return false;
    return !hone_quantize_is_by_channel(rounding) ||
           hone_quantize_zero(rounding, 0) == (type == HONE_U8 ? 0 : INT8_MIN);
}

// Whether the value is a rounded copy, or is rounded a second time.
static bool is_needless_rounding(const hone_value *value) {
    const hone_node *rounding = hone_made_by(value, HONE_OP_Quantize);
    if (!rounding || may_stand_for_relu(rounding))
        return false;
    return source_of(rounding->inputs[0]) || hone_made_by(rounding->inputs[0], HONE_OP_Quantize);
}

static hone_value *before_rounding(hone_value *value) {
    while (is_needless_rounding(value))
        value = value->producer->inputs[0];
    return value;
}

// Returns whether there were any.
static bool drop_before(hone_value **operand) {
    hone_value *value = before_rounding(*operand);
    bool dropped = value != *operand;
    *operand = value;
    for (int i = 0; i < LONGEST_WAY && source_of(value); i++) {
        hone_node *node = value->producer;
        hone_value *source = source_of(value);
        value = before_rounding(source);
        dropped |= value != source;
        hone_node_set_input(node, node->inputs[0] == source ? 0 : 1, value);
    }
    return dropped;
}

// Of the roundings on the way to the next layer, only the last stays. Returns whether there were others.
static bool drop_after(const hone_value *value) {
    const hone_node *earlier = NULL;
    bool dropped = false;
    for (int i = 0; i < LONGEST_WAY && hone_is_private(value); i++) {
        const hone_node *node = value->uses->node;
        if (node->op == HONE_OP_Quantize) {
            if (earlier && !may_stand_for_relu(earlier)) {
                hone_value_replace_uses(earlier->outputs[0], earlier->inputs[0]);
                dropped = true;
            }
            earlier = node;
        } else if (node->op != HONE_OP_Transpose && !hone_op_has(node->op, HONE_RESHAPE)) {
            break;
        }
        value = node->outputs[0];
    }
    return dropped;
}

hone_status *hone_drop_attention_roundings(hone_rewrite *rewrite, hone_node *node,
                                           hone_found_attention *found) {
    bool dropped = found->rounded;
    for (int i = 0; i < HONE_ATTENTION_OPERANDS; i++)
        dropped |= drop_before(&found->operands[i]);
    dropped |= drop_after(node->outputs[0]);
    if (!dropped)
        return NULL;
    return HONE_EXPLAIN(
        rewrite, node,
        "the model's 8-bit roundings inside this attention are left out; precision fp32 keeps them");
}
