// Recognises MatMul(Softmax(MatMul(query, key)), value) and its transpose. The scale may be on the query, the
// key or the scores, which may be masked or biased. The heads may have an axis or share one with the batch.
#include "passes/attention.h"

enum {
    MOST_LINKS = 20
};

// A score that is set to this or less is hidden. It is the lowest number in f16.
#define HIDING_NUMBER (-65504.0)

static bool is_all_zeros(const hone_value *value) {
    while (value->producer && value->producer->op == HONE_OP_Expand)
        value = value->producer->inputs[0];
    for (int64_t i = 0, count = hone_value_elements(value); value->data && i < count; i++) {
        if (hone_element_float(value->data, value->type, i) != 0)
            return false;
    }
    return value->data != NULL;
}

static const hone_value *unrounded(const hone_value *value, hone_found_attention *found) {
    const hone_node *rounding = hone_made_by(value, HONE_OP_Quantize);
    if (!rounding)
        return value;
    found->rounded = true;
    found->shared |= !hone_is_private(rounding->inputs[0]);
    return rounding->inputs[0];
}

// The input of a node that leaves each matrix as it is, such as a mask that hides nothing, or that only
// rounds it. Otherwise NULL.
static hone_value *unchanged(const hone_value *value) {
    const hone_node *node = value->producer;
    hone_value *input = node ? node->inputs[0] : NULL;
    if (!input || input->shape.rank < 2 || !hone_type_is_float(input->type))
        return NULL;
    if (node->op == HONE_OP_Add)
        return hone_shape_equal(&input->shape, &value->shape) && is_all_zeros(node->inputs[1]) ? input : NULL;
    bool moves_nothing =
        node->op == HONE_OP_Cast || node->op == HONE_OP_Quantize || hone_op_has(node->op, HONE_RESHAPE);
    bool same_matrices = hone_from_end(input, 1) == hone_from_end(value, 1) &&
                         hone_from_end(input, 2) == hone_from_end(value, 2);
    return moves_nothing && same_matrices ? input : NULL;
}

// PyTorch writes Where(weights != weights, 0, weights), for a query whose keys are all masked, which
// PixelAttention does anyway. Gives the Softmax inside, or NULL.
static const hone_node *guarded_softmax(const hone_value *value, hone_found_attention *found) {
    const hone_node *where = hone_made_by(value, HONE_OP_Where);
    const hone_node *differs = where ? hone_made_by(where->inputs[0], HONE_OP_Not) : NULL;
    const hone_node *equal = differs ? hone_made_by(differs->inputs[0], HONE_OP_Equal) : NULL;
    const hone_value *weights = equal ? where->inputs[2] : NULL;
    if (!weights || equal->inputs[0] != weights || equal->inputs[1] != weights ||
        !is_all_zeros(where->inputs[1]) || !hone_shape_equal(&weights->shape, &value->shape))
        return NULL;
    found->shared |= weights->use_count != 3 || weights->is_output;
    return hone_made_by(unrounded(weights, found), HONE_OP_Softmax);
}

// The Softmax along the last axis that makes the value, or NULL.
static const hone_node *find_softmax(const hone_value *value, hone_found_attention *found) {
    for (int i = 0; i < MOST_LINKS && value && value->shape.rank >= 2; i++, value = unchanged(value)) {
        found->shared |= !hone_is_private(value);
        found->rounded |= hone_made_by(value, HONE_OP_Quantize) != NULL;
        const hone_node *softmax = hone_made_by(value, HONE_OP_Softmax);
        if (!softmax)
            softmax = guarded_softmax(value, found);
        if (softmax)
            return hone_node_axis(softmax) == value->shape.rank - 1 ? softmax : NULL;
    }
    return NULL;
}

static bool hides(const hone_value *fill) {
    double number;
    return hone_as_number(fill, &number) && number <= HIDING_NUMBER;
}

static bool may_carry_scores(const hone_node *node, int index) {
    if (!hone_shape_equal(&node->inputs[index]->shape, &node->outputs[0]->shape))
        return false;
    return node->op == HONE_OP_Add || (index > 0 && hides(node->inputs[3 - index]));
}

// Follows the scores back to their product, and notes what is done to them. On failure `found` is unchanged.
// NOLINTNEXTLINE(misc-no-recursion): `links` bounds it
static bool find_product(const hone_value *value, int links, hone_found_attention *found) {
    const hone_node *node = value->producer;
    if (!node || links == 0 || value->shape.rank < 2)
        return false;
    hone_found_attention next = *found;
    next.shared |= !hone_is_private(value);
    next.rounded |= node->op == HONE_OP_Quantize;
    if (node->op == HONE_OP_MatMul) {
        next.operands[HONE_QUERY] = node->inputs[0];
        next.operands[HONE_KEY] = node->inputs[1];
        *found = next;
        return true;
    }
    const hone_value *input = unchanged(value);
    if (!input)
        input = hone_unscaled(value, &next.scale);
    bool reached = input && find_product(input, links - 1, &next);
    bool is_bias = node->op == HONE_OP_Add || (node->op == HONE_OP_Where && next.scale >= 1);
    if (!input && is_bias && next.bias_count < HONE_MOST_BIASES) {
        int place = next.bias_count++;
        for (int i = 0; i < node->input_count && !reached; i++) {
            next.biases[place] = (hone_score_bias){node, i, next.scale};
            reached = may_carry_scores(node, i) && find_product(node->inputs[i], links - 1, &next);
        }
    }
    if (reached)
        *found = next;
    return reached;
}

static const char *find_obstacle(hone_exprs *exprs, const hone_value *output, const hone_value *weights,
                                 const hone_found_attention *found) {
    if (found->shared)
        return "something else reads its scores or weights";
    const hone_expr *matrices = hone_matrix_count(exprs, weights);
    for (int i = 0; i < HONE_ATTENTION_OPERANDS; i++) {
        const hone_value *operand = found->operands[i];
        if (operand->shape.rank < 2 || operand->type != output->type || hone_value_elements(operand) == 0 ||
            hone_matrix_count(exprs, operand) != matrices)
            return "its query, key and value differ in type, batch or heads";
        const hone_expr *size = hone_head_size(found, i);
        if (!hone_expr_is_constant(size) || size->value > HONE_LARGEST_HEAD)
            return "the size of its heads is not fixed, or is over 128";
    }
    if (output->shape.rank < 2 || hone_matrix_count(exprs, output) != matrices)
        return "its product broadcasts";
    const hone_expr *keys = hone_token_count(found, HONE_KEY);
    if (keys != hone_token_count(found, HONE_VALUE) || keys->lower < 1)
        return "its keys may be none, or not as many as its values";
    return NULL;
}

// What the value is the transpose of, matrix by matrix. Otherwise NULL.
static const hone_value *untransposed(const hone_value *value) {
    const hone_node *node = hone_made_by(value, HONE_OP_Transpose);
    const hone_attribute *order = node ? hone_node_attribute(node, "perm") : NULL;
    int rank = value->shape.rank;
    if (!order || rank < 2 || !hone_is_private(value))
        return NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (order->ints[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis))
            return NULL;
    }
    return node->inputs[0];
}

hone_status *hone_fuse_attention(hone_rewrite *rewrite, hone_node *node) {
    hone_found_attention found = {.scale = 1, .operands[HONE_VALUE] = node->inputs[1]};
    const hone_value *weights = node->inputs[0];
    const hone_node *softmax = find_softmax(weights, &found);
    if (!softmax) {
        found =
            (hone_found_attention){.scale = 1, .operands[HONE_VALUE] = node->inputs[0], .transposed = true};
        weights = untransposed(unrounded(node->inputs[1], &found));
        found.shared |= !hone_is_private(node->inputs[1]);
        softmax = find_softmax(weights, &found);
    }
    if (!softmax)
        return NULL;
    const char *obstacle = "its scores are not a product with masks or biases";
    if (find_product(softmax->inputs[0], MOST_LINKS, &found))
        obstacle = find_obstacle(&rewrite->graph->exprs, node->outputs[0], weights, &found);
    if (!obstacle && found.rounded && rewrite->exact)
        obstacle = "it rounds its scores or weights, and precision fp32 keeps that";
    if (obstacle)
        return HONE_EXPLAIN(rewrite, node, "not made one attention: %s", obstacle);
    if (!rewrite->exact)
        HONE_CHECK(hone_drop_attention_roundings(rewrite, node, &found));
    return hone_replace_attention(rewrite, node, &found);
}
