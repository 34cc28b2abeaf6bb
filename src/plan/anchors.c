// Gives each convolution, pool, norm, attention and gate a region, and refuses the forms that no anchor
// computes.
#include "base/pages.h"
#include "graph/element.h"
#include "graph/quantize.h"
#include "plan/planner.h"

static hone_status *check_image(const hone_value *value) {
    if (value->shape.rank != 4)
        return hone_error(HONE_UNSUPPORTED,
                          "tensor '%s' has %d dimensions, and only images of 4 are supported", value->name,
                          value->shape.rank);
    if (!hone_type_is_float(value->type))
        return hone_error(HONE_UNSUPPORTED, "tensor '%s' is %s, and only images of floats are supported",
                          value->name, hone_type_name(value->type));
    if (hone_is_empty(value))
        return hone_error(HONE_UNSUPPORTED, "tensor '%s' is empty", value->name);
    if (!hone_can_be_image(value))
        return hone_error(HONE_UNSUPPORTED, "tensor '%s' must have a fixed number of channels, below 2^31",
                          value->name);
    return NULL;
}

static hone_status *describe_conv(hone_planner *planner, const hone_node *node, hone_step *step) {
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->data && !(i == 1 && hone_conv_dequantize(node)))
            return hone_error(HONE_UNSUPPORTED,
                              "tensor '%s' is not a constant, as a convolution's weights and bias must be",
                              node->inputs[i]->name);
    hone_conv *conv = &step->conv;
    HONE_CHECK(hone_node_window(planner->graph, node, &conv->node_window));
    conv->window = conv->node_window;
    conv->groups = (int)hone_node_int(node, "group", 1);
    conv->block[0] = 1;
    conv->block[1] = 1;
    if (conv->groups > 1 && conv->groups == hone_channels_of(node->inputs[0]) &&
        conv->groups == hone_channels_of(node->outputs[0]))
        step->kind = HONE_STEP_DEPTHWISE;
    conv->tf32 = step->kind == HONE_STEP_CONV && planner->options->precision == HONE_PRECISION_TF32 &&
                 node->outputs[0]->storage == HONE_NO_TYPE;
    conv->full_sums = planner->options->precision == HONE_PRECISION_FP32;
    return NULL;
}

static hone_status *describe_pool(hone_planner *planner, const hone_node *node, hone_step *step) {
    for (int i = 1; i < node->output_count; i++) {
        const hone_value_state *state = hone_value_state_of(planner, node->outputs[i]);
        if (state->reads || state->listings)
            return hone_error(HONE_UNSUPPORTED, "the indices of a maximum, '%s', are not supported",
                              node->outputs[i]->name);
    }
    step->pool.average = node->op == HONE_OP_AveragePool;
    step->pool.count_padding = hone_node_int(node, "count_include_pad", 0) != 0;
    return hone_node_window(planner->graph, node, &step->pool.window);
}

static hone_status *read_parameter(hone_planner *planner, const hone_value *parameter, const float **out) {
    if (!parameter->data)
        return hone_error(HONE_UNSUPPORTED,
                          "tensor '%s' is not a constant, as a norm's gain and bias must be",
                          parameter->name);
    int channels = (int)hone_value_elements(parameter);
    float *numbers = HONE_NEW_ARRAY(&planner->plan->arena, float, hone_padded_channels(planner, channels));
    if (!numbers)
        return hone_out_of_memory();
    hone_elements_to_floats(numbers, parameter->data, parameter->type, 0, channels);
    hone_pages_drop_around(parameter->data);
    *out = numbers;
    return NULL;
}

static hone_status *describe_norm(hone_planner *planner, const hone_node *node, hone_norm *norm) {
    norm->channels = hone_channels_of(node->inputs[0]);
    norm->groups = (int)hone_node_int(node, "groups", 0);
    norm->epsilon = hone_node_float(node, "epsilon", 1e-5F);
    HONE_CHECK(read_parameter(planner, node->inputs[1], &norm->gain));
    return read_parameter(planner, node->inputs[2], &norm->bias);
}

static hone_status *describe_attention(const hone_node *node, hone_attention *attention) {
    HONE_CHECK(check_image(node->inputs[1]));
    HONE_CHECK(check_image(node->inputs[2]));
    attention->heads = (int)hone_node_int(node, "heads", 1);
    attention->head_size = hone_channels_of(node->inputs[0]) / attention->heads;
    attention->scale = hone_node_float(node, "scale", 1);
    if (attention->head_size % HONE_CHANNEL_GROUP || attention->head_size > HONE_MAX_HEAD_SIZE)
        return hone_error(HONE_UNSUPPORTED, "its heads have %d channels, and not a multiple of %d up to %d",
                          attention->head_size, HONE_CHANNEL_GROUP, HONE_MAX_HEAD_SIZE);
    return NULL;
}

hone_step_kind hone_anchor_kind(hone_op op) {
    switch (op) {
    case HONE_OP_Conv:
        return HONE_STEP_CONV;
    case HONE_OP_AveragePool:
    case HONE_OP_MaxPool:
        return HONE_STEP_POOL;
    case HONE_OP_ChannelNorm:
    case HONE_OP_GroupNorm:
        return HONE_STEP_NORM;
    case HONE_OP_PixelAttention:
        return HONE_STEP_ATTENTION;
    default:
        return HONE_STEP_MAP;
    }
}

static hone_status *add_anchor(hone_planner *planner, const hone_node *node) {
    const hone_value *output = node->outputs[0];
    const hone_gating *gating = hone_node_state_of(planner, node)->gating;
    const hone_value *input = gating ? gating->image : node->inputs[0];
    HONE_CHECK(check_image(input));
    HONE_CHECK(check_image(output));

    hone_region *region = NULL;
    HONE_CHECK(
        hone_region_add(planner, gating ? HONE_STEP_GATE : hone_anchor_kind(node->op), output, &region));
    region->input = input;
    hone_node_state_of(planner, node)->region = region;

    hone_step *step = region->step;
    step->result.batch = output->shape.dims[0];
    step->result.height = output->shape.dims[2];
    step->result.width = output->shape.dims[3];
    HONE_CHECK(hone_region_add_node(planner, region, node));
    HONE_CHECK(hone_region_add_part(planner, region, node, hone_channels_of(output)));
    if (gating)
        return hone_describe_gate(planner, gating, region);
    if (step->kind == HONE_STEP_NORM)
        return describe_norm(planner, node, &step->norm);
    if (step->kind == HONE_STEP_ATTENTION)
        return describe_attention(node, &step->attention);
    return step->kind == HONE_STEP_CONV ? describe_conv(planner, node, step)
                                        : describe_pool(planner, node, step);
}

hone_status *hone_plan_anchors(hone_planner *planner) {
    for (int position = 0; position < planner->node_count; position++) {
        const hone_node *node = planner->order[position];
        if (hone_node_state_of(planner, node)->role == HONE_ROLE_ANCHOR)
            HONE_TRY(add_anchor(planner, node), "node '%s'", node->name);
    }
    return NULL;
}
