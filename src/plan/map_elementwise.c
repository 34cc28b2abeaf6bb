// Lowering the operators that work element by element.
#include <math.h>
#include <string.h>

#include "graph/element.h"
#include "graph/quantize.h"
#include "plan/map_lower.h"

// Higher powers of floats lose digits as products.
#define MAX_FLOAT_POWER 8

static int scaled_and_shifted(hone_terms *terms, int x, float scale, float shift) {
    return hone_term_with(terms, HONE_TERM_ADD, hone_term_with(terms, HONE_TERM_MUL, x, scale), shift);
}

static int hard_sigmoid(hone_terms *terms, int x, float alpha, float beta) {
    int line = scaled_and_shifted(terms, x, alpha, beta);
    return hone_term_with(terms, HONE_TERM_MIN, hone_term_with(terms, HONE_TERM_MAX, line, 0), 1);
}

static int below_zero(hone_terms *terms, int x, int replacement) {
    return hone_term_select(terms, hone_term_with(terms, HONE_TERM_LESS, x, 0), replacement, x);
}

static int leaky_relu(hone_terms *terms, int x, int slope) {
    const hone_term *known = &hone_term_at(terms, slope)->term;
    int scaled = hone_term_binary(terms, HONE_TERM_MUL, x, slope);
    if (known->op == HONE_TERM_CONSTANT && known->real > 0 && known->real <= 1)
        return hone_term_binary(terms, HONE_TERM_MAX, x, scaled);
    return below_zero(terms, x, scaled);
}

static int softplus(hone_terms *terms, int x) {
    int negative = hone_term_unary(terms, HONE_TERM_NEG, hone_term_unary(terms, HONE_TERM_ABS, x));
    int small = hone_term_unary(terms, HONE_TERM_EXP, negative);
    int excess = hone_term_unary(terms, HONE_TERM_LOG, hone_term_with(terms, HONE_TERM_ADD, small, 1));
    return hone_term_binary(terms, HONE_TERM_ADD, excess, hone_term_with(terms, HONE_TERM_MAX, x, 0));
}

// tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2), and is 1 in f32 well before x is 20.
static int mish(hone_terms *terms, int x) {
    int e = hone_term_unary(terms, HONE_TERM_EXP, hone_term_with(terms, HONE_TERM_MIN, x, 20));
    int n = hone_term_binary(terms, HONE_TERM_MUL, e, hone_term_with(terms, HONE_TERM_ADD, e, 2));
    int ratio = hone_term_binary(terms, HONE_TERM_DIV, n, hone_term_with(terms, HONE_TERM_ADD, n, 2));
    return hone_term_binary(terms, HONE_TERM_MUL, x, ratio);
}

static int gelu(hone_terms *terms, int x, bool approximate) {
    int gate;
    if (approximate) {
        // (1 + tanh(u)) / 2 is sigmoid(2 * u), which keeps its digits far below zero.
        float gain = 2 * sqrtf(2 / (float)M_PI);
        int square = hone_term_binary(terms, HONE_TERM_MUL, x, x);
        int slope = scaled_and_shifted(terms, square, gain * 0.044715F, gain);
        gate = hone_term_unary(terms, HONE_TERM_SIGMOID, hone_term_binary(terms, HONE_TERM_MUL, x, slope));
    } else {
        int erf =
            hone_term_unary(terms, HONE_TERM_ERF, hone_term_with(terms, HONE_TERM_MUL, x, (float)M_SQRT1_2));
        gate = scaled_and_shifted(terms, erf, 0.5F, 0.5F);
    }
    return hone_term_binary(terms, HONE_TERM_MUL, x, gate);
}

static int reciprocal(hone_terms *terms, int x) {
    return hone_term_binary(terms, HONE_TERM_DIV, hone_term_number(terms, hone_term_is_float(terms, x), 1),
                            x);
}

static int is_zero(hone_terms *terms, int x) {
    return hone_term_with(terms, HONE_TERM_EQUAL, x, 0);
}

// By squaring, over the low bits of an integer exponent. With a constant one only the products remain.
static int whole_power(hone_terms *terms, int base, int exponent) {
    int bits = hone_term_unary(terms, HONE_TERM_ABS, exponent);

    // Past 63 only powers of 0, 1 and -1 fit in an integer, and for those it is enough to keep the parity.
    int parity = hone_term_with(terms, HONE_TERM_REM, bits, 2);
    bits = hone_term_binary(terms, HONE_TERM_MIN, bits, hone_term_with(terms, HONE_TERM_ADD, parity, 62));
    int power = hone_term_number(terms, hone_term_is_float(terms, base), 1);
    for (int bit = 0; bit < 6; bit++) {
        int odd = hone_term_with(terms, HONE_TERM_REM, bits, 2);
        power = hone_term_select(terms, odd, hone_term_binary(terms, HONE_TERM_MUL, power, base), power);
        base = hone_term_binary(terms, HONE_TERM_MUL, base, base);
        bits = hone_term_with(terms, HONE_TERM_DIV, bits, 2);
    }
    int negative = hone_term_with(terms, HONE_TERM_LESS, exponent, 0);
    return hone_term_select(terms, negative, reciprocal(terms, power), power);
}

static int power(hone_terms *terms, int base, int exponent, hone_type type) {
    int real = hone_term_to_float(terms, exponent);
    int whole = hone_term_cast(terms, exponent, HONE_I64);
    int is_whole = hone_term_binary(terms, HONE_TERM_EQUAL, real, hone_term_to_float(terms, whole));
    int general = hone_term_binary(terms, HONE_TERM_POW, hone_term_to_float(terms, base), real);
    if (!hone_term_is_float(terms, base)) {
        int exact = whole_power(terms, base, whole);
        return hone_term_select(terms, is_whole, exact, hone_term_cast(terms, general, type));
    }
    if (!hone_term_is_constant(terms, real))
        return general;
    float number = hone_term_at(terms, real)->term.real;
    if (number == 0.5F)
        return hone_term_unary(terms, HONE_TERM_SQRT, base);
    return number == floorf(number) && fabsf(number) <= MAX_FLOAT_POWER ? whole_power(terms, base, whole)
                                                                        : general;
}

// Without `fmod` the result takes the divisor's sign.
static int modulo(hone_terms *terms, int a, int b, bool fmod) {
    int rest = hone_term_binary(terms, HONE_TERM_REM, a, b);
    if (fmod)
        return rest;
    int zero = hone_term_number(terms, hone_term_is_float(terms, a), 0);
    int positive = hone_term_binary(terms, HONE_TERM_LESS, zero, rest);
    int negative = hone_term_binary(terms, HONE_TERM_LESS, rest, zero);
    int wrong_sign =
        hone_term_select(terms, hone_term_binary(terms, HONE_TERM_LESS, b, zero), positive, negative);
    return hone_term_select(terms, wrong_sign, hone_term_binary(terms, HONE_TERM_ADD, rest, b), rest);
}

// The term that an operator is, or HONE_TERM_CONSTANT if it is several.
static hone_term_op direct_term(hone_op op) {
    static const hone_term_op direct[HONE_OP_COUNT] = {
        [HONE_OP_Abs] = HONE_TERM_ABS,     [HONE_OP_Add] = HONE_TERM_ADD,
        [HONE_OP_And] = HONE_TERM_MIN,     [HONE_OP_Ceil] = HONE_TERM_CEIL,
        [HONE_OP_Cos] = HONE_TERM_COS,     [HONE_OP_Div] = HONE_TERM_DIV,
        [HONE_OP_Equal] = HONE_TERM_EQUAL, [HONE_OP_Erf] = HONE_TERM_ERF,
        [HONE_OP_Exp] = HONE_TERM_EXP,     [HONE_OP_Floor] = HONE_TERM_FLOOR,
        [HONE_OP_Less] = HONE_TERM_LESS,   [HONE_OP_LessOrEqual] = HONE_TERM_LESS_EQUAL,
        [HONE_OP_Log] = HONE_TERM_LOG,     [HONE_OP_Max] = HONE_TERM_MAX,
        [HONE_OP_Min] = HONE_TERM_MIN,     [HONE_OP_Mul] = HONE_TERM_MUL,
        [HONE_OP_Neg] = HONE_TERM_NEG,     [HONE_OP_Or] = HONE_TERM_MAX,
        [HONE_OP_Round] = HONE_TERM_ROUND, [HONE_OP_Sigmoid] = HONE_TERM_SIGMOID,
        [HONE_OP_Silu] = HONE_TERM_SILU,   [HONE_OP_Sin] = HONE_TERM_SIN,
        [HONE_OP_Sqrt] = HONE_TERM_SQRT,   [HONE_OP_Sub] = HONE_TERM_SUB,
        [HONE_OP_Tanh] = HONE_TERM_TANH,
    };
    return direct[op];
}

static int input_term(hone_lowering *lowering, const hone_node *node, int index, const hone_place *place) {
    return hone_lower_broadcast(lowering, node->inputs[index], &node->outputs[0]->shape, place);
}

static int lower_direct(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    hone_term_op op = direct_term(node->op);
    if (node->input_count > 1 || op == HONE_TERM_MIN || op == HONE_TERM_MAX) {
        for (int i = 1; i < node->input_count; i++)
            x = hone_term_binary(terms, op, x, input_term(lowering, node, i, place));
        return x;
    }
    return hone_term_unary(terms, op, x);
}

// Adding a multiple of x and taking it away again drops the low bits, halves to even. The factor is a power
// of two, so it does not matter whether a compiler fuses the product with a sum.
static int without_low_bits(hone_terms *terms, int x, float factor) {
    int raised = hone_term_binary(terms, HONE_TERM_ADD, hone_term_with(terms, HONE_TERM_MUL, x, factor), x);
    return hone_term_binary(terms, HONE_TERM_SUB, raised, hone_term_binary(terms, HONE_TERM_SUB, raised, x));
}

// Below `normal`, a narrow float's numbers are the multiples of `step`.
static int or_subnormal(hone_terms *terms, int x, int rounded, float normal, float step) {
    int steps = hone_term_unary(terms, HONE_TERM_ROUND, hone_term_with(terms, HONE_TERM_MUL, x, 1 / step));
    int small = hone_term_with(terms, HONE_TERM_LESS, hone_term_unary(terms, HONE_TERM_ABS, x), normal);
    return hone_term_select(terms, small, hone_term_with(terms, HONE_TERM_MUL, steps, step), rounded);
}

// To the nearest f16 or bf16.
static int narrowed(hone_terms *terms, int x, hone_type type) {
    bool half = type == HONE_F16;
    int size = hone_term_unary(terms, HONE_TERM_ABS, x);
    int small = x;
    int restore = hone_term_real(terms, 1);
    if (!half) { // the multiple of a large number would overflow
        int modest = hone_term_with(terms, HONE_TERM_LESS, size, 1);
        small = hone_term_select(terms, modest, x, hone_term_with(terms, HONE_TERM_MUL, x, 0x1p-20F));
        restore = hone_term_select(terms, modest, restore, hone_term_real(terms, 0x1p20F));
    }
    int result = without_low_bits(terms, small, half ? 0x1p13F : 0x1p16F);
    result = hone_term_binary(terms, HONE_TERM_MUL, result, restore);
    if (half)
        result = or_subnormal(terms, x, result, 0x1p-14F, 0x1p-24F);
    int fits = hone_term_with(terms, HONE_TERM_LESS, size, half ? 65520 : 0x1.ffp127F);
    return hone_term_select(terms, fits, result, hone_term_with(terms, HONE_TERM_MUL, x, INFINITY));
}

static int lower_cast(hone_terms *terms, const hone_node *node, int x) {
    hone_type type = node->outputs[0]->type;
    x = hone_term_cast(terms, x, type);
    bool rounds = (type == HONE_F16 || type == HONE_BF16) && node->inputs[0]->type != type;
    return rounds ? narrowed(terms, x, type) : x;
}

static int clamped(hone_terms *terms, int x, float lowest, float highest) {
    return hone_term_with(terms, HONE_TERM_MIN, hone_term_with(terms, HONE_TERM_MAX, x, lowest), highest);
}

int hone_lower_decode(hone_lowering *lowering, const hone_node *node, int code, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    if (hone_node_input(node, 2))
        code = hone_term_binary(terms, HONE_TERM_SUB, code, input_term(lowering, node, 2, place));
    return hone_term_binary(terms, HONE_TERM_MUL, code, input_term(lowering, node, 1, place));
}

static int lower_quantize(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    hone_type type = hone_quantize_type(node);
    int scale = input_term(lowering, node, 1, place);
    // An epilogue multiplies, as a store does: a division would take longer than the rest of it.
    int code = lowering->sources ? hone_term_binary(terms, HONE_TERM_DIV, x, scale)
                                 : hone_term_binary(terms, HONE_TERM_MUL, x, reciprocal(terms, scale));
    if (type == HONE_E4M3) {
        code = clamped(terms, code, -448, 448);
        code = or_subnormal(terms, code, without_low_bits(terms, code, 0x1p20F), 0x1p-6F, 0x1p-9F);
    } else {
        float lowest = type == HONE_U8 ? 0 : INT8_MIN;
        code = hone_term_unary(terms, HONE_TERM_ROUND, code);
        if (hone_node_input(node, 2))
            code = hone_term_binary(terms, HONE_TERM_ADD, code, input_term(lowering, node, 2, place));
        code = clamped(terms, code, lowest, lowest + UINT8_MAX);
    }
    return hone_lower_decode(lowering, node, code, place);
}

static int lower_dequantize(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    int scale = input_term(lowering, node, 1, place);
    x = hone_term_binary(terms, HONE_TERM_MUL, hone_term_to_float(terms, x), scale);
    if (hone_node_input(node, 2))
        x = hone_term_binary(terms, HONE_TERM_DIV, x, input_term(lowering, node, 2, place));
    return x;
}

static int lower_clip(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    if (hone_node_input(node, 1))
        x = hone_term_binary(&lowering->terms, HONE_TERM_MAX, x, input_term(lowering, node, 1, place));
    if (hone_node_input(node, 2))
        x = hone_term_binary(&lowering->terms, HONE_TERM_MIN, x, input_term(lowering, node, 2, place));
    return x;
}

static int lower_batch_norm(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    const hone_expr *channel =
        node->inputs[0]->shape.rank > 1 ? place->at[1] : hone_expr_constant(lowering->exprs, 0);
    int scale = hone_lower_element(lowering, node->inputs[1], channel);
    int bias = hone_lower_element(lowering, node->inputs[2], channel);
    int mean = hone_lower_element(lowering, node->inputs[3], channel);
    int variance = hone_lower_element(lowering, node->inputs[4], channel);
    variance = hone_term_with(terms, HONE_TERM_ADD, variance, hone_node_float(node, "epsilon", 1e-5F));
    scale = hone_term_binary(terms, HONE_TERM_DIV, scale, hone_term_unary(terms, HONE_TERM_SQRT, variance));
    x = hone_term_binary(terms, HONE_TERM_MUL, hone_term_binary(terms, HONE_TERM_SUB, x, mean), scale);
    return hone_term_binary(terms, HONE_TERM_ADD, x, bias);
}

static int lower_with_operands(hone_lowering *lowering, const hone_node *node, int x,
                               const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    int y = input_term(lowering, node, 1, place);
    switch (node->op) {
    case HONE_OP_Greater:
        return hone_term_binary(terms, HONE_TERM_LESS, y, x);
    case HONE_OP_GreaterOrEqual:
        return hone_term_binary(terms, HONE_TERM_LESS_EQUAL, y, x);
    case HONE_OP_Mod:
        return modulo(terms, x, y, hone_node_int(node, "fmod", 0) != 0);
    case HONE_OP_Pow:
        return power(terms, x, y, node->outputs[0]->type);
    case HONE_OP_PRelu:
        return leaky_relu(terms, x, y);
    case HONE_OP_Where:
        return hone_term_select(terms, x, y, input_term(lowering, node, 2, place));
    default:
        return hone_lower_refuse(lowering, node);
    }
}

static int lower_compound(hone_lowering *lowering, const hone_node *node, int x, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    switch (node->op) {
    case HONE_OP_BatchNormalization:
        return lower_batch_norm(lowering, node, x, place);
    case HONE_OP_Cast:
        return lower_cast(terms, node, x);
    case HONE_OP_Clip:
        return lower_clip(lowering, node, x, place);
    case HONE_OP_Dequantize:
        return lower_dequantize(lowering, node, x, place);
    case HONE_OP_Elu: {
        int curve = hone_term_with(terms, HONE_TERM_SUB, hone_term_unary(terms, HONE_TERM_EXP, x), 1);
        return below_zero(terms, x,
                          hone_term_with(terms, HONE_TERM_MUL, curve, hone_node_float(node, "alpha", 1)));
    }
    case HONE_OP_Gelu:
        return gelu(terms, x, strcmp(hone_node_string(node, "approximate", "none"), "tanh") == 0);
    case HONE_OP_HardSigmoid:
        return hard_sigmoid(terms, x, hone_node_float(node, "alpha", 0.2F),
                            hone_node_float(node, "beta", 0.5F));
    case HONE_OP_HardSwish:
        return hone_term_binary(terms, HONE_TERM_MUL, x, hard_sigmoid(terms, x, 1.0F / 6, 0.5F));
    case HONE_OP_Identity:
        return x;
    case HONE_OP_LeakyRelu:
        return leaky_relu(terms, x, hone_term_real(terms, hone_node_float(node, "alpha", 0.01F)));
    case HONE_OP_Mish:
        return mish(terms, x);
    case HONE_OP_Not:
        return is_zero(terms, x);
    case HONE_OP_Quantize:
        return lower_quantize(lowering, node, x, place);
    case HONE_OP_Reciprocal:
        return reciprocal(terms, x);
    case HONE_OP_Relu:
        return hone_term_with(terms, HONE_TERM_MAX, x, 0);
    case HONE_OP_Softplus:
        return softplus(terms, x);
    default:
        return node->input_count > 1 ? lower_with_operands(lowering, node, x, place)
                                     : hone_lower_refuse(lowering, node);
    }
}

int hone_lower_elementwise(hone_lowering *lowering, const hone_node *node, const hone_place *place) {
    int x = input_term(lowering, node, 0, place);
    int result = direct_term(node->op) == HONE_TERM_CONSTANT ? lower_compound(lowering, node, x, place)
                                                             : lower_direct(lowering, node, x, place);
    return hone_term_wrap(&lowering->terms, result, node->outputs[0]->type);
}
