// The reference has the engine's shapes and preprocessing, and goes through the same passes, so that their
// tensors have the same names.
#include <math.h>
#include <string.h>

#include "build/quantization.h"
#include "diagnose/check.h"
#include "graph/insert.h"
#include "graph/quantize.h"
#include "graph/text_form.h"
#include "passes/passes.h"

#define RELU6_TOP 6.0F

static const hone_node *letterbox_of(const hone_value *input) {
    for (const hone_use *use = input->uses; use; use = use->next)
        if (use->node->op == HONE_OP_Letterbox)
            return use->node;
    return NULL;
}

static void fix_size(hone_shape_request *request, int axis, int64_t size) {
    request->lower[axis] = request->typical[axis] = request->upper[axis] = size;
}

// The engine takes a photo there, and the model the canvas that it is scaled to.
static hone_status *request_canvas(const hone_node *letterbox, const hone_declared_input *declared,
                                   hone_shape_request *request) {
    hone_letterbox canvas;
    HONE_CHECK(hone_node_letterbox(letterbox, &canvas));
    bool channels_first = declared->rank != 4 || declared->dims[1] == 1 || declared->dims[1] == 3 ||
                          (declared->dims[3] != 1 && declared->dims[3] != 3);
    int channel_axis = channels_first ? 1 : 3;
    int height_axis = channels_first ? 2 : 1;
    fix_size(request, channel_axis, declared->rank == 4 && declared->dims[channel_axis] == 1 ? 1 : 3);
    fix_size(request, height_axis, canvas.size[0]);
    fix_size(request, height_axis + 1, canvas.size[1]);
    return NULL;
}

static hone_status *request_shapes(const hone_engine *engine, const char *path, hone_arena *arena,
                                   hone_read_options *out) {
    hone_declared_input *declared = NULL;
    int count = 0;
    HONE_CHECK(hone_onnx_inputs(path, arena, &declared, &count));
    if (count != hone_engine_input_count(engine))
        return hone_error(HONE_INVALID_ARGUMENT, "%s has %d inputs, and the engine has %d", path, count,
                          hone_engine_input_count(engine));
    hone_shape_request *requests = HONE_NEW_ARRAY(arena, hone_shape_request, count);
    if (!requests)
        return hone_out_of_memory();
    for (int i = 0; i < count; i++) {
        const hone_dims *bounds = engine->inputs[i].bounds;
        hone_shape_request *request = &requests[i];
        *request = (hone_shape_request){.rank = bounds->rank, .position = i};
        memcpy(request->lower, bounds[HONE_SHAPE_MIN].sizes, sizeof request->lower);
        memcpy(request->typical, bounds[HONE_SHAPE_OPT].sizes, sizeof request->typical);
        memcpy(request->upper, bounds[HONE_SHAPE_MAX].sizes, sizeof request->upper);
        const hone_node *letterbox = letterbox_of(engine->inputs[i].value);
        if (letterbox)
            HONE_CHECK(request_canvas(letterbox, &declared[i], request));
    }
    *out = (hone_read_options){.shapes = requests, .shape_count = count};
    return NULL;
}

static hone_status *read_model(const hone_engine *engine, const char *path, hone_arena *arena,
                               hone_graph **out) {
    hone_read_options shapes;
    HONE_CHECK(request_shapes(engine, path, arena, &shapes));
    HONE_CHECK(hone_onnx_read(path, &shapes, out));
    hone_detect_settings detect = {0};
    const char *key = NULL;
    const char *value = NULL;
    bool known = false;
    bool exact = false;
    for (size_t at = 0; hone_settings_next(engine->contents.settings, &at, &key, &value);) {
        HONE_CHECK(hone_detect_set(&detect, key, value, &known));
        exact |= strcmp(key, "precision") == 0 && strcmp(value, "fp32") == 0;
    }
    HONE_CHECK(hone_detect_attach(*out, &detect));
    return exact ? hone_passes_run_exact(*out) : hone_passes_run(*out);
}

// Quantisers drop a Relu or a Relu6 when the grid after it ends at the same places.
static hone_status *add_implied_bounds(hone_graph *graph, const hone_node *quantize, hone_value *bounds[2]) {
    hone_type type = hone_quantize_type(quantize);
    if (type == HONE_E4M3 || !hone_quantize_is_by_channel(quantize) ||
        hone_quantize_zero(quantize, 0) != (type == HONE_U8 ? 0 : INT8_MIN))
        return NULL;
    hone_type floats = quantize->inputs[0]->type;
    HONE_CHECK(hone_insert_number(graph, floats, 0, "~lowest", &bounds[0]));
    bool ends_at_6 = quantize->inputs[1]->shape.rank == 0 &&
                     fabsf(hone_quantize_scale(quantize, 0) * UINT8_MAX - RELU6_TOP) < 1e-4F;
    return ends_at_6 ? hone_insert_number(graph, floats, RELU6_TOP, "~highest", &bounds[1]) : NULL;
}

static hone_status *stop_rounding(hone_graph *graph, hone_node *quantize) {
    hone_value *inputs[] = {quantize->inputs[0], NULL, NULL};
    if (!hone_graph_property(graph, HONE_QUANTIZED "ranges"))
        HONE_CHECK(add_implied_bounds(graph, quantize, inputs + 1));
    hone_node *node = NULL;
    HONE_CHECK(hone_insert_node(&(hone_site){graph, quantize, quantize->name},
                                inputs[1] ? HONE_OP_Clip : HONE_OP_Identity, inputs,
                                1 + (inputs[1] != NULL) + (inputs[2] != NULL), "~unrounded", &node));
    hone_value *result = quantize->outputs[0];
    hone_graph_remove_node(graph, quantize);
    hone_node_set_output(node, 0, result);
    return NULL;
}

static hone_status *widen(hone_graph *graph, bool keeps_rounding) {
    for (hone_node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        for (int i = 0; i < node->output_count; i++)
            node->outputs[i]->storage = HONE_NO_TYPE;
        if (node->op == HONE_OP_Quantize && !keeps_rounding)
            HONE_CHECK(stop_rounding(graph, node));
    }
    return NULL;
}

hone_status *hone_check_read_reference(const hone_engine *engine, const char *path, bool keeps_rounding,
                                       hone_graph **out) {
    hone_arena arena = {0};
    hone_status *failure = path ? read_model(engine, path, &arena, out)
                                : hone_graph_parse(engine->contents.graph, engine->contents.weights, out);
    hone_arena_release(&arena);
    return failure ? failure : widen(*out, keeps_rounding);
}
