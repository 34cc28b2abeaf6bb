#include "build/fragile.h"

#include <math.h>

#include "base/pages.h"
#include "graph/element.h"

// f16 steps by 2^-24 near zero, so a weight below this keeps fewer than 7 bits.
#define SMALLEST_USEFUL_WEIGHT 0x1p-17

// The first few weights settle it for nearly every layer.
static bool has_vanishing_weights(const hone_node *node) {
    const hone_value *weights = node->op == HONE_OP_Conv ? node->inputs[1] : NULL;
    if (!weights || !weights->data || weights->type != HONE_F32)
        return false;
    double largest = 0;
    int64_t count = hone_value_elements(weights);
    for (int64_t i = 0; i < count && largest < SMALLEST_USEFUL_WEIGHT; i++)
        largest = fmax(largest, fabs(hone_element_float(weights->data, HONE_F32, i)));
    hone_pages_drop_around(weights->data);
    return largest > 0 && largest < SMALLEST_USEFUL_WEIGHT;
}

static const hone_node *before_movement(const hone_value *value) {
    const hone_node *node = value->producer;
    while (node && hone_op_has(node->op, HONE_MOVEMENT))
        node = node->inputs[0]->producer;
    return node;
}

static void widen(const hone_node *node, const char *why, hone_layer_choice *choices) {
    if (!choices[node->id].why)
        choices[node->id] = (hone_layer_choice){HONE_F32, why};
}

// LpPool, LRN and GeM pool powers, which pass 65504 from an input of 256 or less. They stay wide up to their
// root.
static void widen_pooled_powers(const hone_node *pool, hone_layer_choice *choices) {
    static const char why[] = "it pools powers, which f16 cannot hold";
    const hone_node *power = before_movement(pool->inputs[0]);
    if (!power || power->op != HONE_OP_Pow || power->outputs[0]->type != HONE_F32)
        return;
    for (const hone_node *node = pool; node != power; node = node->inputs[0]->producer)
        widen(node, why, choices);
    widen(power, why, choices);
    for (const hone_node *node = pool; node->outputs[0]->use_count == 1;) {
        node = node->outputs[0]->uses->node;
        if (!hone_op_has(node->op, HONE_ELEMENTWISE | HONE_MOVEMENT) && node->op != HONE_OP_AveragePool)
            return;
        widen(node, why, choices);
        if (node->op == HONE_OP_Pow || node->op == HONE_OP_Sqrt)
            return;
    }
}

void hone_widen_fragile_layers(const hone_graph *graph, const hone_listener *listener,
                               hone_layer_choice *choices) {
    for (const hone_node *node = graph->first; node; node = node->next) {
        if (choices[node->id].why)
            continue;
        if (node->op == HONE_OP_AveragePool)
            widen_pooled_powers(node, choices);
        if (has_vanishing_weights(node))
            widen(node, "its weights are too small for f16", choices);
        if (choices[node->id].why)
            hone_log(listener, HONE_LOG_INFO, "'%s' is kept in f32: %s", node->name, choices[node->id].why);
    }
}
