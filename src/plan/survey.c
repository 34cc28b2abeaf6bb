// The planner's first look at a graph: which nodes are live, which kind of step computes each, and where each
// value lies relative to the anchors.
#include "graph/element.h"
#include "plan/operations.h"
#include "plan/planner.h"

// Formulas hold these as numbers, so nothing has to compute or store them.
bool hone_is_literal(const hone_value *value) {
    return value->sizes || (value->data && hone_value_elements(value) == 1);
}

bool hone_is_empty(const hone_value *value) {
    return hone_value_elements(value) == 0;
}

bool hone_can_be_image(const hone_value *value) {
    if (value->shape.rank != 4 || !hone_type_is_float(value->type))
        return false;
    const hone_expr *channels = value->shape.dims[1];
    return hone_expr_is_constant(channels) && channels->value <= INT32_MAX - HONE_CODE_GROUP;
}

bool hone_reads_elements(const hone_planner *planner, const hone_node *node, int index) {
    const hone_value *input = node->inputs[index];
    if (!input || hone_is_literal(input) || hone_is_empty(input))
        return false;
    const hone_node_state *state = hone_node_state_of(planner, node);
    if (state->gating)
        return input == state->gating->image;
    switch (state->role) {
    case HONE_ROLE_DEAD:
        return false;
    case HONE_ROLE_ANCHOR:
        return index == 0 || node->op == HONE_OP_PixelAttention;
    case HONE_ROLE_NMS:
    case HONE_ROLE_OPERATION:
        return true;
    default:
        return hone_map_reads(node, index) > 0;
    }
}

static bool same_size(const hone_graph *graph, const hone_expr *a, const hone_expr *b) {
    if (a == b || (hone_expr_is_constant(a) && hone_expr_is_constant(b)))
        return a == b;
    for (int i = 0; i < graph->condition_count; i++) {
        const hone_condition *condition = &graph->conditions[i];
        if ((condition->left == a && condition->right == b) ||
            (condition->left == b && condition->right == a))
            return true;
    }
    return false;
}

// In every run that meets the graph's conditions.
bool hone_same_shape(const hone_planner *planner, const hone_value *a, const hone_value *b) {
    if (a->shape.rank != b->shape.rank)
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (!same_size(planner->graph, a->shape.dims[axis], b->shape.dims[axis]))
            return false;
    return true;
}

static hone_status *list_nodes(hone_planner *planner) {
    const hone_graph *graph = planner->graph;
    planner->order = HONE_NEW_ARRAY(&planner->scratch, hone_node *, graph->node_count);
    planner->nodes = HONE_NEW_ARRAY(&planner->scratch, hone_node_state, graph->node_count);
    planner->values = HONE_NEW_ARRAY(&planner->scratch, hone_value_state, graph->value_count);
    if (!planner->order || !planner->nodes || !planner->values)
        return hone_out_of_memory();
    for (hone_node *node = graph->first; node; node = node->next) {
        hone_node_state_of(planner, node)->position = planner->node_count;
        planner->order[planner->node_count++] = node;
    }
    for (int i = 0; i < graph->output_count; i++)
        hone_value_state_of(planner, graph->outputs[i])->listings++;
    return NULL;
}

static bool is_live(const hone_planner *planner, const hone_node *node) {
    if (node->op == HONE_OP_Positions) // for its count
        return true;
    for (int i = 0; i < node->output_count; i++) {
        const hone_value *output = node->outputs[i];
        const hone_value_state *state = hone_value_state_of(planner, output);
        if ((state->reads || state->listings) && !hone_is_literal(output) && !hone_is_empty(output))
            return true;
    }
    return false;
}

static hone_node_role role_of(const hone_node *node) {
    if (hone_anchor_kind(node->op) != HONE_STEP_MAP)
        return HONE_ROLE_ANCHOR;
    if (node->op == HONE_OP_BoxNms)
        return HONE_ROLE_NMS;
    if (hone_needs_rule_of(node->op))
        return HONE_ROLE_OPERATION;
    hone_map_role role = hone_map_role_of(node);
    if (role == HONE_MAP_NONE)
        return HONE_ROLE_DEAD;
    return role == HONE_MAP_INLINE ? HONE_ROLE_INLINE : HONE_ROLE_REDUCTION;
}

static hone_status *assign_roles(hone_planner *planner) {
    for (int position = planner->node_count - 1; position >= 0; position--) {
        const hone_node *node = planner->order[position];
        if (!is_live(planner, node))
            continue;
        HONE_CHECK(hone_find_gate(planner, node));
        hone_node_role role = hone_node_state_of(planner, node)->gating ? HONE_ROLE_ANCHOR : role_of(node);
        if (role == HONE_ROLE_DEAD)
            return hone_error(HONE_UNSUPPORTED, "node '%s': hone has no kernel for this form of %s",
                              node->name, hone_op_name(node->op));
        hone_node_state_of(planner, node)->role = role;
        for (int i = 0; i < node->input_count; i++)
            if (hone_reads_elements(planner, node, i))
                hone_value_state_of(planner, node->inputs[i])->reads++;
    }
    return NULL;
}

static void mark_what_feeds_anchors(hone_planner *planner) {
    for (int id = 0; id < planner->graph->value_count; id++)
        planner->values[id].feeds_anchor = false;
    for (int position = planner->node_count - 1; position >= 0; position--) {
        const hone_node *node = planner->order[position];
        bool feeds = hone_node_state_of(planner, node)->role == HONE_ROLE_ANCHOR;
        for (int i = 0; i < node->output_count; i++)
            feeds |= hone_value_state_of(planner, node->outputs[i])->feeds_anchor;
        for (int i = 0; feeds && i < node->input_count; i++)
            if (hone_reads_elements(planner, node, i))
                hone_value_state_of(planner, node->inputs[i])->feeds_anchor = true;
    }
}

static bool stays_near_anchor(const hone_planner *planner, const hone_node *node) {
    bool may_be_view = node->op == HONE_OP_Concat || node->op == HONE_OP_Split || node->op == HONE_OP_Slice ||
                       node->op == HONE_OP_Resize || node->op == HONE_OP_Identity;
    if (!may_be_view && !hone_op_has(node->op, HONE_ELEMENTWISE))
        return false;
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        const hone_value *input = node->inputs[i];
        if (!input || !hone_reads_elements(planner, node, i) || input->data)
            continue;
        bool near = hone_value_state_of(planner, input)->near_anchor;
        if (!may_be_view && !(near && hone_same_shape(planner, input, node->outputs[0])))
            return false;
        any |= near;
    }
    return any;
}

// A tiny convolution in the middle of a decode would cut it into two maps and an anchor.
static bool belongs_in_a_map(const hone_planner *planner, const hone_node *node) {
    if (node->op != HONE_OP_Conv || hone_map_role_of(node) != HONE_MAP_INLINE)
        return false;
    const hone_value *input = node->inputs[0];
    return input->producer && !hone_value_state_of(planner, input)->near_anchor &&
           !hone_value_state_of(planner, node->outputs[0])->feeds_anchor;
}

// A launch counts 1, and so do about a billion products.
static double anchor_time(const hone_node *node) {
    if (node->op != HONE_OP_Conv)
        return 1;
    const hone_value *weights = node->inputs[1];
    double row = (double)hone_value_elements(weights) / (double)hone_max(weights->shape.dims[0]->upper, 1);
    return 1 + row * (double)hone_value_elements(node->outputs[0]) * 1e-9;
}

static hone_status *follow_anchors(hone_planner *planner, const hone_node *node) {
    hone_node_state *state = hone_node_state_of(planner, node);
    if (state->role == HONE_ROLE_ANCHOR && belongs_in_a_map(planner, node)) {
        state->role = HONE_ROLE_INLINE;
        HONE_CHECK(HONE_EXPLAIN(planner, node->name, "map",
                                "computed inside a map: it has few weights, and only maps surround it"));
    }
    bool is_anchor = state->role == HONE_ROLE_ANCHOR;
    double depth = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && hone_value_state_of(planner, node->inputs[i])->depth > depth)
            depth = hone_value_state_of(planner, node->inputs[i])->depth;
    bool near = is_anchor || stays_near_anchor(planner, node);
    for (int i = 0; i < node->output_count; i++) {
        hone_value_state *output = hone_value_state_of(planner, node->outputs[i]);
        output->depth = is_anchor ? depth + anchor_time(node) : depth;
        output->near_anchor = near && node->outputs[i]->shape.rank == 4;
    }
    return NULL;
}

hone_status *hone_plan_survey(hone_planner *planner) {
    HONE_CHECK(list_nodes(planner));
    HONE_CHECK(assign_roles(planner));
    mark_what_feeds_anchors(planner);
    for (int position = 0; position < planner->node_count; position++)
        HONE_CHECK(follow_anchors(planner, planner->order[position]));
    mark_what_feeds_anchors(planner); // some convolutions are anchors no longer
    return NULL;
}
