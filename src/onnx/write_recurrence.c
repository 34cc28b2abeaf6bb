// A Recurrence as ONNX's LSTM, GRU or RNN. The product with the inputs has become a layer of its own, which
// may be 8-bit, so the node's input weights only pick each direction's part of that layer's result.
#include "graph/ordering.h"
#include "onnx/write_parts.h"

enum {
    MOST_FUNCTIONS = 6
};

static const char *add_picking_weights(hone_onnx_writer *writer, const hone_node *node) {
    const hone_expr *const *dims = node->inputs[HONE_RECURRENCE_BIAS]->shape.dims;
    const int64_t size = dims[0]->value * dims[1]->value;
    float *numbers = HONE_NEW_ARRAY(writer->arena, float, (size_t)(size * size));
    writer->failed |= !numbers;
    for (int64_t i = 0; numbers && i < size; i++)
        numbers[i * size + i] = 1;
    const char *name = hone_encode_name(writer, node->outputs[0]->name, "pick");
    const hone_bytes bytes = {(const void *)numbers, (size_t)(size * size) * sizeof *numbers};
    hone_encode_initializer(
        writer, (hone_initializer){name, HONE_F32, 3, {dims[0]->value, dims[1]->value, size}, bytes});
    return name;
}

// A Reshape or a Pad, whose second operand is the list.
static const char *add_listed(hone_onnx_writer *writer, const char *op, const hone_value *x,
                              const int64_t *list, int count) {
    hone_text message = {0};
    hone_encode_input(&message, x->name);
    hone_encode_input(&message, hone_encode_list(writer, x->name, list, count));
    return hone_encode_part(writer, &message, op, x->name);
}

static const char *add_transposed(hone_onnx_writer *writer, const hone_value *weights) {
    const hone_attribute order = {
        .name = "perm", .kind = HONE_ATTRIBUTE_INTS, .count = 3, .ints = (int64_t[]){0, 2, 1}};
    hone_text message = {0};
    hone_encode_input(&message, weights->name);
    hone_encode_attribute(&message, &order, true);
    return hone_encode_part(writer, &message, "Transpose", weights->name);
}

static void encode_floats(hone_text *message, const char *name, const float *numbers, int count) {
    const hone_attribute list = {
        .name = name, .kind = HONE_ATTRIBUTE_FLOATS, .count = count, .floats = numbers};
    if (count > 0)
        hone_encode_attribute(message, &list, true);
}

// Only the functions that have parameters get a place in those lists.
static void encode_functions(hone_text *message, const hone_recurrence *cell, int count) {
    static const char *const names[HONE_GATE_FUNCTIONS] = {"Sigmoid", "Tanh", "Relu", "HardSigmoid"};
    const char *functions[MOST_FUNCTIONS] = {0};
    float alphas[MOST_FUNCTIONS] = {0};
    float betas[MOST_FUNCTIONS] = {0};
    int used = 0;
    for (int i = 0; i < count; i++) {
        functions[i] = names[cell->activations[i]];
        if (cell->activations[i] != HONE_GATE_HARD_SIGMOID)
            continue;
        alphas[used] = cell->alphas[i];
        betas[used] = cell->betas[i];
        used++;
    }
    hone_encode_strings(message, "activations", functions, count);
    encode_floats(message, "activation_alpha", alphas, used);
    encode_floats(message, "activation_beta", betas, used);
}

static void encode_attributes(hone_text *message, const hone_node *node, const hone_recurrence *cell) {
    const hone_expr *const *dims = node->inputs[HONE_RECURRENCE_WEIGHTS]->shape.dims;
    const int directions = (int)dims[0]->value;
    hone_attribute direction = {
        .name = "direction", .kind = HONE_ATTRIBUTE_STRING, .string = "bidirectional"};
    if (directions == 1)
        direction.string = cell->reverse ? "reverse" : "forward";
    hone_encode_attribute(message, &direction, false);
    hone_encode_int(message, "hidden_size", dims[1]->value);
    encode_functions(message, cell, directions * cell->functions);
    const hone_attribute *clip = hone_node_attribute(node, "clip");
    if (clip)
        hone_encode_attribute(message, clip, false);
    if (cell->cell == HONE_CELL_LSTM)
        hone_encode_int(message, "input_forget", cell->input_forget);
    if (cell->cell == HONE_CELL_GRU)
        hone_encode_int(message, "linear_before_reset", cell->linear_before_reset);
}

hone_status *hone_encode_recurrence(hone_onnx_writer *writer, const hone_node *node) {
    static const char *const ops[] = {
        [HONE_CELL_RNN] = "RNN", [HONE_CELL_GRU] = "GRU", [HONE_CELL_LSTM] = "LSTM"};
    const hone_recurrence cell = hone_recurrence_of(node);
    const bool has_memory = cell.cell == HONE_CELL_LSTM;
    const int input_count = has_memory ? HONE_RECURRENCE_INPUTS : HONE_RECURRENCE_MEMORY;
    for (int i = 0; i < input_count; i++)
        HONE_CHECK(hone_encode_value(writer, node->inputs[i]));

    const hone_value *bias = node->inputs[HONE_RECURRENCE_BIAS];
    const int64_t width = bias->shape.dims[1]->value;
    const int64_t rows[] = {0, 0, bias->shape.dims[0]->value * width};
    const int64_t no_input_bias[] = {0, width, 0, 0};
    hone_text message = {0};
    hone_encode_input(&message, add_listed(writer, "Reshape", node->inputs[HONE_RECURRENCE_PROJECTED], rows,
                                           HONE_COUNT(rows)));
    hone_encode_input(&message, add_picking_weights(writer, node));
    hone_encode_input(&message, add_transposed(writer, node->inputs[HONE_RECURRENCE_WEIGHTS]));
    hone_encode_input(&message, add_listed(writer, "Pad", bias, no_input_bias, HONE_COUNT(no_input_bias)));
    for (int i = HONE_RECURRENCE_LENGTHS; i < input_count; i++)
        hone_encode_input(&message, node->inputs[i]->name);
    for (int i = 0; i < (has_memory ? 3 : 2); i++)
        hone_encode_output(&message, node->outputs[i]->name);
    encode_attributes(&message, node, &cell);
    hone_encode_node(writer, &message, ops[cell.cell], node->name);
    return NULL;
}
