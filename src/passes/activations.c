// Puts together the activations that exporters take apart:
//
//     x * Sigmoid(x)                                   Silu
//     x * Tanh(Softplus(x))                            Mish
//     Clip(x + 3, 0, 6) / 6                            HardSigmoid, with alpha 1/6
//     x * HardSigmoid(x), or x * Clip(x + 3, 0, 6) / 6    HardSwish
//     Max(x, 0), or Min(Max(x, a), b), before FP8      Relu, or Clip
#include <math.h>

#include "graph/quantize.h"
#include "passes/rewrite.h"

// What a match found: the node computes `op` of `input`.
typedef struct match {
    hone_op op;
    hone_value *input;
    bool shared; // one of the tensors on the way has another reader
} match;

// Allows for a constant that was written with seven digits, or rounded to the tensor's type.
static bool is_near(double number, double wanted, hone_type type) {
    uint64_t element = 0;
    hone_element_set_float(&element, type, 0, wanted);
    return number == hone_element_float(&element, type, 0) || fabs(number - wanted) <= 1e-6 * fabs(wanted);
}

static bool is_number(const hone_value *value, double wanted) {
    double number;
    return hone_as_number(value, &number) && is_near(number, wanted, value->type);
}

// The value's producer, if that is an `op`, as a step on the way of a match.
static hone_node *step(const hone_value *value, hone_op op, match *found) {
    found->shared |= !hone_is_private(value);
    return hone_made_by(value, op);
}

// The other operand of a commutative node that has `number` as one, or NULL.
static hone_value *beside_number(const hone_node *node, double number) {
    if (is_number(node->inputs[1], number))
        return node->inputs[0];
    return is_number(node->inputs[0], number) ? node->inputs[1] : NULL;
}

// The x of x / 6 or x * (1 / 6), or NULL.
static hone_value *sixth_of(const hone_node *node) {
    if (node->op == HONE_OP_Div)
        return is_number(node->inputs[1], 6) ? node->inputs[0] : NULL;
    return beside_number(node, 1.0 / 6);
}

// The x of Clip(x + 3, 0, 6), or NULL.
static hone_value *ramp_of(const hone_value *value, match *found) {
    const hone_node *clip = step(value, HONE_OP_Clip, found);
    if (!clip || !is_number(hone_node_input(clip, 1), 0) || !is_number(hone_node_input(clip, 2), 6))
        return NULL;
    const hone_node *add = step(clip->inputs[0], HONE_OP_Add, found);
    return add ? beside_number(add, 3) : NULL;
}

// The matchers below say whether x * gate is an activation of x.
typedef bool gate_matcher(const hone_value *x, const hone_value *gate, match *found);

static bool is_smooth_or_hard_gate(const hone_value *x, const hone_value *gate, match *found) {
    const hone_node *node;
    if ((node = step(gate, HONE_OP_Sigmoid, found))) {
        found->op = HONE_OP_Silu;
    } else if ((node = step(gate, HONE_OP_Tanh, found))) {
        found->op = HONE_OP_Mish;
        node = step(node->inputs[0], HONE_OP_Softplus, found);
    } else if ((node = step(gate, HONE_OP_HardSigmoid, found))) {
        found->op = HONE_OP_HardSwish;
        if (!is_near(hone_node_float(node, "alpha", 0.2f), 1.0 / 6, x->type) ||
            hone_node_float(node, "beta", 0.5f) != 0.5f)
            return false;
    }
    return node && node->inputs[0] == x;
}

// This one leaves the division by 6 to its caller.
static bool is_ramp_gate(const hone_value *x, const hone_value *gate, match *found) {
    found->op = HONE_OP_HardSwish;
    return ramp_of(gate, found) == x;
}

static bool match_product(const hone_node *node, gate_matcher *matcher, match *found) {
    for (int side = 0; node && node->op == HONE_OP_Mul && side < 2; side++) {
        match attempt = {.input = node->inputs[side], .shared = found->shared};
        if (matcher(attempt.input, node->inputs[1 - side], &attempt)) {
            *found = attempt;
            return true;
        }
    }
    return false;
}

static bool match_activation(const hone_node *node, match *found) {
    *found = (match){0};
    if (match_product(node, is_smooth_or_hard_gate, found))
        return true;
    const hone_value *whole = sixth_of(node);
    if (!whole)
        return false;
    if (match_product(step(whole, HONE_OP_Mul, found), is_ramp_gate, found))
        return true;
    found->op = HONE_OP_HardSigmoid;
    found->input = ramp_of(whole, found);
    return found->input != NULL;
}

// Whether the node is a Max or a Min, as `op` says, of floats and a scalar constant.
static bool is_bound(const hone_node *node, hone_op op) {
    return node && node->op == op && node->input_count == 2 && hone_type_is_float(node->inputs[0]->type) &&
           node->inputs[1]->data && node->inputs[1]->shape.rank == 0;
}

// An FP8 export spells a Relu or a Clip so, for ONNX Runtime's sake.
static hone_status *fuse_bounds(hone_rewrite *rewrite, hone_node *node) {
    if (!hone_is_bound_for_fp8(node->outputs[0]))
        return NULL;
    hone_value *inputs[3] = {node->inputs[0]};
    const hone_node *low = node;
    if (node->op == HONE_OP_Min) {
        inputs[2] = node->inputs[1];
        low = hone_is_private(inputs[0]) ? inputs[0]->producer : NULL;
    }
    if (is_bound(low, HONE_OP_Max)) {
        inputs[0] = low->inputs[0];
        inputs[1] = low->inputs[1];
    }
    hone_op op = node->op == HONE_OP_Max && is_number(node->inputs[1], 0) ? HONE_OP_Relu : HONE_OP_Clip;
    hone_site site = hone_site_at(rewrite, node);
    hone_node *fused = NULL;
    HONE_CHECK(hone_insert_node(&site, op, inputs, op == HONE_OP_Relu ? 1 : HONE_COUNT(inputs),
                                hone_part_name(rewrite, node, "fused"), &fused));
    HONE_CHECK(hone_node_infer(rewrite->graph, fused));
    HONE_CHECK(hone_replace_node(rewrite->graph, node, fused->outputs[0]));
    return HONE_EXPLAIN(rewrite, node, "recognised as %s of '%s'", hone_op_name(op), inputs[0]->name);
}

hone_status *hone_fuse_activations(hone_rewrite *rewrite, hone_node *node) {
    if (is_bound(node, HONE_OP_Max) || is_bound(node, HONE_OP_Min))
        return fuse_bounds(rewrite, node);
    const hone_value *output = node->outputs[0];
    if ((node->op != HONE_OP_Mul && node->op != HONE_OP_Div) || !hone_type_is_float(output->type))
        return NULL;
    // The shapes differ if a constant with one element raised the rank.
    match found;
    if (!match_activation(node, &found) || !hone_shape_equal(&found.input->shape, &output->shape))
        return NULL;
    if (found.shared)
        return HONE_EXPLAIN(rewrite, node, "not made a %s: something else reads one of its parts",
                            hone_op_name(found.op));
    hone_site site = hone_site_at(rewrite, node);
    hone_value *fused;
    HONE_CHECK(
        hone_insert(&site, found.op, found.input, NULL, hone_part_name(rewrite, node, "fused"), &fused));
    if (found.op == HONE_OP_HardSigmoid)
        HONE_CHECK(hone_node_set_floats(rewrite->graph, fused->producer, "alpha", &(float){1.0f / 6}, 1));
    HONE_CHECK(hone_replace_node(rewrite->graph, node, fused));
    return HONE_EXPLAIN(rewrite, node, "recognised as %s of '%s'", hone_op_name(found.op), found.input->name);
}
