// Lets each anchor absorb the elementwise nodes that follow it.
//
// A chain takes the readers of its values in the graph's order and stops at the first that it cannot take. So
// whatever else a node of the chain reads does not depend on the anchor, and no cycle can arise.
#include <stdlib.h>

#include "base/pages.h"
#include "graph/element.h"
#include "plan/planner.h"

enum {
    LONGEST_CHAIN = 32
};

// The anchor, then what it has absorbed.
typedef struct chain {
    const hone_node *nodes[LONGEST_CHAIN];
    int count;
    int open_reads; // of the chain's values by nodes outside it, and as outputs of the graph
    const hone_value *operands[HONE_MAX_OPERANDS];
    int operand_count;
} chain;

static const hone_value *last_value(const chain *taken) {
    return taken->nodes[taken->count - 1]->outputs[0];
}

static int all_reads(const hone_planner *planner, const hone_value *value) {
    const hone_value_state *state = hone_value_state_of(planner, value);
    return state->reads + state->listings;
}

static bool chain_makes(const chain *taken, const hone_value *value) {
    for (int i = 0; i < taken->count; i++)
        if (taken->nodes[i]->outputs[0] == value)
            return true;
    return false;
}

static const hone_node *next_reader(const hone_planner *planner, const chain *taken) {
    int after = hone_node_state_of(planner, taken->nodes[taken->count - 1])->position;
    int first = planner->node_count;
    for (int i = 0; i < taken->count; i++) {
        for (const hone_use *use = taken->nodes[i]->outputs[0]->uses; use; use = use->next) {
            int position = hone_node_state_of(planner, use->node)->position;
            if (position > after && position < first && hone_reads_elements(planner, use->node, use->index))
                first = position;
        }
    }
    return first < planner->node_count ? planner->order[first] : NULL;
}

bool hone_is_activation(hone_op op) {
    static const hone_op activations[] = {
        HONE_OP_Clip,     HONE_OP_Elu,       HONE_OP_Gelu, HONE_OP_HardSigmoid, HONE_OP_HardSwish,
        HONE_OP_Identity, HONE_OP_LeakyRelu, HONE_OP_Mish, HONE_OP_PRelu,       HONE_OP_Relu,
        HONE_OP_Sigmoid,  HONE_OP_Softplus,  HONE_OP_Silu, HONE_OP_Tanh,
    };
    for (int i = 0; i < HONE_COUNT(activations); i++)
        if (activations[i] == op)
            return true;
    return false;
}

static bool is_per_channel(const hone_value *value, const hone_value *image) {
    int rank = value->shape.rank;
    return value->data && rank >= 3 && value->shape.dims[rank - 3] == image->shape.dims[1] &&
           hone_value_elements(value) == hone_channels_of(image);
}

// Waiting for such an operand would put the anchor on that longer path.
static bool comes_later_from_a_map(const hone_planner *planner, const hone_value *operand,
                                   const hone_value *image) {
    const hone_value_state *state = hone_value_state_of(planner, operand);
    bool blends = operand->producer && operand->producer->op == HONE_OP_Resize &&
                  hone_map_reads(operand->producer, 0) > 1;
    return blends && all_reads(planner, operand) == 1 &&
           state->depth > hone_value_state_of(planner, image)->depth;
}

// These return why the chain cannot take something, or NULL.

static const char *take_operand(const hone_planner *planner, chain *taken, const hone_node *node,
                                const hone_value *operand) {
    const hone_value *image = taken->nodes[0]->outputs[0];
    for (int i = 0; i < taken->operand_count; i++)
        if (taken->operands[i] == operand)
            return NULL;
    if (!hone_type_is_float(operand->type))
        return "it reads a tensor that is not of floats";
    if (!is_per_channel(operand, image)) {
        if (!hone_same_shape(planner, operand, image) || !hone_can_be_image(operand))
            return "its other input is neither a number for each channel nor an image of the same size";
        bool coded = hone_value_state_of(planner, operand)->grid.type != HONE_NO_TYPE;
        if (!coded && hone_planned_type(planner, operand) != hone_planned_type(planner, image))
            return "its other input has another type";
        if (!hone_value_state_of(planner, operand)->near_anchor &&
            !hone_value_state_of(planner, node->outputs[0])->feeds_anchor)
            return "its other input would need a map, and a map follows anyway";
        if (comes_later_from_a_map(planner, operand, image))
            return "a map on a longer path makes its other input, and can compute it too";
    }
    if (taken->operand_count == HONE_MAX_OPERANDS)
        return "the epilogue has all the operands that it can hold";
    taken->operands[taken->operand_count++] = operand;
    return NULL;
}

static const char *take_node(const hone_planner *planner, chain *taken, const hone_node *node) {
    const hone_value *image = taken->nodes[0]->outputs[0];
    const hone_value *output = node->outputs[0];
    hone_type type = hone_planned_type(planner, image);
    if (hone_node_state_of(planner, node)->region)
        return "a layer on a longer path has taken it";
    if (!hone_can_be_image(output) || hone_planned_type(planner, output) != type)
        return "its result has another type or rank";
    if (!hone_same_shape(planner, output, image))
        return "its result has another shape";
    if (type != HONE_F32 && !hone_value_state_of(planner, output)->feeds_anchor &&
        !hone_is_activation(node->op))
        return "only maps read it, and they keep its arithmetic in f32";
    if (taken->count == LONGEST_CHAIN)
        return "the epilogue is long enough";

    for (int i = 0; i < node->input_count; i++) {
        const hone_value *input = node->inputs[i];
        if (!input || (input->data && hone_is_literal(input)))
            continue;
        if (chain_makes(taken, input)) {
            taken->open_reads -= hone_reads_elements(planner, node, i);
            continue;
        }
        const char *obstacle = take_operand(planner, taken, node, input);
        if (obstacle)
            return obstacle;
    }
    taken->nodes[taken->count++] = node;
    taken->open_reads += all_reads(planner, output);
    return NULL;
}

// Stores round for nothing, so a chain takes such a node only on its way to another.
static bool is_left_to_stores(const hone_planner *planner, const hone_node *node) {
    const hone_value_state *state = hone_value_state_of(planner, node->outputs[0]);
    return state->unrounded || state->left_to_stores;
}

// The longest chain of which only the last value is read from outside.
static hone_status *find_chain(hone_planner *planner, const hone_node *anchor, chain *best) {
    chain taken = {.nodes = {anchor}, .count = 1, .open_reads = all_reads(planner, anchor->outputs[0])};
    *best = taken;
    const hone_node *node = NULL;
    while ((node = next_reader(planner, &taken)) && hone_op_has(node->op, HONE_ELEMENTWISE) &&
           !hone_node_state_of(planner, node)->gating) {
        const char *obstacle = take_node(planner, &taken, node);
        if (obstacle && is_left_to_stores(planner, node))
            break;
        if (obstacle)
            return HONE_EXPLAIN(planner, node->name, "epilogue", "not fused into '%s': %s", anchor->name,
                                obstacle);
        if (taken.open_reads == all_reads(planner, last_value(&taken)) && !is_left_to_stores(planner, node))
            *best = taken;
    }
    if (taken.count == best->count || is_left_to_stores(planner, taken.nodes[best->count]))
        return NULL;
    return HONE_EXPLAIN(planner, taken.nodes[best->count]->name, "epilogue",
                        "not fused into '%s': '%s' is needed elsewhere too", anchor->name,
                        last_value(best)->name);
}

static hone_status *fill_operands(hone_planner *planner, hone_region *region, const chain *taken) {
    hone_result *result = &region->step->result;
    result->operand_count = taken->operand_count;
    for (int i = 0; i < taken->operand_count; i++) {
        const hone_value *operand = taken->operands[i];
        region->operands[i] = operand;
        if (!is_per_channel(operand, region->value))
            continue;
        float *numbers = HONE_NEW_ARRAY(&planner->plan->arena, float, result->channels);
        if (!numbers)
            return hone_out_of_memory();
        hone_elements_to_floats(numbers, operand->data, operand->type, 0, hone_channels_of(region->value));
        hone_pages_drop_around(operand->data);
        result->operands[i].per_channel = numbers;
    }
    return NULL;
}

static hone_status *absorb(hone_planner *planner, hone_region *region) {
    const hone_node *anchor = region->step->nodes[0];
    if (region->step->kind == HONE_STEP_ATTENTION)
        return NULL;
    chain taken;
    HONE_CHECK(find_chain(planner, anchor, &taken));
    if (taken.count == 1)
        return NULL;
    for (int i = 1; i < taken.count; i++) {
        hone_node_state_of(planner, taken.nodes[i])->region = region;
        HONE_CHECK(hone_region_add_node(planner, region, taken.nodes[i]));
        HONE_CHECK(HONE_EXPLAIN(planner, taken.nodes[i]->name, "epilogue", "fused into '%s'", anchor->name));
    }
    region->value = last_value(&taken);
    if (taken.operand_count)
        region->position = hone_node_state_of(planner, region->value->producer)->position;
    HONE_CHECK(fill_operands(planner, region, &taken));

    const hone_value *operands[1 + HONE_MAX_OPERANDS] = {anchor->outputs[0]};
    for (int i = 0; i < taken.operand_count; i++)
        operands[1 + i] = taken.operands[i];
    return hone_map_to_epilogue(planner->plan, region->value, operands, 1 + taken.operand_count,
                                &region->step->result.epilogue);
}

typedef struct turn {
    double depth;
    hone_region *region;
} turn;

static int deepest_first(const void *left, const void *right) {
    const turn *a = left;
    const turn *b = right;
    if (a->depth != b->depth)
        return a->depth > b->depth ? -1 : 1;
    return b->region->id - a->region->id;
}

// Where two anchors meet at an Add, the later one takes it, so that the other can run beside the chain.
hone_status *hone_plan_epilogues(hone_planner *planner) {
    int count = planner->region_count;
    turn *turns = HONE_NEW_ARRAY(&planner->scratch, turn, count);
    if (!turns)
        return hone_out_of_memory();
    for (int i = 0; i < count; i++) {
        hone_region *region = planner->regions[i];
        turns[i] = (turn){hone_value_state_of(planner, region->value)->depth, region};
    }
    qsort(turns, count, sizeof *turns, deepest_first);
    for (int i = 0; i < count; i++)
        HONE_TRY(absorb(planner, turns[i].region), "node '%s'", turns[i].region->step->name);
    return NULL;
}
