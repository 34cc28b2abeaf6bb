// Norms and attention over images become ONNX's operators over tokens, and operands get one type.
#include "build/standard_form.h"

#include "graph/element.h"
#include "passes/tokens.h"

static const int64_t to_channels_last[] = {0, 2, 3, 1};
static const int64_t to_channels_first[] = {0, 3, 1, 2};

static const char *part_name(const hone_site *site, const char *role) {
    return hone_derived_name(site->graph, site->before->outputs[0]->name, role);
}

static hone_status *cast_to(const hone_site *site, hone_type type, hone_value **value) {
    if ((*value)->type == type)
        return NULL;
    hone_node *cast = NULL;
    HONE_CHECK(hone_insert_node(site, HONE_OP_Cast, value, 1,
                                hone_derived_name(site->graph, (*value)->name, hone_type_name(type)), &cast));
    HONE_CHECK(hone_node_set_ints(site->graph, cast, "to", &(int64_t){type}, 1));
    *value = cast->outputs[0];
    return hone_node_infer(site->graph, cast);
}

static hone_status *match_types(const hone_site *site, hone_node *node) {
    for (int i = 1; i < node->input_count; i++) {
        hone_value *input = node->inputs[i];
        if (!input)
            continue;
        HONE_CHECK(cast_to(site, node->inputs[0]->type, &input));
        hone_node_set_input(node, i, input);
    }
    return NULL;
}

static hone_status *add_norm(const hone_site *site, hone_op op, hone_value *const *inputs, hone_value **out) {
    hone_node *norm = NULL;
    float epsilon = hone_node_float(site->before, "epsilon", 1e-5F);
    HONE_CHECK(hone_insert_node(site, op, inputs, 3, part_name(site, "normal"), &norm));
    HONE_CHECK(hone_node_set_floats(site->graph, norm, "epsilon", &epsilon, 1));
    *out = norm->outputs[0];
    return hone_node_infer(site->graph, norm);
}

static hone_status *spell_channel_norm(const hone_site *site, const hone_node *node, hone_value **out) {
    hone_value *inputs[] = {NULL, node->inputs[1], node->inputs[2]};
    HONE_CHECK(hone_insert_transpose(site, node->inputs[0], to_channels_last, part_name(site, "tokens"),
                                     &inputs[0]));
    HONE_CHECK(add_norm(site, HONE_OP_LayerNormalization, inputs, out));
    return hone_insert_transpose(site, *out, to_channels_first, part_name(site, "image"), out);
}

static hone_status *add_filled(const hone_site *site, hone_type type, int64_t count, double number,
                               hone_value **out) {
    void *data = hone_arena_allocate(&site->graph->arena, (size_t)count, hone_type_size(type));
    const char *name = part_name(site, number == 0 ? "zeros" : "ones");
    if (!data || !name)
        return hone_out_of_memory();
    for (int64_t i = 0; i < count; i++)
        hone_element_set_float(data, type, i, number);
    return hone_graph_add_constant(site->graph, name, type, 1, &count, data, out);
}

// As PyTorch exports it, which every runtime knows.
static hone_status *spell_group_norm(const hone_site *site, const hone_node *node, hone_value **out) {
    hone_exprs *exprs = &site->graph->exprs;
    const hone_value *x = node->inputs[0];
    const hone_expr *const *dims = x->shape.dims;
    const hone_expr *one = hone_expr_constant(exprs, 1);
    int64_t groups = hone_node_int(node, "groups", 1);
    const hone_expr *size =
        hone_expr_affine(exprs, hone_expr_mul(exprs, dims[2], dims[3]), dims[1]->value / groups, 0);
    const hone_shape grouped = {3, {dims[0], hone_expr_constant(exprs, groups), size}};
    hone_value *inputs[3] = {NULL};
    HONE_CHECK(hone_insert_reshape(site, node->inputs[0], &grouped, part_name(site, "groups"), &inputs[0]));
    HONE_CHECK(add_filled(site, x->type, groups, 1, &inputs[1]));
    HONE_CHECK(add_filled(site, x->type, groups, 0, &inputs[2]));
    HONE_CHECK(add_norm(site, HONE_OP_InstanceNormalization, inputs, out));
    HONE_CHECK(hone_insert_reshape(site, *out, &x->shape, part_name(site, "image"), out));
    for (int i = 1; i < 3; i++) {
        hone_value *list = NULL;
        HONE_CHECK(hone_insert_reshape(site, node->inputs[i], &(hone_shape){3, {dims[1], one, one}},
                                       part_name(site, "list"), &list));
        HONE_CHECK(hone_insert(site, i == 1 ? HONE_OP_Mul : HONE_OP_Add, *out, list,
                               part_name(site, "affine"), out));
    }
    return NULL;
}

// [images, heads, the head's channels, tokens], or with the last two exchanged.
static hone_status *split_heads(const hone_site *site, int index, bool tokens_first, hone_value **out) {
    hone_exprs *exprs = &site->graph->exprs;
    hone_value *image = site->before->inputs[index];
    const hone_expr *const *dims = image->shape.dims;
    int64_t heads = hone_node_int(site->before, "heads", 1);
    const hone_shape shape = {4,
                              {dims[0], hone_expr_constant(exprs, heads),
                               hone_expr_constant(exprs, dims[1]->value / heads),
                               hone_expr_mul(exprs, dims[2], dims[3])}};
    HONE_CHECK(hone_insert_reshape(site, image, &shape, part_name(site, "heads"), out));
    return tokens_first
               ? hone_insert_transpose(site, *out, (int64_t[]){0, 1, 3, 2}, part_name(site, "rows"), out)
               : NULL;
}

// Image i takes part i % images of the bias.
static hone_status *add_score_bias(const hone_site *site, hone_value *bias, hone_value **scores) {
    const hone_shape whole = (*scores)->shape;
    const hone_expr *const *dims = whole.dims;
    const hone_expr *parts = bias->shape.dims[0];
    const hone_shape split = {
        5, {hone_expr_div(&site->graph->exprs, dims[0], parts), parts, dims[1], dims[2], dims[3]}};
    HONE_CHECK(hone_insert_reshape(site, *scores, &split, part_name(site, "parts"), scores));
    HONE_CHECK(hone_insert(site, HONE_OP_Add, *scores, bias, part_name(site, "biased"), scores));
    return hone_insert_reshape(site, *scores, &whole, part_name(site, "whole"), scores);
}

static hone_status *spell_attention(const hone_site *site, const hone_node *node, hone_value **out) {
    hone_value *operands[3] = {NULL};
    for (int i = 0; i < 3; i++)
        HONE_CHECK(split_heads(site, i, i != 1, &operands[i]));
    hone_value *scale = NULL;
    HONE_CHECK(hone_insert_number(site->graph, operands[0]->type, hone_node_float(node, "scale", 1),
                                  part_name(site, "scale"), &scale));
    HONE_CHECK(hone_insert(site, HONE_OP_MatMul, operands[0], operands[1], part_name(site, "products"), out));
    HONE_CHECK(hone_insert(site, HONE_OP_Mul, *out, scale, part_name(site, "scores"), out));
    if (hone_node_input(node, 3))
        HONE_CHECK(add_score_bias(site, node->inputs[3], out));
    HONE_CHECK(hone_insert(site, HONE_OP_Softmax, *out, NULL, part_name(site, "weights"), out));
    HONE_CHECK(hone_insert(site, HONE_OP_MatMul, *out, operands[2], part_name(site, "mixed"), out));
    HONE_CHECK(hone_insert_transpose(site, *out, (int64_t[]){0, 1, 3, 2}, part_name(site, "columns"), out));
    return hone_insert_reshape(site, *out, &node->outputs[0]->shape, part_name(site, "image"), out);
}

static hone_status *respell(hone_graph *graph, hone_node *node) {
    const hone_site site = {graph, node, node->name};
    hone_status *(*spell)(const hone_site *, const hone_node *, hone_value **) =
        node->op == HONE_OP_ChannelNorm      ? spell_channel_norm
        : node->op == HONE_OP_GroupNorm      ? spell_group_norm
        : node->op == HONE_OP_PixelAttention ? spell_attention
                                             : NULL;
    if (spell || node->op == HONE_OP_Conv)
        HONE_CHECK(match_types(&site, node));
    if (!spell)
        return NULL;
    hone_value *result = NULL;
    HONE_CHECK(spell(&site, node, &result));
    return hone_replace_node(graph, node, result);
}

// What the model held, if the node has no spelling in ONNX. Otherwise NULL.
static const char *unwritable_origin(const hone_node *node) {
    switch (node->op) {
    case HONE_OP_Suppress:
        return "non-maximum suppression";
    case HONE_OP_Positions:
        return "an operator whose result's size depends on the data";
    case HONE_OP_Plugin:
        return "a plugin's operator";
    default:
        return NULL;
    }
}

hone_status *hone_expect_standard_form(const hone_graph *graph) {
    for (const hone_node *node = graph->first; node; node = node->next) {
        const char *origin = unwritable_origin(node);
        if (origin)
            return hone_error(HONE_UNSUPPORTED,
                              "node '%s': export cannot write %s. An engine from 'hone build' can hold it",
                              node->name, origin);
    }
    return NULL;
}

hone_status *hone_to_standard_form(hone_graph *graph) {
    for (hone_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        HONE_TRY(respell(graph, node), "node '%s'", node->name);
    }
    return hone_exprs_status(&graph->exprs);
}
