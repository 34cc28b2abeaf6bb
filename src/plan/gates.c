// Finds squeeze-and-excite: an image times a function of its own mean. As one step it reads the image once,
// and takes one launch in place of four.
#include "graph/element.h"
#include "plan/planner.h"

enum {
    LONGEST_ACTIVATION = 8,
    MOST_CHANNELS = 4096,
    MOST_HIDDEN = 512,
    MOST_WEIGHT_BYTES = 1 << 20, // which a cluster keeps in shared memory
    CLUSTER_CHANNELS = 128,      // as 8 blocks each have a multiple of 16
    IMAGE_BYTES_A_CLUSTER = 1 << 20,
    FEW_IMAGES = 16,
};

// The one input that is not a single number, or NULL.
static const hone_value *activated_input(const hone_node *node) {
    const hone_value *found = NULL;
    if (!hone_op_has(node->op, HONE_ELEMENTWISE) || node->op == HONE_OP_Quantize || node->op == HONE_OP_Cast)
        return NULL;
    for (int i = 0; i < node->input_count; i++) {
        const hone_value *input = node->inputs[i];
        if (!input || (input->data && hone_is_literal(input)))
            continue;
        if (found)
            return NULL;
        found = input;
    }
    return found;
}

static bool is_one_pixel(const hone_value *value, const hone_value *image) {
    return hone_can_be_image(value) && !hone_is_empty(value) && value->storage == image->storage &&
           value->type == image->type && value->shape.dims[0] == image->shape.dims[0] &&
           hone_expr_equals(value->shape.dims[2], 1) && hone_expr_equals(value->shape.dims[3], 1);
}

// The 1x1 Conv that makes the value, through an activation or none; or NULL.
static const hone_node *layer_behind(const hone_value *value, const hone_value *image) {
    for (int length = 0; length <= LONGEST_ACTIVATION; length++) {
        if (!value || !hone_is_only_read(value) || !is_one_pixel(value, image))
            return NULL;
        if (value->producer->op == HONE_OP_Conv)
            return hone_is_plain_product(value->producer) ? value->producer : NULL;
        value = activated_input(value->producer);
    }
    return NULL;
}

static bool is_mean_of(const hone_value *value, const hone_value *image) {
    const hone_node *node = value->producer;
    return hone_is_only_read(value) && is_one_pixel(value, image) && node->inputs[0] == image &&
           (node->op == HONE_OP_GlobalAveragePool || node->op == HONE_OP_ReduceMean) &&
           value->shape.dims[1] == image->shape.dims[1];
}

// Why four steps would be faster, or NULL.
static const char *obstacle_to(const hone_planner *planner, const hone_gating *found) {
    const hone_expr *const *dims = found->image->shape.dims;
    const double size = (double)hone_type_size(hone_planned_type(planner, found->image));
    const int hidden = hone_channels_of(found->layers[0]->outputs[0]);
    const double weight_bytes = 2.0 * hidden * (double)dims[1]->value * size;
    const double padded_bytes = 2.0 * hidden * (double)hone_round_up(dims[1]->value, CLUSTER_CHANNELS) * size;
    const double image_bytes =
        (double)dims[1]->value * (double)dims[2]->typical * (double)dims[3]->typical * size;
    if (dims[1]->value > MOST_CHANNELS || hidden > MOST_HIDDEN || padded_bytes > MOST_WEIGHT_BYTES)
        return "its weights do not fit in shared memory";
    if (dims[0]->typical > FEW_IMAGES && weight_bytes > 3 * image_bytes)
        return "each image of the batch would load the weights again";
    if (dims[0]->typical < FEW_IMAGES / 2 && image_bytes > (double)dims[0]->typical * IMAGE_BYTES_A_CLUSTER)
        return "its image is too large for one cluster of blocks";
    return NULL;
}

static bool match(const hone_node *product, int side, hone_gating *out) {
    const hone_value *image = product->inputs[side];
    const hone_value *factors = product->inputs[1 - side];
    const hone_value *result = product->outputs[0];
    if (!hone_can_be_image(image) || !hone_shape_equal(&image->shape, &result->shape) ||
        result->storage != image->storage || hone_is_empty(image))
        return false;
    for (int axis = 0; axis < image->shape.rank; axis++)
        if (image->shape.dims[axis]->counts)
            return false;
    const hone_node *excite = layer_behind(factors, image);
    const hone_node *squeeze = excite ? layer_behind(excite->inputs[0], image) : NULL;
    *out = (hone_gating){image, {squeeze, excite}, {excite ? excite->inputs[0] : NULL, factors}};
    return squeeze && is_mean_of(squeeze->inputs[0], image) && factors->shape.dims[1] == image->shape.dims[1];
}

hone_status *hone_find_gate(hone_planner *planner, const hone_node *node) {
    hone_gating found;
    if (node->op != HONE_OP_Mul || !planner->options->target.gates ||
        !(match(node, 0, &found) || match(node, 1, &found)))
        return NULL;
    const char *obstacle = obstacle_to(planner, &found);
    if (obstacle)
        return HONE_EXPLAIN(planner, node->name, "gate", "squeeze-and-excite is not fused: %s", obstacle);
    hone_gating *kept = HONE_NEW(&planner->scratch, hone_gating);
    if (!kept)
        return hone_out_of_memory();
    *kept = found;
    hone_node_state_of(planner, node)->gating = kept;
    return HONE_EXPLAIN(planner, node->name, "gate", "one kernel with '%s', '%s' and the mean before them",
                        found.layers[0]->name, found.layers[1]->name);
}

hone_status *hone_describe_gate(hone_planner *planner, const hone_gating *found, hone_region *region) {
    hone_gate *gate = &region->step->gate;
    gate->channels = hone_channels_of(found->image);
    gate->hidden = hone_channels_of(found->layers[0]->outputs[0]);
    for (int i = 0; i < HONE_COUNT(gate->layers); i++) {
        const hone_node *conv = found->layers[i];
        const hone_value *sums = conv->outputs[0];
        gate->layers[i] = (hone_gate_layer){.weights = conv->inputs[1], .bias = hone_node_input(conv, 2)};
        HONE_CHECK(
            hone_map_to_epilogue(planner->plan, found->activated[i], &sums, 1, &gate->layers[i].activation));
    }
    const hone_node *node = found->layers[0]->inputs[0]->producer;
    for (; node != region->value->producer; node = node->outputs[0]->uses->node)
        HONE_CHECK(hone_region_add_node(planner, region, node));
    return NULL;
}
