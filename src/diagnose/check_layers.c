// Finds the tensors that can be looked at without changing the plan: what its steps store anyway, and what it
// rounds to 8 bits.
#include <math.h>

#include "base/number.h"
#include "build/quantization.h"
#include "compress/marks.h"
#include "diagnose/check.h"
#include "graph/element.h"
#include "graph/quantize.h"

typedef struct finder {
    hone_check *check;
    const hone_graph *graph; // the engine's
    const hone_graph *reference;
    hone_watched *by_id; // of the value
    bool is_calibrated;  // by hone, as opposed to a model that came quantised
    bool *rough;
    bool *before_convs;
} finder;

static bool only_rounds(const hone_node *node) {
    return node && (node->op == HONE_OP_Quantize ||
                    (node->op == HONE_OP_Cast && node->inputs[0]->type == node->outputs[0]->type));
}

static bool is_in_reference(const finder *work, const hone_value *value) {
    const hone_value *twin = hone_graph_find(work->reference, value->name);
    return twin && (twin->producer || twin->is_input) && hone_type_is_float(twin->type) &&
           twin->shape.rank == value->shape.rank;
}

// NULL for a tensor that cannot be compared. The reference has a model's own Quantize too, with the Relu that
// it may stand for, so there the result is watched and not the input.
static hone_watched *watch(const finder *work, const hone_value *value) {
    while (only_rounds(value->producer) && (work->is_calibrated || !is_in_reference(work, value)))
        value = value->producer->inputs[0];
    if (!hone_type_is_float(value->type) || work->rough[value->id] || !is_in_reference(work, value))
        return NULL;
    hone_watched *layer = &work->by_id[value->id];
    if (!layer->value) {
        layer->value = value;
        layer->is_last = !work->before_convs[value->id];
        while (only_rounds(value->producer))
            value = value->producer->inputs[0];
        layer->result = (hone_checked_layer){.name = value->producer ? value->producer->name : value->name,
                                             .tensor = value->name,
                                             .type = HONE_F32};
    }
    return layer;
}

static hone_status *add_kept(const finder *work, const hone_step *step, hone_kept kept) {
    hone_watched *layer = watch(work, kept.value);
    if (!layer)
        return NULL;
    hone_kept *added = HONE_NEW(&work->check->arena, hone_kept);
    if (!added)
        return hone_out_of_memory();
    *added = kept;
    added->next = layer->kept;
    layer->kept = added;
    if (step->kind != HONE_STEP_MAP && layer->value->producer)
        layer->result.name = kept.part ? kept.part->node->name : step->name;
    if (hone_type_size(kept.buffer->type) < hone_type_size(layer->result.type))
        layer->result.type = kept.buffer->type;
    // A GPU keeps a detector's last arithmetic in f32, though the CPU makes it part of the last layer.
    const hone_node *node = layer->value->producer;
    bool is_plain = !layer->is_last || !node || node->op == HONE_OP_Conv || hone_is_activation(node->op);
    layer->would_be_f16 |= kept.store && is_plain && kept.value->producer == node && !only_rounds(node) &&
                           !hone_type_is_code(kept.buffer->type) &&
                           hone_storage_type(work->check->engine->precision, kept.value) == HONE_F16;
    return NULL;
}

// An image with blocks of pixels moved into its channels is not laid out as its tensor.
static bool holds_part(const hone_result *result, const hone_store *store, const hone_part *part) {
    const hone_shape *shape = &part->value->shape;
    return shape->rank == 4 && hone_expr_equals(shape->dims[1], part->count) &&
           shape->dims[2] == result->height && shape->dims[3] == result->width &&
           store->first < part->first + part->count && part->first < store->first + store->target.channels;
}

// A store of codes that start at 0 does a Relu's work, so the plan may leave the Relu out.
static const hone_value *stored_value(const hone_store *store, const hone_part *part) {
    const hone_image *image = &store->target;
    float zero = image->zeros ? image->zeros[hone_max(part->first - store->first, 0)] : 0;
    bool clips = image->scales && zero == (image->buffer->type == HONE_U8 ? 0 : INT8_MIN);
    for (const hone_use *use = part->value->uses; clips && use; use = use->next)
        if (use->node->op == HONE_OP_Relu)
            return use->node->outputs[0];
    return part->value;
}

static hone_status *add_step(const finder *work, const hone_step *step) {
    const hone_result *result = &step->result;
    for (int i = 0; i < result->part_count; i++) {
        const hone_part *part = &result->parts[i];
        for (int k = 0; k < result->store_count; k++) {
            const hone_store *store = &result->stores[k];
            if (holds_part(result, store, part))
                HONE_CHECK(add_kept(work, step,
                                    (hone_kept){.value = stored_value(store, part),
                                                .buffer = store->target.buffer,
                                                .store = store,
                                                .part = part}));
        }
    }
    const hone_buffer *buffer = step->kind == HONE_STEP_MAP ? step->map.output : NULL;
    const hone_value *value = buffer ? hone_graph_find(work->graph, buffer->name) : NULL;
    if (value && buffer->space == HONE_SPACE_ARENA && buffer->pitch == 0 && hone_type_is_float(buffer->type))
        HONE_CHECK(add_kept(work, step, (hone_kept){.value = value, .buffer = buffer}));
    return NULL;
}

static hone_status *add_rounded(const finder *work, const hone_node *node) {
    hone_watched *layer = hone_quantize_is_by_channel(node) ? watch(work, node->outputs[0]) : NULL;
    if (!layer)
        return NULL;
    hone_rounded *added = HONE_NEW(&work->check->arena, hone_rounded);
    if (!added)
        return hone_out_of_memory();
    *added = (hone_rounded){.node = node, .next = layer->rounded};
    layer->rounded = added;
    layer->result.type = hone_quantize_type(node);
    return NULL;
}

static void list_if_watched(const finder *work, const hone_value *value) {
    if (work->by_id[value->id].value)
        work->check->layers[work->check->summary.layer_count++] = work->by_id[value->id];
}

hone_status *hone_check_find_layers(hone_check *check, const hone_graph *reference) {
    const hone_plan *plan = check->open->instance.plan;
    const hone_graph *graph = plan->graph;
    const finder work = {.check = check,
                         .graph = graph,
                         .reference = reference,
                         .is_calibrated = hone_graph_property(graph, HONE_QUANTIZED "ranges") != NULL,
                         .by_id = HONE_NEW_ARRAY(&check->arena, hone_watched, graph->value_count),
                         .rough = HONE_NEW_ARRAY(&check->arena, bool, graph->value_count),
                         .before_convs = HONE_NEW_ARRAY(&check->arena, bool, graph->value_count)};
    check->layers = HONE_NEW_ARRAY(&check->arena, hone_watched, graph->value_count);
    if (!work.by_id || !work.rough || !work.before_convs || !check->layers)
        return hone_out_of_memory();
    hone_mark_rough(graph, work.rough);
    hone_mark_before_convs(graph, work.before_convs);
    for (int i = 0; i < plan->step_count; i++)
        for (const hone_step *step = plan->steps[i]; step; step = step->sequel)
            HONE_CHECK(add_step(&work, step));
    for (const hone_node *node = graph->first; node; node = node->next)
        if (node->op == HONE_OP_Quantize)
            HONE_CHECK(add_rounded(&work, node));

    for (int i = 0; i < graph->input_count; i++)
        list_if_watched(&work, graph->inputs[i]);
    for (const hone_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            list_if_watched(&work, node->outputs[i]);
    for (int i = 0; i < graph->output_count; i++) {
        hone_watched_output *output = &check->outputs[i];
        const hone_node *node = graph->outputs[i]->producer;
        output->result.name = graph->outputs[i]->name;
        output->is_rough = work.rough[graph->outputs[i]->id];
        output->nms =
            node && node->op == HONE_OP_BoxNms && node->outputs[0] == graph->outputs[i] ? node : NULL;
    }
    return NULL;
}
