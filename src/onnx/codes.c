// Encoding and decoding. Each is plain arithmetic, which is right for any model. But where 8-bit codes are
// made only to be decoded again, the pair is one Quantize, which the planner turns into 8-bit images.
#include "onnx/codes.h"

#include <math.h>
#include <string.h>

#include "graph/element.h"
#include "graph/quantize.h"

enum {
    MOST_TRACED = 64, // nodes between an encoding and its decoding
    HALF_RANGE = 128
};

// What hone_build_encode remembers of the codes that it made.
typedef struct encoding {
    int id; // of the codes
    hone_coding coding;
    hone_value *rounded;
} encoding;

static bool is_single(const hone_value *value) {
    return !value || hone_value_elements(value) == 1;
}

// Arithmetic takes no e4m3, so such a constant becomes one of f32.
static hone_value *as_floats(hone_builder *b, hone_value *x) {
    if (x->type != HONE_E4M3)
        return hone_build_cast(b, x, HONE_F32);
    int64_t dims[HONE_MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++)
        dims[axis] = x->shape.dims[axis]->value;
    float *numbers = HONE_NEW_ARRAY(&b->graph->arena, float, hone_value_elements(x));
    const char *name = hone_derived_name(b->graph, x->name, "f32");
    if (!hone_build_check(b, numbers && name ? NULL : hone_out_of_memory()))
        return x;
    hone_elements_to_floats(numbers, x->data, x->type, 0, hone_value_elements(x));
    hone_build_check(b, hone_graph_add_constant(b->graph, name, HONE_F32, x->shape.rank, dims, numbers, &x));
    return x;
}

// A scale or a zero point in f32, ready to broadcast against `x`.
static hone_value *spread(hone_builder *b, const hone_value *x, hone_coding coding, hone_value *operand) {
    operand = as_floats(b, operand);
    if (is_single(operand))
        return hone_build_reshape(b, operand, &(hone_shape){0});
    int axis = 0;
    int rank = coding.block > 0 ? x->shape.rank : 1;
    if (!hone_build_check(b, hone_resolve_axis(coding.axis, x->shape.rank, &axis)) ||
        !hone_build_check(b, hone_expect_rank(operand, rank, rank)))
        return operand;
    if (coding.block <= 0)
        return hone_build_trail(b, operand, x->shape.rank - 1 - axis);
    hone_value *blocks =
        hone_build_with(b, HONE_OP_Div, hone_build_count(b, x->shape.dims[axis]), (double)coding.block);
    return hone_build_gather(b, operand, blocks, axis);
}

static bool is_all(const hone_value *list, double number) {
    for (int64_t i = 0; list && i < hone_value_elements(list); i++)
        if (hone_element_float(list->data, list->type, i) != number)
            return false;
    return list || number == 0;
}

// Whether a Quantize can stand for the coding.
static bool is_grid(hone_coding coding, hone_type type) {
    const hone_value *scale = coding.scale;
    if (!hone_type_is_code(type) || coding.block > 0 || !scale->data ||
        (coding.zero && (!coding.zero->data || coding.zero->type != type)))
        return false;
    for (int64_t i = 0; i < hone_value_elements(scale); i++) {
        float number = (float)hone_element_float(scale->data, scale->type, i);
        if (!isnormal(number) || number < 0)
            return false;
    }
    return type != HONE_E4M3 || is_all(coding.zero, 0);
}

// u8 about 128 is i8 about 0, and i8 about -128 is u8 about 0. Kernels are faster with no zero point.
static hone_value *round_to(hone_builder *b, hone_value *x, hone_coding coding, hone_type type) {
    bool flips = type != HONE_E4M3 && is_all(coding.zero, type == HONE_U8 ? HALF_RANGE : -HALF_RANGE);
    if (flips)
        type = type == HONE_U8 ? HONE_I8 : HONE_U8;
    hone_value *inputs[3] = {x, spread(b, x, coding, coding.scale)};
    if (!flips && !is_all(coding.zero, 0))
        inputs[2] = spread(b, x, coding, coding.zero);
    return hone_build(b, HONE_OP_Quantize, inputs, 3,
                      (hone_setting[]){{"grid", NULL, 0, hone_type_name(type)}, {0}});
}

static void remember(hone_builder *b, const hone_value *codes, hone_coding coding, hone_value *rounded) {
    hone_onnx_import *import = b->draft->import;
    encoding *made = HONE_NEW(&import->arena, encoding);
    if (!hone_build_check(b, made ? NULL : hone_out_of_memory()))
        return;
    *made = (encoding){codes->id, coding, rounded};
    hone_build_check(b, hone_table_put(&import->encodings, &import->arena, &made->id, sizeof made->id, made));
}

// The graph's Cast saturates. No computed tensor is e4m3, so those codes stay f32.
hone_value *hone_build_encode(hone_builder *b, hone_value *x, hone_coding coding, hone_type type,
                              hone_type precision) {
    bool gridded = is_grid(coding, type) && hone_type_is_float(x->type) && precision == HONE_F32;
    if (!gridded && !hone_type_is_integer(type))
        return hone_build_refuse(
            b, HONE_UNSUPPORTED,
            "it must quantise to an integer type, or to float8e4m3fn with constant scales");
    hone_value *rounded = gridded ? round_to(b, x, coding, type) : NULL;
    hone_value *codes = hone_build_cast(b, type == HONE_E4M3 && rounded ? rounded : x, HONE_F32);
    codes = hone_build_binary(b, HONE_OP_Div, codes, spread(b, x, coding, coding.scale));
    if (type != HONE_E4M3) {
        codes = hone_build_unary(b, HONE_OP_Round, hone_build_cast(b, codes, precision));
        codes = hone_build_cast(b, codes, HONE_F32);
        if (coding.zero)
            codes = hone_build_binary(b, HONE_OP_Add, codes, spread(b, x, coding, coding.zero));
        codes = hone_build_cast(b, codes, type);
    }
    if (rounded)
        remember(b, codes, coding, rounded);
    return codes;
}

static bool same_numbers(const hone_value *a, const hone_value *b) {
    if (!a || !b)
        return is_all(a ? a : b, 0);
    if (hone_value_elements(a) != hone_value_elements(b))
        return false;
    for (int64_t i = 0; i < hone_value_elements(a); i++)
        if (hone_element_float(a->data, a->type, i) != hone_element_float(b->data, b->type, i))
            return false;
    return true;
}

static const encoding *find_encoding(const hone_builder *b, const hone_value *codes, hone_coding coding) {
    const encoding *found = hone_table_find(&b->draft->import->encodings, &codes->id, sizeof codes->id);
    if (!found || !same_numbers(found->coding.scale, coding.scale) ||
        !same_numbers(found->coding.zero, coding.zero))
        return NULL;
    int64_t distance = found->coding.axis - coding.axis;
    bool same_axis = distance == 0 || distance == codes->shape.rank || distance == -codes->shape.rank;
    return same_axis || (is_single(coding.scale) && is_single(coding.zero)) ? found : NULL;
}

typedef struct tracer {
    hone_builder *b;
    hone_coding coding;
    hone_type type;
    int budget;
} tracer;

// Whether the node is the Round that makes codes again of interpolated ones.
static bool rounds_resize(const hone_node *node) {
    const hone_node *resize = node->op == HONE_OP_Round ? node->inputs[0]->producer : NULL;
    return resize && resize->op == HONE_OP_Resize && resize->inputs[0]->type == HONE_F32;
}

// The node that moves the codes: their producer, or the Resize before it. NULL if there is none.
static const hone_node *mover_of(const hone_value *codes) {
    const hone_node *node = codes->producer;
    return node && rounds_resize(node) ? node->inputs[0]->producer : node;
}

// How many of the node's inputs are codes that it passes on, such that decoding them first changes nothing.
static int passed_inputs(const tracer *trace, const hone_node *node) {
    if (node->op == HONE_OP_Identity)
        return 1;
    if (node->output_count > 1 || !is_single(trace->coding.scale) || !is_single(trace->coding.zero))
        return 0;
    switch (node->op) {
    case HONE_OP_Round:
        return trace->type != HONE_F32 && rounds_resize(node);
    case HONE_OP_Cast:
        return node->outputs[0]->type == HONE_F32 || node->outputs[0]->type == trace->type;
    case HONE_OP_Concat:
        return node->input_count;
    case HONE_OP_MaxPool:
        return 1;
    case HONE_OP_Resize:
        return strcmp(hone_node_string(node, "mode", "nearest"), "nearest") == 0 &&
               strcmp(hone_node_string(node, "coordinate_transformation_mode", ""), "tf_crop_and_resize") !=
                   0;
    default:
        return node->op != HONE_OP_Pad && hone_op_has(node->op, HONE_MOVEMENT);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): the budget bounds it
static bool can_trace(tracer *trace, const hone_value *codes) {
    if (find_encoding(trace->b, codes, trace->coding))
        return true;
    int count = codes->producer && trace->budget-- > 0 ? passed_inputs(trace, codes->producer) : 0;
    for (int i = 0; i < count; i++)
        if (!can_trace(trace, mover_of(codes)->inputs[i]))
            return false;
    return count > 0;
}

// Repeats the nodes that moved the codes, on the numbers that those stand for.
// NOLINTNEXTLINE(misc-no-recursion): can_trace has bounded it
static hone_value *retrace(const tracer *trace, const hone_value *codes) {
    hone_builder *b = trace->b;
    const encoding *found = find_encoding(b, codes, trace->coding);
    if (found)
        return found->rounded;
    const hone_node *node = mover_of(codes);
    if (node->op == HONE_OP_Identity || node->op == HONE_OP_Cast)
        return retrace(trace, node->inputs[0]);
    hone_value **inputs = HONE_NEW_ARRAY(&b->draft->import->arena, hone_value *, node->input_count);
    if (!inputs || b->failure)
        return hone_build_check(b, hone_out_of_memory()) ? NULL : b->inputs[0];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] =
            i < passed_inputs(trace, codes->producer) ? retrace(trace, node->inputs[i]) : node->inputs[i];
    const char *name = hone_derived_name(b->graph, codes->name, "decoded");
    hone_node *twin = NULL;
    if (!hone_build_check(
            b, hone_insert_node(&b->draft->site, node->op, inputs, node->input_count, name, &twin)))
        return b->inputs[0];
    twin->attributes = node->attributes;
    if (!hone_build_check(b, hone_node_infer(b->graph, twin)))
        return b->inputs[0];
    return node == codes->producer ? twin->outputs[0]
                                   : round_to(b, twin->outputs[0], trace->coding, trace->type);
}

hone_value *hone_build_decode(hone_builder *b, hone_value *codes, hone_coding coding) {
    bool fp8 = codes->type == HONE_F32; // see hone_build_encode
    hone_type type = fp8 ? HONE_E4M3 : codes->type;
    bool gridded = !b->failure && !codes->data && is_grid(coding, type);
    tracer trace = {b, coding, codes->type, MOST_TRACED};
    if (gridded && can_trace(&trace, codes))
        return retrace(&trace, codes);
    hone_value *x = as_floats(b, codes);
    if (coding.zero && !(coding.zero->data && is_all(coding.zero, 0)))
        x = hone_build_binary(b, HONE_OP_Sub, x, spread(b, codes, coding, coding.zero));
    x = hone_build_binary(b, HONE_OP_Mul, x, spread(b, codes, coding, coding.scale));
    // This rounds nothing, but says that a convolution may read codes.
    return gridded && !fp8 ? round_to(b, x, coding, type) : x;
}
