// The graph's nodes as ONNX nodes. Any operator is written from its row of the operator table; only those
// whose form in the graph is not ONNX's have a function here.
#include <string.h>

#include "base/number.h"
#include "graph/element.h"
#include "graph/op_table.h"
#include "graph/quantize.h"
#include "onnx/write_parts.h"

// The original's opset covers what it held itself. These are the forms that the reader and the passes can
// make from an older model, and that came after opset 18.
static const struct {
    const char *op;
    int opset;
} later_forms[] = {
    {"AffineGrid", 20},       {"Gelu", 20}, {"GridSample", 20}, {"GroupNormalization", 21},
    {"RMSNormalization", 23},
};

static hone_initializer as_initializer(const hone_value *value) {
    size_t size = (size_t)hone_value_elements(value) * hone_type_size(value->type);
    hone_initializer tensor = {value->name, value->type, value->shape.rank, {0}, {value->data, size}};
    for (int axis = 0; axis < value->shape.rank; axis++)
        tensor.dims[axis] = value->shape.dims[axis]->value;
    return tensor;
}

hone_status *hone_encode_value(hone_onnx_writer *writer, const hone_value *value) {
    if (!value || value->producer || value->is_input || writer->defined[value->id])
        return NULL;
    writer->defined[value->id] = true;
    if (!value->data)
        return hone_encode_sizes(writer, value);
    hone_encode_initializer(writer, as_initializer(value));
    return NULL;
}

static hone_status *define_inputs(hone_onnx_writer *writer, const hone_node *node, int count) {
    for (int i = 0; i < count; i++)
        HONE_CHECK(hone_encode_value(writer, node->inputs[i]));
    return NULL;
}

static hone_status *finish(hone_onnx_writer *writer, hone_text *message, const char *op,
                           const hone_node *node) {
    for (int i = 0; i < node->output_count; i++)
        hone_encode_output(message, node->outputs[i]->name);
    hone_encode_node(writer, message, op, node->name);
    return NULL;
}

static bool is_all_ones(const hone_attribute *attribute) {
    for (int i = 0; i < attribute->count; i++) {
        if (attribute->ints[i] != 1)
            return false;
    }
    return true;
}

static hone_status *write_plain(hone_onnx_writer *writer, const hone_node *node) {
    const char *op = hone_op_name(node->op);
    if (hone_op_has(node->op, HONE_OWN))
        return hone_error(HONE_UNSUPPORTED, "it has no form in standard ONNX");
    for (int i = 0; i < HONE_COUNT(later_forms); i++) {
        if (strcmp(later_forms[i].op, op) == 0)
            writer->opset = hone_max(writer->opset, later_forms[i].opset);
    }
    HONE_CHECK(define_inputs(writer, node, node->input_count));
    hone_text message = {0};
    for (int i = 0; i < node->input_count; i++)
        hone_encode_input(&message, node->inputs[i] ? node->inputs[i]->name : "");
    for (const hone_attribute *attribute = node->attributes; attribute; attribute = attribute->next) {
        // AveragePool has dilations only from opset 19, so they are written only where they matter.
        if (node->op == HONE_OP_AveragePool && strcmp(attribute->name, "dilations") == 0) {
            if (is_all_ones(attribute))
                continue;
            writer->opset = hone_max(writer->opset, 19);
        }
        char kind = hone_op_attribute_kind(node->op, attribute->name);
        hone_encode_attribute(&message, attribute, kind == 'I' || kind == 'F');
    }
    return finish(writer, &message, op, node);
}

static hone_status *write_silu(hone_onnx_writer *writer, const hone_node *node) {
    HONE_CHECK(define_inputs(writer, node, 1));
    hone_text sigmoid = {0};
    hone_encode_input(&sigmoid, node->inputs[0]->name);
    hone_text product = {0};
    hone_encode_input(&product, node->inputs[0]->name);
    hone_encode_input(&product, hone_encode_part(writer, &sigmoid, "Sigmoid", node->outputs[0]->name));
    return finish(writer, &product, "Mul", node);
}

// The graph has the value as a second input, and ONNX as an attribute.
static hone_status *write_fill(hone_onnx_writer *writer, const hone_node *node) {
    const hone_value *fill = hone_node_input(node, 1);
    if (fill && !fill->data)
        return hone_error(HONE_UNSUPPORTED, "its value is not a constant");
    HONE_CHECK(define_inputs(writer, node, 1));
    hone_text message = {0};
    hone_encode_input(&message, node->inputs[0]->name);
    if (fill) {
        hone_initializer tensor = {"value", fill->type, 1, {1}, {fill->data, hone_type_size(fill->type)}};
        hone_encode_tensor(&message, "value", &tensor);
    }
    return finish(writer, &message, "ConstantOfShape", node);
}

// Says an open shape with constants if that can be done: 0 copies the input's size, and one -1 takes the
// rest.
static bool spell_shape(const hone_shape *from, const hone_shape *to, int64_t *numbers) {
    int open_count = 0;
    bool may_be_empty = false;
    for (int axis = 0; axis < to->rank; axis++) {
        const hone_expr *size = to->dims[axis];
        if (hone_expr_is_constant(size) && size->value > 0)
            numbers[axis] = size->value;
        else
            numbers[axis] = axis < from->rank && size == from->dims[axis] ? 0 : -1;
        open_count += numbers[axis] == -1;
        may_be_empty |= numbers[axis] == 0 && size->lower <= 0;
    }
    return open_count == 0 || (open_count == 1 && !may_be_empty);
}

static hone_status *write_reshape(hone_onnx_writer *writer, const hone_node *node) {
    const hone_value *output = node->outputs[0];
    int64_t numbers[HONE_MAX_RANK] = {0};
    if (node->inputs[1]->data || node->inputs[1]->producer ||
        !spell_shape(&node->inputs[0]->shape, &output->shape, numbers))
        return write_plain(writer, node);
    HONE_CHECK(define_inputs(writer, node, 1));
    hone_text message = {0};
    hone_encode_input(&message, node->inputs[0]->name);
    hone_encode_input(&message, hone_encode_list(writer, output->name, numbers, output->shape.rank));
    return finish(writer, &message, "Reshape", node);
}

static const char *add_number(hone_onnx_writer *writer, const hone_value *like, double number) {
    size_t size = hone_type_size(like->type);
    void *data = hone_arena_allocate(writer->arena, 1, size);
    writer->failed |= !data;
    if (data)
        hone_element_set_float(data, like->type, 0, number);
    const char *name = hone_encode_name(writer, like->name, "bound");
    hone_encode_initializer(writer, (hone_initializer){name, like->type, 0, {0}, {data, size}});
    return name;
}

// The graph's Cast saturates, and the reader's spelling of QuantizeLinear counts on that. In ONNX a float out
// of range gives anything, so it is clipped first, for the narrow integers whose bounds the float holds.
static hone_status *write_cast(hone_onnx_writer *writer, const hone_node *node) {
    const hone_value *input = node->inputs[0];
    hone_type to = node->outputs[0]->type;
    bool narrow = hone_type_size(to) <= 2 && hone_type_size(to) < hone_type_size(input->type);
    bool clipped = input->producer && input->producer->op == HONE_OP_Clip;
    if (!hone_type_is_float(input->type) || !hone_type_is_integer(to) || !narrow || clipped)
        return write_plain(writer, node);
    HONE_CHECK(define_inputs(writer, node, 1));
    int values = 1 << (8 * hone_type_size(to));
    int lowest = hone_type_holds(to, -1, -1) ? -values / 2 : 0;
    hone_text clip = {0};
    hone_encode_input(&clip, input->name);
    hone_encode_input(&clip, add_number(writer, input, lowest));
    hone_encode_input(&clip, add_number(writer, input, lowest + values - 1));
    hone_text cast = {0};
    hone_encode_input(&cast, hone_encode_part(writer, &clip, "Clip", input->name));
    hone_encode_int(&cast, "to", to);
    return finish(writer, &cast, "Cast", node);
}

// ONNX's ArgMax gives only i64.
static hone_status *write_arg_max(hone_onnx_writer *writer, const hone_node *node) {
    if (!hone_node_int(node, "narrow", 0))
        return write_plain(writer, node);
    HONE_CHECK(define_inputs(writer, node, 1));
    hone_text wide = {0};
    hone_encode_input(&wide, node->inputs[0]->name);
    for (const hone_attribute *attribute = node->attributes; attribute; attribute = attribute->next) {
        if (strcmp(attribute->name, "narrow") != 0)
            hone_encode_attribute(&wide, attribute, false);
    }
    hone_text cast = {0};
    hone_encode_input(&cast, hone_encode_part(writer, &wide, "ArgMax", node->outputs[0]->name));
    hone_encode_int(&cast, "to", node->outputs[0]->type);
    return finish(writer, &cast, "Cast", node);
}

// Before a QuantizeLinear to float8, ONNX Runtime's optimiser deletes a Relu and fails on a Clip. It leaves
// Max and Min alone, and the pass `activations` puts them together again.
static hone_status *write_clamp(hone_onnx_writer *writer, const hone_node *node) {
    const hone_value *low = hone_node_input(node, 1);
    const hone_value *high = hone_node_input(node, 2);
    bool has_low = low || node->op == HONE_OP_Relu;
    if (!(has_low || high) || !hone_is_bound_for_fp8(node->outputs[0]))
        return write_plain(writer, node);
    HONE_CHECK(define_inputs(writer, node, node->input_count));
    const char *name = node->inputs[0]->name;
    hone_text message = {0};
    if (has_low) {
        hone_encode_input(&message, name);
        hone_encode_input(&message, low ? low->name : add_number(writer, node->inputs[0], 0));
        if (!high)
            return finish(writer, &message, "Max", node);
        name = hone_encode_part(writer, &message, "Max", name);
    }
    message = (hone_text){0};
    hone_encode_input(&message, name);
    hone_encode_input(&message, high->name);
    return finish(writer, &message, "Min", node);
}

static bool has_string(const hone_node *node, const char *name, const char *fallback, const char *string) {
    return strcmp(hone_node_string(node, name, fallback), string) == 0;
}

// Opset 13 dropped tf_half_pixel_for_nn. It is half_pixel plus a half, so rounding it down, as TensorFlow's
// models do, is rounding half_pixel to the nearest.
static hone_status *write_resize(hone_onnx_writer *writer, const hone_node *node) {
    static const char coordinates[] = "coordinate_transformation_mode";
    if (!has_string(node, coordinates, "", "tf_half_pixel_for_nn") ||
        !has_string(node, "mode", "nearest", "nearest") || !has_string(node, "nearest_mode", "", "floor"))
        return write_plain(writer, node);
    hone_node respelled = *node;
    for (hone_attribute **link = &respelled.attributes; *link; link = &(*link)->next) {
        hone_attribute *copy = HONE_NEW(writer->arena, hone_attribute);
        if (!copy)
            return hone_out_of_memory();
        *copy = **link;
        if (strcmp(copy->name, coordinates) == 0)
            copy->string = "half_pixel";
        if (strcmp(copy->name, "nearest_mode") == 0)
            copy->string = "round_prefer_ceil";
        *link = copy;
    }
    return write_plain(writer, &respelled);
}

// Its first operand holds its attributes, already encoded.
static hone_status *write_kept(hone_onnx_writer *writer, const hone_node *node) {
    hone_text message = {0};
    for (int i = 1; i < node->input_count; i++)
        HONE_CHECK(hone_encode_value(writer, node->inputs[i]));
    for (int i = 1; i < node->input_count; i++)
        hone_encode_input(&message, node->inputs[i] ? node->inputs[i]->name : "");
    hone_text_append(&message, node->inputs[0]->data, (size_t)hone_value_elements(node->inputs[0]));
    hone_encode_domain(writer, &message, hone_node_string(node, "domain", ""));
    return finish(writer, &message, hone_node_string(node, "op", ""), node);
}

hone_status *hone_encode_graph_node(hone_onnx_writer *writer, const hone_node *node) {
    switch (node->op) {
    case HONE_OP_ArgMax:
        return write_arg_max(writer, node);
    case HONE_OP_Cast:
        return write_cast(writer, node);
    case HONE_OP_Clip:
    case HONE_OP_Relu:
        return write_clamp(writer, node);
    case HONE_OP_ConstantOfShape:
        return write_fill(writer, node);
    case HONE_OP_Kept:
        return write_kept(writer, node);
    case HONE_OP_Dequantize:
        return hone_encode_dequantize(writer, node);
    case HONE_OP_Quantize:
        return hone_encode_quantize(writer, node);
    case HONE_OP_Recurrence:
        return writer->spells_recurrences ? hone_encode_recurrence(writer, node) : write_plain(writer, node);
    case HONE_OP_Reshape:
        return write_reshape(writer, node);
    case HONE_OP_Resize:
        return write_resize(writer, node);
    case HONE_OP_Silu:
        return write_silu(writer, node);
    default:
        return write_plain(writer, node);
    }
}
