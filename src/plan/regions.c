// Making regions and buffers, for the stages that decide on them.
#include "plan/planner.h"

// Far above any device's memory, and low enough that no sum of buffers overflows.
#define LARGEST_BUFFER ((int64_t)1 << 40)

hone_type hone_storage_type(hone_precision precision, const hone_value *value) {
    if (value->storage != HONE_NO_TYPE)
        return value->storage;
    if (precision == HONE_PRECISION_BF16)
        return HONE_BF16;
    bool narrow = precision == HONE_PRECISION_FP16 || hone_precision_is_8_bits(precision) ||
                  (precision == HONE_PRECISION_MODEL && value->type == HONE_F16);
    return narrow ? HONE_F16 : HONE_F32;
}

// What decides fusion. It differs from hone_image_type only in a wide plan.
hone_type hone_planned_type(const hone_planner *planner, const hone_value *value) {
    const hone_plan_options *options = planner->options;
    return options->target.narrowest == HONE_F16 ? hone_storage_type(options->precision, value) : HONE_F32;
}

hone_type hone_image_type(const hone_planner *planner, const hone_value *value) {
    return planner->wide ? HONE_F32 : hone_planned_type(planner, value);
}

bool hone_is_in_memory(const hone_planner *planner, const hone_value *value) {
    const hone_value_state *state = hone_value_state_of(planner, value);
    const hone_region *root = state->root;
    if (!root && value->producer && state->unrounded && value->producer->op == HONE_OP_Quantize)
        root = hone_value_state_of(planner, *state->unrounded)->root;
    return !value->producer || state->buffer || (root && root->needed);
}

hone_status *hone_buffer_add(hone_planner *planner, const hone_buffer *fields, hone_buffer **out) {
    hone_plan *plan = planner->plan;
    int64_t size = (int64_t)hone_type_size(fields->type);
    if (fields->elements->upper > LARGEST_BUFFER / size)
        return hone_error(HONE_UNSUPPORTED, "tensor '%s' would take more than a terabyte", fields->name);
    hone_buffer *buffer = HONE_NEW(&plan->arena, hone_buffer);
    hone_buffer **buffers =
        hone_arena_grow(&plan->arena, plan->buffers, plan->buffer_count, sizeof(hone_buffer *));
    if (!buffer || !buffers)
        return hone_out_of_memory();
    *buffer = *fields;
    buffer->id = plan->buffer_count++;
    buffer->bytes = (size_t)(hone_max(fields->elements->upper, 0) * size);
    buffers[buffer->id] = buffer;
    plan->buffers = buffers;
    *out = buffer;
    return NULL;
}

// A row-major buffer with the value's name and size.
hone_status *hone_buffer_add_for(hone_planner *planner, const hone_value *value, hone_space space,
                                 hone_type type, hone_buffer **out) {
    hone_buffer fields = {
        .name = value->name,
        .space = space,
        .type = type,
        .elements = hone_expr_product(&planner->graph->exprs, value->shape.dims, value->shape.rank),
        .data = space == HONE_SPACE_CONSTANT ? value->data : NULL,
    };
    return hone_buffer_add(planner, &fields, out);
}

hone_status *hone_region_add(hone_planner *planner, hone_step_kind kind, const hone_value *value,
                             hone_region **out) {
    hone_region *region = HONE_NEW(&planner->scratch, hone_region);
    hone_step *step = HONE_NEW(&planner->plan->arena, hone_step);
    hone_region **regions =
        hone_arena_grow(&planner->scratch, planner->regions, planner->region_count, sizeof(hone_region *));
    if (!region || !step || !regions)
        return hone_out_of_memory();
    step->kind = kind;
    step->result.type = hone_image_type(planner, value);
    step->name = kind == HONE_STEP_MAP ? value->name : value->producer->name;
    *region = (hone_region){
        .id = planner->region_count++,
        .step = step,
        .needed = true,
        .position = hone_position_of_value(planner, value),
        .value = value,
    };
    regions[region->id] = region;
    planner->regions = regions;
    *out = region;
    return NULL;
}

static hone_status *add_node(hone_planner *planner, hone_step *step, const hone_node *node) {
    const hone_node **nodes =
        hone_arena_grow(&planner->plan->arena, step->nodes, step->node_count, sizeof(hone_node *));
    if (!nodes)
        return hone_out_of_memory();
    nodes[step->node_count++] = node;
    step->nodes = nodes;
    return NULL;
}

hone_status *hone_region_add_node(hone_planner *planner, hone_region *region, const hone_node *node) {
    return add_node(planner, region->step, node);
}

hone_status *hone_step_add_nodes(hone_planner *planner, hone_step *step, const hone_step *from) {
    for (int i = 0; i < from->node_count; i++)
        HONE_CHECK(add_node(planner, step, from->nodes[i]));
    return NULL;
}

hone_status *hone_region_add_part(hone_planner *planner, hone_region *region, const hone_node *node,
                                  int count) {
    hone_result *result = &region->step->result;
    hone_part *parts =
        hone_arena_grow(&planner->plan->arena, result->parts, result->part_count, sizeof *parts);
    if (!parts)
        return hone_out_of_memory();
    parts[result->part_count++] = (hone_part){.node = node, .first = result->channels, .count = count};
    result->parts = parts;
    result->channels += hone_padded_channels(planner, count);
    return NULL;
}

// Says that the region's last part is `value`.
hone_status *hone_region_make_root(hone_planner *planner, hone_region *region, const hone_value *value) {
    const hone_result *result = &region->step->result;
    hone_part *part = &result->parts[result->part_count - 1];
    part->value = value;
    hone_value_state *state = hone_value_state_of(planner, value);
    state->spans = HONE_NEW(&planner->scratch, hone_span);
    if (!state->spans)
        return hone_out_of_memory();
    state->spans[0] = (hone_span){region, part->first, part->count, {1, 1}};
    state->span_count = 1;
    state->root = region;
    return NULL;
}

// Makes the region's one part a further part of the leader's step.
hone_status *hone_region_join(hone_planner *planner, hone_region *leader, hone_region *region) {
    const hone_step *step = region->step;
    const hone_part *part = &step->result.parts[0];
    region->needed = false;
    for (int i = 0; i < step->node_count; i++) {
        hone_node_state_of(planner, step->nodes[i])->region = leader;
        HONE_CHECK(hone_region_add_node(planner, leader, step->nodes[i]));
    }
    HONE_CHECK(hone_region_add_part(planner, leader, part->node, part->count));
    return hone_region_make_root(planner, leader, region->value);
}

hone_status *hone_region_add_image_map(hone_planner *planner, const hone_value *value, const int block[2],
                                       hone_region **out) {
    hone_exprs *exprs = &planner->graph->exprs;
    HONE_CHECK(hone_region_add(planner, HONE_STEP_MAP, value, out));
    hone_region *region = *out;
    const hone_expr *sides[2];
    for (int axis = 0; axis < 2; axis++) {
        const hone_expr *padded = hone_expr_affine(exprs, value->shape.dims[2 + axis], 1, block[axis] - 1);
        sides[axis] = hone_expr_div_by(exprs, padded, block[axis]);
        region->block[axis] = block[axis];
    }
    hone_result *result = &region->step->result;
    result->batch = value->shape.dims[0];
    result->height = sides[0];
    result->width = sides[1];
    HONE_CHECK(hone_region_add_part(planner, region, value->producer,
                                    hone_channels_of(value) * block[0] * block[1]));
    result->parts[0].value = value;
    return NULL;
}
