// The order of the stages, and the tally of what they did.
#include "compress/prune.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "graph/element.h"

enum {
    ONE_HELD_OUT_IN = 12,
    OPEN_BATCH = 8, // what the estimate takes for sizes that nothing settles
    OPEN_SIZE = 512,
    WIDEST_CHOSEN_RANGE = 500,
};

static bool matches(const char *pattern, const hone_layer *layer) {
    return fnmatch(pattern, layer->node->name, 0) == 0 || strcmp(pattern, layer->node->name) == 0;
}

bool hone_pruner_spares(const hone_pruner *pruner, const hone_layer *layer) {
    for (int i = 0; i < pruner->settings.spare_count; i++)
        if (matches(pruner->settings.spare[i], layer))
            return true;
    return false;
}

double hone_pruner_positions(const hone_pruner *pruner, const hone_layer *layer) {
    const hone_shape *shape = &layer->node->outputs[0]->shape;
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)hone_expr_evaluate(shape->dims[axis], pruner->symbols, NULL);
    return count / layer->outputs;
}

static bool is_layer(const hone_pruner *pruner, hone_node *node, hone_layer *layer) {
    if (!hone_layer_of(node, layer) || layer->weight_reader != node)
        return false;
    const bool *opaque = pruner->channels.opaque;
    if (opaque[node->outputs[0]->id] || (layer->bias_reader && opaque[layer->bias_reader->outputs[0]->id]))
        return false;
    const hone_shape *shape = &node->inputs[0]->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis]->counts || shape->dims[axis]->upper == 0)
            return false;
    return true;
}

static hone_status *find_layers(hone_pruner *pruner) {
    pruner->layers = HONE_NEW_ARRAY(&pruner->arena, hone_layer, pruner->graph->node_count);
    if (!pruner->layers)
        return hone_out_of_memory();
    pruner->layer_count = 0;
    for (hone_node *node = pruner->graph->first; node; node = node->next) {
        if (node->op == HONE_OP_Quantize || node->op == HONE_OP_Dequantize)
            return hone_error(HONE_UNSUPPORTED,
                              "it is quantised; prune the float model, and quantise the result");
        pruner->layer_count += is_layer(pruner, node, &pruner->layers[pruner->layer_count]);
    }
    if (pruner->layer_count == 0)
        return hone_error(HONE_UNSUPPORTED, "it has no Conv, Gemm or MatMul with constant weights to prune");
    return NULL;
}

static hone_status *check_spares(const hone_pruner *pruner) {
    for (int i = 0; i < pruner->settings.spare_count; i++) {
        int layer = 0;
        while (layer < pruner->layer_count && !matches(pruner->settings.spare[i], &pruner->layers[layer]))
            layer++;
        if (layer == pruner->layer_count)
            return hone_error(HONE_INVALID_ARGUMENT,
                              "there is no layer like '%s' to spare; the first is '%s'",
                              pruner->settings.spare[i], pruner->layers[0].node->name);
    }
    return NULL;
}

// A range that the user gave has a size to tune for. The others are far wider, and end at their typical size.
static hone_status *choose_symbols(hone_pruner *pruner) {
    const hone_graph *graph = pruner->graph;
    int64_t sampled[HONE_MAX_SYMBOLS];
    if (pruner->samples.count)
        HONE_CHECK(hone_sample_symbols(pruner->samples.items, graph, sampled));
    for (int i = 0; i < graph->exprs.symbol_count; i++) {
        const hone_symbol *symbol = &graph->exprs.symbols[i];
        const bool open = symbol->typical > WIDEST_CHOSEN_RANGE && symbol->lower <= 1;
        bool is_batch = false;
        for (int k = 0; k < graph->input_count; k++)
            is_batch |= graph->inputs[k]->shape.rank > 1 &&
                        graph->inputs[k]->shape.dims[0] == hone_expr_symbol(&pruner->graph->exprs, i);
        const int64_t size = pruner->samples.count && !symbol->counted ? sampled[i] : OPEN_SIZE;
        pruner->symbols[i] = !open ? symbol->typical : is_batch ? OPEN_BATCH : size;
    }
    hone_text text = {0};
    for (int i = 0; i < graph->input_count; i++) {
        const hone_shape *shape = &graph->inputs[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            hone_text_print(&text, "%s%" PRId64,
                            axis        ? "x"
                            : text.size ? ", "
                                        : "",
                            hone_expr_evaluate(shape->dims[axis], pruner->symbols, NULL));
    }
    pruner->result->summary.input_shapes =
        text.failed ? NULL : hone_arena_string(&pruner->result->arena, text.size ? text.data : "", text.size);
    hone_text_release(&text);
    return pruner->result->summary.input_shapes ? NULL : hone_out_of_memory();
}

// An error measured on the fitted samples would flatter.
static hone_status *hold_out(hone_pruner *pruner) {
    const hone_samples all = pruner->samples;
    pruner->samples = (hone_samples){.items = HONE_NEW_ARRAY(&pruner->arena, hone_sample, all.count)};
    pruner->held_out = (hone_samples){.items = HONE_NEW_ARRAY(&pruner->arena, hone_sample, all.count)};
    if (!pruner->samples.items || !pruner->held_out.items)
        return hone_out_of_memory();
    for (int i = 0; i < all.count; i++) {
        hone_samples *list = (i + 1) % ONE_HELD_OUT_IN ? &pruner->samples : &pruner->held_out;
        list->items[list->count++] = all.items[i];
    }
    pruner->result->summary.fitted_samples = pruner->samples.count;
    pruner->result->summary.held_out_samples = pruner->held_out.count;
    return NULL;
}

static void tally(const hone_pruner *pruner, int64_t *weights, double *multiply_adds) {
    for (int i = 0; i < pruner->layer_count; i++) {
        const hone_layer *layer = &pruner->layers[i];
        hone_pruned_layer *row = &pruner->result->layers[i];
        const int64_t count = hone_layer_size(layer) / (row->sparse ? 2 : 1);
        *weights += count;
        *multiply_adds += (double)count * hone_pruner_positions(pruner, layer);
        row->inputs_after = layer->channels * layer->groups;
        row->outputs_after = layer->outputs;
    }
}

static hone_status *begin_result(hone_pruner *pruner) {
    hone_pruning *result = pruner->result;
    result->layers = HONE_NEW_ARRAY(&result->arena, hone_pruned_layer, pruner->layer_count);
    pruner->surveys = HONE_NEW_ARRAY(&pruner->arena, hone_layer_survey, pruner->layer_count);
    pruner->leaders = HONE_NEW_ARRAY(&pruner->arena, int, pruner->layer_count);
    if (!result->layers || !pruner->surveys || !pruner->leaders)
        return hone_out_of_memory();
    result->summary.layer_count = pruner->layer_count;
    result->summary.output_error = NAN;
    for (int i = 0; i < pruner->layer_count; i++) {
        const hone_layer *layer = &pruner->layers[i];
        result->layers[i] = (hone_pruned_layer){
            .name = hone_arena_string(&result->arena, layer->node->name, strlen(layer->node->name)),
            .inputs_before = layer->channels * layer->groups,
            .outputs_before = layer->outputs,
            .output_error = NAN,
            .speed_up = NAN};
        if (!result->layers[i].name)
            return hone_out_of_memory();
    }
    tally(pruner, &result->summary.weights_before, &result->summary.multiply_adds_before);
    return hone_prune_estimate(pruner, &result->summary.milliseconds_before);
}

static hone_status *choose_layers(hone_pruner *pruner) {
    HONE_CHECK(hone_prune_estimate_layers(pruner));
    for (int i = 0; i < pruner->layer_count; i++) {
        hone_pruned_layer *row = &pruner->result->layers[i];
        const char *never = hone_layer_why_never_sparse(&pruner->layers[i]);
        if (never || pruner->settings.every_layer)
            row->why_dense = never;
        if (hone_pruner_spares(pruner, &pruner->layers[i]))
            row->why_dense = "it was to be spared";
        row->sparse = !row->why_dense;
    }
    return NULL;
}

static hone_status *measure_error(hone_pruner *pruner) {
    const hone_samples samples = pruner->held_out.count ? pruner->held_out : pruner->samples;
    hone_replay original = {.graph = pruner->original, .samples = samples, .placement = &pruner->runs};
    hone_replay pruned = {.graph = pruner->graph, .samples = samples, .placement = &pruner->runs};
    hone_baseline baseline;
    hone_status *failure = hone_baseline_record(&original, samples.count, &pruner->arena, &baseline);
    hone_replay_release(&original);
    if (!failure)
        failure = hone_baseline_error(&baseline, &pruned, &pruner->result->summary.output_error);
    hone_replay_release(&pruned);
    return failure;
}

static bool prunes_nothing(const hone_pruner *pruner) {
    for (int i = 0; i < pruner->layer_count; i++)
        if (pruner->result->layers[i].sparse)
            return false;
    return pruner->settings.pattern != NULL;
}

static void warn_of_nothing(const hone_pruner *pruner) {
    const char *advice =
        pruner->settings.every_layer
            ? "--keep removes channels instead"
            : "What a layer gains depends on the batch and the GPU: give the --batch and --target that "
              "the model will run with, or --every-layer to prune whatever it gains or loses";
    hone_log(pruner->listener, HONE_LOG_WARNING, "no layer was made 2:4. %s", advice);
}

static hone_status *finish_without_samples(const hone_pruner *pruner) {
    if (prunes_nothing(pruner))
        return NULL;
    hone_log(
        pruner->listener, HONE_LOG_WARNING,
        "with no samples, pruning goes by magnitude alone, and the model will need retraining. With --calib "
        "DIR each layer is refitted, and the error is measured");
    for (int i = 0; i < pruner->layer_count; i++)
        if (pruner->result->layers[i].sparse)
            HONE_CHECK(hone_layer_prune_by_magnitude(pruner->graph, &pruner->layers[i]));
    return NULL;
}

static hone_status *run_stages(hone_pruner *pruner) {
    pruner->channels = (hone_channels){.graph = pruner->graph, .arena = &pruner->arena};
    HONE_CHECK(hone_prune_find_unshared(pruner));
    HONE_CHECK(find_layers(pruner));
    HONE_CHECK(check_spares(pruner));
    HONE_CHECK(choose_symbols(pruner));
    HONE_CHECK(hold_out(pruner));
    HONE_CHECK(begin_result(pruner));
    if (pruner->settings.pattern)
        HONE_CHECK(choose_layers(pruner));
    if (pruner->samples.count)
        HONE_CHECK(hone_prune_survey(pruner));

    HONE_CHECK(hone_channels_trace(&pruner->channels));
    HONE_CHECK(hone_channels_group(&pruner->channels, pruner->layers, pruner->layer_count));
    HONE_CHECK(pruner->settings.pattern ? hone_prune_choose_order(pruner) : hone_prune_choose_widths(pruner));
    HONE_CHECK(hone_channels_cut(&pruner->channels));
    HONE_CHECK(find_layers(pruner));

    HONE_CHECK(pruner->samples.count ? hone_prune_fit(pruner) : finish_without_samples(pruner));
    if (pruner->samples.count)
        HONE_CHECK(measure_error(pruner));
    if (prunes_nothing(pruner))
        warn_of_nothing(pruner);
    if (pruner->written)
        HONE_CHECK(hone_prune_graft(pruner));
    hone_pruning_summary *summary = &pruner->result->summary;
    tally(pruner, &summary->weights_after, &summary->multiply_adds_after);
    return hone_prune_estimate(pruner, &summary->milliseconds_after);
}

hone_status *hone_prune(hone_pruner *pruner) {
    // Each piece of the graph runs only once a sample, which does not repay compiling it for a GPU.
    pruner->runs = (hone_placement){.device = hone_device_cpu(),
                                    .settings.threads = pruner->placement->settings.threads};
    HONE_CHECK(hone_algebra_create(pruner->runs.settings.threads, &pruner->algebra));
    hone_status *failure = run_stages(pruner);
    hone_algebra_free(pruner->algebra);
    hone_arena_release(&pruner->arena);
    return failure;
}
