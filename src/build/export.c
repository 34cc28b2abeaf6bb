// From an engine's graph to an ONNX file.
#include "hone/export.h"

#include <string.h>

#include "build/options.h"
#include "build/spare_model.h"
#include "build/standard_form.h"
#include "graph/element.h"
#include "graph/text_form.h"
#include "onnx/write.h"
#include "passes/passes.h"

typedef struct job {
    const char *path;
    const char *output;
    hone_options options; // a shallow copy
    hone_arena arena;
    hone_engine *engine;
    hone_graph *graph;
} job;

// The decode takes boxes back to the photo's pixels. With no photo, they stay in the canvas's.
static void replace_photo_sides(hone_graph *graph, const hone_shape *photo, const hone_shape *canvas) {
    for (const hone_node *node = graph->first; node; node = node->next) {
        for (int i = 0; i < node->input_count; i++) {
            const hone_value *list = node->inputs[i];
            for (int64_t k = 0; list && list->sizes && k < hone_value_elements(list); k++) {
                if (list->sizes[k] == photo->dims[1])
                    list->sizes[k] = canvas->dims[2];
                else if (list->sizes[k] == photo->dims[2])
                    list->sizes[k] = canvas->dims[3];
            }
        }
    }
}

static void cut_letterbox(hone_graph *graph, hone_node *node) {
    hone_value *input = node->inputs[0];
    hone_value *pixels = node->outputs[0];
    hone_graph_remove_node(graph, node);
    replace_photo_sides(graph, &input->shape, &pixels->shape);
    input->type = pixels->type;
    input->shape = pixels->shape;
    hone_value_replace_uses(pixels, input);
}

static hone_status *cut_nms(job *work, const hone_node *node) {
    hone_log(
        &work->options.placement.settings.listener, HONE_LOG_INFO,
        "ONNX has no form of this engine's NMS, so the outputs are each candidate's box, score and class");
    hone_graph_clear_outputs(work->graph);
    for (int i = 0; i < node->input_count; i++)
        HONE_CHECK(hone_graph_add_output(work->graph, node->inputs[i]));
    return NULL;
}

// These would tell a later build that the model takes photos.
static void drop_photo_properties(hone_graph *graph) {
    static const char *const keys[] = {"hone.photo",    "hone.preprocessing", "hone.task",
                                       "hone.classes",  "hone.likely-preset", "hone.frames",
                                       "hone.letterbox"};
    int count = 0;
    for (int i = 0; i < graph->property_count; i++) {
        bool kept = true;
        for (int k = 0; k < HONE_COUNT(keys); k++)
            kept &= strcmp(graph->properties[i].key, keys[k]) != 0;
        if (kept)
            graph->properties[count++] = graph->properties[i];
    }
    graph->property_count = count;
}

static hone_status *make_standard(job *work) {
    hone_graph *graph = work->graph;
    for (hone_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (node->op == HONE_OP_Letterbox)
            cut_letterbox(graph, node);
        else if (node->op == HONE_OP_BoxNms)
            HONE_CHECK(cut_nms(work, node));
    }
    static const char *const tidying[] = {"dead-code", "constants", "identities"};
    HONE_CHECK(hone_to_standard_form(graph));
    for (int i = 0; i < HONE_COUNT(tidying); i++)
        HONE_CHECK(hone_pass_run(graph, tidying[i]));
    drop_photo_properties(graph);
    return hone_expect_standard_form(graph);
}

static hone_status *run_job(job *work) {
    hone_bytes file = {0};
    HONE_CHECK(hone_file_map(work->path, &file));
    bool is_engine = hone_is_engine_file(file);
    hone_file_unmap(&file);
    HONE_CHECK(hone_spare_model(work->path, is_engine, work->output, &work->arena));
    work->options.for_export = true;

    // A preset says how to calibrate on photos, and the model keeps its own outputs. The cache would take
    // such an engine for the one that decodes.
    work->options.detect.keeps_outputs = !is_engine && work->options.detect.given;
    if (work->options.detect.keeps_outputs)
        HONE_CHECK(hone_engine_build(work->path, &work->options, &work->engine));
    else
        HONE_CHECK(hone_engine_open(work->path, &work->options, &work->engine));

    const hone_contents *contents = &work->engine->contents;
    HONE_CHECK(hone_graph_parse(contents->graph, contents->weights, &work->graph));
    HONE_TRY(make_standard(work), "%s", work->path);
    const hone_encode_options options = {.spells_recurrences = true};
    hone_encoded_model model;
    HONE_TRY(hone_onnx_encode(work->graph, work->output, &options, &work->arena, &model), "%s", work->path);
    HONE_CHECK(hone_spare_model(work->path, is_engine, model.files[0].path, &work->arena));
    return hone_files_replace(model.files, model.file_count, true);
}

hone_status *hone_model_export(const char *path, const char *output, const hone_options *options) {
    HONE_REQUIRE(path && output);
    job work = {.path = path, .output = output, .options = *hone_options_or_defaults(options)};
    hone_status *failure = run_job(&work);
    hone_graph_free(work.graph);
    hone_engine_free(work.engine);
    hone_arena_release(&work.arena);
    return failure;
}
