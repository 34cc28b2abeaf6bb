// Writes choices of grids and codes into a graph, as Quantize and Dequantize nodes.
#include "graph/quantize.h"

#include <string.h>

#include "graph/element.h"
#include "graph/insert.h"

enum {
    WEIGHT_RANK = 4
};

static hone_status *add_copy(hone_graph *graph, const char *name, hone_type type, int rank,
                             const int64_t *dims, const void *data, hone_value **out) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= (size_t)dims[axis];
    void *copy = hone_arena_allocate(&graph->arena, count, hone_type_size(type));
    if (!copy || !name)
        return hone_out_of_memory();
    memcpy(copy, data, count * hone_type_size(type));
    return hone_graph_add_constant(graph, name, type, rank, dims, copy, out);
}

static bool all_are(const float *numbers, int count, float wanted) {
    for (int i = 0; i < count; i++)
        if (numbers[i] != wanted)
            return false;
    return true;
}

// A constant that broadcasts along the channels of `value`; a scalar if the numbers are all the same.
static hone_status *add_list(hone_graph *graph, const hone_value *value, const char *role,
                             const float *numbers, int count, hone_value **out) {
    int64_t dims[HONE_MAX_RANK] = {count, 1, 1, 1, 1, 1, 1, 1};
    int rank = all_are(numbers, count, numbers[0]) ? 0 : value->shape.rank - 1;
    return add_copy(graph, hone_derived_name(graph, value->name, role), HONE_F32, rank, dims, numbers, out);
}

static bool is_per_channel(const hone_value *list, const hone_value *value) {
    int axis = list->shape.rank - value->shape.rank + 1;
    return axis >= 0 && axis < list->shape.rank && list->shape.dims[axis] == value->shape.dims[1] &&
           list->shape.dims[axis]->value == hone_value_elements(list);
}

bool hone_quantize_is_by_channel(const hone_node *node) {
    for (int i = 1; i < node->input_count; i++) {
        const hone_value *list = node->inputs[i];
        if (list &&
            (!list->data || (hone_value_elements(list) != 1 && !is_per_channel(list, node->inputs[0]))))
            return false;
    }
    return true;
}

static float channel_of(const hone_value *list, int channel) {
    return list ? (float)hone_element_float(list->data, HONE_F32, hone_value_elements(list) > 1 ? channel : 0)
                : 0;
}

float hone_quantize_scale(const hone_node *node, int channel) {
    return channel_of(node->inputs[1], channel);
}

float hone_quantize_zero(const hone_node *node, int channel) {
    return channel_of(hone_node_input(node, 2), channel);
}

static bool rounds_to(const hone_node *node, const hone_grid *grid) {
    if (node->op != HONE_OP_Quantize || hone_quantize_type(node) != grid->type ||
        !hone_quantize_is_by_channel(node))
        return false;
    for (int i = 1; grid->count == 1 && i < node->input_count; i++)
        if (node->inputs[i] && hone_value_elements(node->inputs[i]) > 1)
            return false;
    for (int i = 0; i < grid->count; i++)
        if (hone_quantize_scale(node, i) != grid->scales[i] ||
            hone_quantize_zero(node, i) != (grid->zeros ? grid->zeros[i] : 0))
            return false;
    return true;
}

static hone_value *find_rounded(hone_value *value, const hone_grid *grid) {
    hone_node *node = value->producer;
    if (node && rounds_to(node, grid))
        return value;
    // Only those that directly follow the value are sure to precede every reader.
    for (const hone_use *use = value->uses; use; use = use->next) {
        if (use->index != 0 || !rounds_to(use->node, grid))
            continue;
        const hone_node *earlier = use->node->previous;
        while (earlier && earlier != node && earlier->op == HONE_OP_Quantize)
            earlier = earlier->previous;
        if (earlier == node)
            return use->node->outputs[0];
    }
    return NULL;
}

static hone_status *add_rounded(hone_graph *graph, hone_value *value, const hone_grid *grid,
                                hone_value **out) {
    hone_value *inputs[] = {value, NULL, NULL};
    HONE_CHECK(add_list(graph, value, "scale", grid->scales, grid->count, &inputs[1]));
    if (grid->zeros && !all_are(grid->zeros, grid->count, 0))
        HONE_CHECK(add_list(graph, value, "zero", grid->zeros, grid->count, &inputs[2]));
    const char *name = hone_derived_name(graph, value->name, hone_type_name(grid->type));
    if (!name)
        return hone_out_of_memory();
    const hone_site site = {graph, value->producer ? value->producer->next : graph->first, name};
    hone_node *node = NULL;
    HONE_CHECK(hone_insert_node(&site, HONE_OP_Quantize, inputs, inputs[2] ? 3 : 2, name, &node));
    HONE_CHECK(hone_node_set_string(graph, node, "grid", hone_type_name(grid->type)));
    *out = node->outputs[0];
    (*out)->storage = value->storage;
    return hone_node_infer(graph, node);
}

hone_status *hone_quantize_input(hone_graph *graph, hone_node *node, int index, const hone_grid *grid) {
    hone_value *value = node->inputs[index];
    if (grid->count != 1 &&
        (grid->count < 1 || value->shape.rank < 2 || !hone_expr_equals(value->shape.dims[1], grid->count)))
        return hone_error(HONE_INVALID_ARGUMENT, "tensor '%s' does not have %d channels", value->name,
                          grid->count);
    hone_value *rounded = find_rounded(value, grid);
    if (!rounded)
        HONE_CHECK(add_rounded(graph, value, grid, &rounded));
    hone_node_set_input(node, index, rounded);
    return NULL;
}

// For each weight of a filter's tap, the scale of the input channel that it meets.
static hone_status *add_divisors(hone_graph *graph, const hone_node *conv, const hone_grid *input,
                                 hone_value **out) {
    const hone_value *weights = conv->inputs[1];
    const char *name = hone_derived_name(graph, weights->name, "input_scale");
    if (all_are(input->scales, input->count, input->scales[0]))
        return add_copy(graph, name, HONE_F32, 0, NULL, input->scales, out);
    int64_t groups = hone_node_int(conv, "group", 1);
    int64_t dims[] = {groups > 1 ? weights->shape.dims[0]->value : 1, weights->shape.dims[1]->value, 1, 1};
    float *divisors = HONE_NEW_ARRAY(&graph->arena, float, dims[0] * dims[1]);
    if (!divisors || !name)
        return hone_out_of_memory();
    for (int64_t filter = 0; filter < dims[0]; filter++)
        memcpy(divisors + filter * dims[1], input->scales + filter / (dims[0] / groups) * dims[1],
               (size_t)dims[1] * sizeof(float));
    return hone_graph_add_constant(graph, name, HONE_F32, WEIGHT_RANK, dims, divisors, out);
}

// A node's inputs are fixed in number when it is made, and callers hold on to this one.
static hone_status *make_room_for_bias(hone_graph *graph, hone_node *conv) {
    hone_value **inputs = HONE_NEW_ARRAY(&graph->arena, hone_value *, 3);
    hone_use *uses = HONE_NEW_ARRAY(&graph->arena, hone_use, 3);
    if (!inputs || !uses)
        return hone_out_of_memory();
    hone_value *const kept[] = {conv->inputs[0], conv->inputs[1], NULL};
    hone_node_set_input(conv, 0, NULL);
    hone_node_set_input(conv, 1, NULL);
    conv->inputs = inputs;
    conv->uses = uses;
    conv->input_count = 3;
    for (int i = 0; i < (int)HONE_COUNT(kept); i++) {
        uses[i] = (hone_use){.node = conv, .index = i};
        hone_node_set_input(conv, i, kept[i]);
    }
    return NULL;
}

static hone_status *replace_bias(hone_graph *graph, hone_node *conv, int64_t filters, const float *numbers) {
    hone_value *bias = NULL;
    HONE_CHECK(add_copy(graph, hone_derived_name(graph, conv->outputs[0]->name, "bias"), HONE_F32, 1,
                        &filters, numbers, &bias));
    if (conv->input_count < 3)
        HONE_CHECK(make_room_for_bias(graph, conv));
    hone_node_set_input(conv, 2, bias);
    return NULL;
}

hone_status *hone_quantize_conv(hone_graph *graph, hone_node *conv, const hone_grid *input,
                                const hone_coded_weights *weights) {
    const hone_value *old = conv->op == HONE_OP_Conv ? conv->inputs[1] : NULL;
    if (!old || !old->data || old->shape.rank != WEIGHT_RANK)
        return hone_error(HONE_INVALID_ARGUMENT, "node '%s' is no Conv with constant float weights",
                          conv->name);
    HONE_CHECK(hone_quantize_input(graph, conv, 0, input));

    int64_t dims[WEIGHT_RANK];
    for (int axis = 0; axis < WEIGHT_RANK; axis++)
        dims[axis] = old->shape.dims[axis]->value;
    const int64_t filters[] = {dims[0], 1, 1, 1};
    hone_type type = input->type == HONE_E4M3 ? HONE_E4M3 : HONE_I8;
    hone_value *operands[3] = {NULL};
    HONE_CHECK(add_copy(graph, hone_derived_name(graph, old->name, "codes"), type, WEIGHT_RANK, dims,
                        weights->codes, &operands[0]));
    HONE_CHECK(add_copy(graph, hone_derived_name(graph, old->name, "scale"), HONE_F32, WEIGHT_RANK, filters,
                        weights->scales, &operands[1]));
    HONE_CHECK(add_divisors(graph, conv, input, &operands[2]));

    const char *name = hone_derived_name(graph, old->name, hone_type_name(type));
    if (!name)
        return hone_out_of_memory();
    const hone_site site = {graph, conv, name};
    hone_node *node = NULL;
    HONE_CHECK(hone_insert_node(&site, HONE_OP_Dequantize, operands, HONE_COUNT(operands), name, &node));
    HONE_CHECK(hone_node_infer(graph, node));
    hone_node_set_input(conv, 1, node->outputs[0]);
    return weights->bias ? replace_bias(graph, conv, dims[0], weights->bias) : NULL;
}

const hone_node *hone_conv_dequantize(const hone_node *conv) {
    const hone_node *node = conv->inputs[1]->producer;
    return node && node->op == HONE_OP_Dequantize ? node : NULL;
}

float hone_dequantize_factor(const hone_node *node, int index, int64_t filter, int64_t channel) {
    const hone_value *factors = hone_node_input(node, index);
    if (!factors)
        return 1;
    int rank = factors->shape.rank;
    int64_t filters = rank == WEIGHT_RANK ? factors->shape.dims[0]->value : 1;
    int64_t channels = rank >= WEIGHT_RANK - 1 ? factors->shape.dims[rank - 3]->value : 1;
    return (float)hone_element_float(factors->data, HONE_F32,
                                     filter % filters * channels + channel % channels);
}

// NOLINTNEXTLINE(misc-no-recursion): the budget bounds it
static bool reaches_fp8(const hone_value *value, int *budget) {
    for (const hone_use *use = value->uses; use && (*budget)-- > 0; use = use->next) {
        const hone_node *node = use->node;
        if (node->op == HONE_OP_Quantize && hone_quantize_type(node) == HONE_E4M3)
            return true;
        bool passes = node->op == HONE_OP_Cast || node->op == HONE_OP_MaxPool || node->op == HONE_OP_Resize ||
                      hone_op_has(node->op, HONE_MOVEMENT);
        for (int i = 0; passes && i < node->output_count; i++)
            if (reaches_fp8(node->outputs[i], budget))
                return true;
    }
    return false;
}

bool hone_is_bound_for_fp8(const hone_value *value) {
    enum {
        MOST_TRACED = 64
    };
    return reaches_fp8(value, &(int){MOST_TRACED});
}
