// Rewrites the sum of two 1x1 convolutions as one over both inputs, which lie side by side for nothing. So a
// projected shortcut is never written and read back.
#include <string.h>

#include "base/pages.h"
#include "graph/element.h"
#include "plan/planner.h"

enum {
    MOST_PADDING = 2 * HONE_CODE_GROUP,
    MOST_WEIGHTS = 1 << 19, // which are copied, and stay in memory with the plan
};

static bool is_all(const hone_node *node, const char *name, int64_t wanted) {
    const hone_attribute *attribute = hone_node_attribute(node, name);
    for (int i = 0; attribute && i < attribute->count; i++)
        if (attribute->ints[i] != wanted)
            return false;
    return true;
}

bool hone_is_plain_product(const hone_node *conv) {
    const hone_value *bias = hone_node_input(conv, 2);
    const hone_value *weights = conv->inputs[1];
    return weights->data && (!bias || bias->data) && is_all(conv, "pads", 0) && is_all(conv, "group", 1) &&
           hone_value_elements(weights) == weights->shape.dims[0]->value * weights->shape.dims[1]->value;
}

static bool is_term_of(const hone_value *term, const hone_value *sum) {
    const hone_node *conv = term->producer;
    if (!hone_is_only_read(term) || conv->op != HONE_OP_Conv || !hone_shape_equal(&term->shape, &sum->shape))
        return false;
    const hone_value *input = conv->inputs[0];
    return hone_can_be_image(input) && !hone_is_empty(input) && hone_is_plain_product(conv) &&
           is_all(conv, "strides", 1) && term->storage == sum->storage && input->storage == sum->storage;
}

static bool is_two_in_four(const hone_value *weights) {
    const int64_t width = hone_channels_of(weights);
    for (int64_t i = 0, used = 0; i < hone_value_elements(weights); i++) {
        used = (i % width % 4 ? used : 0) + (hone_element_float(weights->data, weights->type, i) != 0);
        if (used > 2)
            return false;
    }
    return true;
}

// At worst each input is stored once more, which must cost less than the term's store and load.
static bool is_worth_joining(const hone_node *first, const hone_node *second) {
    const hone_expr *const *dims = first->outputs[0]->shape.dims;
    const int64_t inputs = (int64_t)hone_channels_of(first->inputs[0]) + hone_channels_of(second->inputs[0]);
    const double pixels = (double)dims[0]->upper * (double)dims[2]->upper * (double)dims[3]->upper;
    return first->inputs[1]->type == second->inputs[1]->type && inputs <= 2 * dims[1]->value &&
           inputs * dims[1]->value <= MOST_WEIGHTS && pixels * (double)(inputs + MOST_PADDING) <= INT32_MAX &&
           is_two_in_four(first->inputs[1]) == is_two_in_four(second->inputs[1]);
}

static hone_status *join_weights(hone_graph *graph, hone_node *const convs[2], hone_value **out) {
    const hone_value *first = convs[0]->inputs[1];
    const size_t size = hone_type_size(first->type);
    const size_t widths[] = {(size_t)hone_channels_of(first), (size_t)hone_channels_of(convs[1]->inputs[1])};
    const int64_t dims[] = {first->shape.dims[0]->value, (int64_t)(widths[0] + widths[1]), 1, 1};
    char *joined = hone_arena_allocate(&graph->arena, (size_t)(dims[0] * dims[1]), size);
    if (!joined)
        return hone_out_of_memory();
    for (size_t side = 0; side < 2; side++) {
        const char *rows = convs[side]->inputs[1]->data;
        for (size_t row = 0; row < (size_t)dims[0]; row++)
            memcpy(joined + (row * dims[1] + side * widths[0]) * size, rows + row * widths[side] * size,
                   widths[side] * size);
        hone_pages_drop_around(rows);
    }
    return hone_graph_add_constant(graph, first->name, first->type, HONE_COUNT(dims), dims, joined, out);
}

static hone_status *add_biases(hone_graph *graph, hone_node *const convs[2], hone_value **out) {
    const int64_t count = hone_channels_of(convs[0]->outputs[0]);
    float *sums = HONE_NEW_ARRAY(&graph->arena, float, count);
    if (!sums)
        return hone_out_of_memory();
    for (int side = 0; side < 2; side++) {
        const hone_value *bias = hone_node_input(convs[side], 2);
        for (int64_t i = 0; bias && i < count; i++)
            sums[i] += (float)hone_element_float(bias->data, bias->type, i);
    }
    return hone_graph_add_constant(graph, convs[0]->inputs[1]->name, HONE_F32, 1, &count, sums, out);
}

static hone_status *join_inputs(hone_graph *graph, hone_node *const convs[2], hone_node *before,
                                hone_value **out) {
    hone_value *const inputs[] = {convs[0]->inputs[0], convs[1]->inputs[0]};
    const char *name = hone_arena_format(&graph->arena, "%s~with-shortcut", inputs[0]->name);
    if (!name)
        return hone_out_of_memory();
    const hone_node_spec spec = {.op = HONE_OP_Concat,
                                 .name = name,
                                 .inputs = inputs,
                                 .input_count = HONE_COUNT(inputs),
                                 .output_names = &name,
                                 .before = before};
    hone_node *concat = NULL;
    HONE_CHECK(hone_graph_add_node(graph, &spec, &concat));
    HONE_CHECK(hone_node_set_ints(graph, concat, "axis", &(int64_t){1}, 1));
    HONE_CHECK(hone_node_infer(graph, concat));
    *out = concat->outputs[0];
    (*out)->storage = inputs[0]->storage;
    return NULL;
}

static hone_status *join(hone_planner *planner, hone_node *add, hone_node *const convs[2]) {
    hone_graph *graph = planner->graph;
    hone_value *inputs[3];
    HONE_CHECK(join_inputs(graph, convs, add, &inputs[0]));
    HONE_CHECK(join_weights(graph, convs, &inputs[1]));
    HONE_CHECK(add_biases(graph, convs, &inputs[2]));
    const hone_node_spec spec = {.op = HONE_OP_Conv,
                                 .name = convs[0]->name,
                                 .inputs = inputs,
                                 .input_count = HONE_COUNT(inputs),
                                 .before = add};
    hone_node *joined = NULL;
    HONE_CHECK(hone_graph_add_node(graph, &spec, &joined));
    hone_graph_remove_node(graph, add);
    hone_graph_remove_node(graph, convs[0]);
    hone_graph_remove_node(graph, convs[1]);
    hone_node_set_output(joined, 0, add->outputs[0]);
    return HONE_EXPLAIN(planner, joined->name, "shortcut", "also computes '%s' and '%s', over both inputs",
                        convs[1]->name, add->name);
}

hone_status *hone_plan_shortcuts(hone_planner *planner) {
    if (!planner->options->target.joins_shortcuts)
        return NULL;
    for (hone_node *node = planner->graph->first, *next; node; node = next) {
        next = node->next;
        if (node->op != HONE_OP_Add || !is_term_of(node->inputs[0], node->outputs[0]) ||
            !is_term_of(node->inputs[1], node->outputs[0]))
            continue;
        hone_node *const convs[] = {node->inputs[0]->producer, node->inputs[1]->producer};
        if (is_worth_joining(convs[0], convs[1]))
            HONE_TRY(join(planner, node, convs), "node '%s'", node->name);
    }
    return NULL;
}
