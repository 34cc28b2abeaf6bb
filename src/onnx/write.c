// From a graph to the pieces of an ONNX file: the model's description, the nodes, and then each initializer,
// whose elements are a piece of their own and stay where they lie.
#include <string.h>

#include "base/format.h"
#include "base/number.h"
#include "onnx/fields.h"
#include "onnx/wire.h"
#include "onnx/write_parts.h"

enum {
    OLDEST_OPSET = 18,     // the first in which the everyday operators have the graph's form
    OLDEST_IR_VERSION = 8, // goes with that opset
    LATER_IR_VERSION = 10, // goes with opsets 19 to 22
    LEAST_EXTERNAL = 1024, // bytes. Shape inference cannot read external data, so small tensors stay inside
    DATA_ALIGNMENT = 4096, // so that a reader can map each tensor
};

static const char zeros[DATA_ALIGNMENT];

// A file as a list of pieces.
typedef struct piece_list {
    hone_bytes *pieces;
    int count;
    size_t size;
} piece_list;

static void add_piece(hone_onnx_writer *writer, piece_list *list, hone_bytes piece) {
    hone_bytes *pieces = hone_arena_grow(writer->arena, list->pieces, (size_t)list->count, sizeof piece);
    writer->failed |= !pieces;
    if (!pieces)
        return;
    pieces[list->count++] = piece;
    list->pieces = pieces;
    list->size += piece.size;
}

// Moves the text into the arena.
static hone_bytes keep(hone_onnx_writer *writer, hone_text *text) {
    hone_bytes kept = {hone_arena_string(writer->arena, text->data ? text->data : "", text->size),
                       text->size};
    writer->failed |= text->failed || !kept.data;
    hone_text_release(text);
    return kept;
}

static void declare(hone_onnx_writer *writer, int field, const hone_value *value) {
    hone_text shape = {0};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const hone_expr *size = value->shape.dims[axis];
        hone_text dim = {0};
        if (hone_expr_is_constant(size))
            hone_proto_number(&dim, DIM_VALUE, size->value);
        else if (size->kind == HONE_EXPR_SYMBOL && !size->counts)
            hone_proto_string(&dim, DIM_NAME, writer->graph->exprs.symbols[size->value].name);
        hone_proto_message(&shape, SHAPE_DIM, &dim);
    }
    hone_proto_port(&writer->body, field, value->name, value->type, &shape);
}

// ONNX lets an output be an input, or be listed twice. The reader makes a copy for that, under another name.
static bool is_listed_again(const hone_value *value) {
    const hone_node *copy = value->producer;
    if (!copy || copy->op != HONE_OP_Identity || !value->is_output || value->use_count > 0)
        return false;
    const char *origin = copy->inputs[0]->name;
    return strncmp(value->name, origin, strlen(origin)) == 0 &&
           strncmp(value->name + strlen(origin), "~output", strlen("~output")) == 0;
}

static hone_status *write_body(hone_onnx_writer *writer) {
    const hone_graph *graph = writer->graph;
    writer->defined = HONE_NEW_ARRAY(writer->arena, bool, graph->value_count);
    writer->size_names = HONE_NEW_ARRAY(writer->arena, const char *, graph->exprs.count);
    if (!writer->defined || !writer->size_names)
        return hone_out_of_memory();
    for (const hone_node *node = graph->first; node; node = node->next) {
        if (!is_listed_again(node->outputs[0]))
            HONE_TRY(hone_encode_graph_node(writer, node), "node '%s' (%s)", node->name,
                     hone_op_name(node->op));
    }
    for (int i = 0; i < graph->input_count; i++)
        declare(writer, GRAPH_INPUT, graph->inputs[i]);
    for (int i = 0; i < graph->output_count; i++) {
        const hone_value *output = graph->outputs[i];
        if (is_listed_again(output))
            output = output->producer->inputs[0];
        HONE_CHECK(hone_encode_value(writer, output));
        declare(writer, GRAPH_OUTPUT, output);
    }
    return NULL;
}

// The original has been read once, so a fault in it cannot be met here.
static hone_wire_field last_field(hone_bytes message, uint32_t tag) {
    hone_wire_field field = {0};
    hone_status_free(hone_wire_find(message, tag, "the model", &field));
    return field;
}

static void copy_text(hone_text *message, hone_bytes original, int field) {
    hone_bytes text = last_field(original, (uint32_t)HONE_TAG(field, BYTES)).bytes;
    if (text.size > 0)
        hone_proto_bytes(message, field, text);
}

static int64_t standard_opset(hone_bytes original) {
    hone_wire wire = hone_wire_open(original);
    int64_t opset = 0;
    for (hone_wire_field field; hone_wire_next(&wire, &field);) {
        if (field.tag != HONE_TAG(MODEL_OPSET, BYTES))
            continue;
        hone_bytes domain = last_field(field.bytes, HONE_TAG(OPSET_DOMAIN, BYTES)).bytes;
        if (domain.size == 0 ||
            (domain.size == strlen("ai.onnx") && !memcmp(domain.data, "ai.onnx", domain.size)))
            opset = (int64_t)last_field(field.bytes, HONE_TAG(OPSET_VERSION, VARINT)).bits;
    }
    return opset;
}

// Adds the graph's name to the body, and returns the model's fields other than the graph.
static hone_bytes describe(hone_onnx_writer *writer, hone_bytes original) {
    hone_bytes old_graph = last_field(original, HONE_TAG(MODEL_GRAPH, BYTES)).bytes;
    hone_bytes name = last_field(old_graph, HONE_TAG(GRAPH_NAME, BYTES)).bytes;
    hone_proto_bytes(&writer->body, GRAPH_NAME,
                     name.size > 0 ? name : (hone_bytes){"graph", strlen("graph")});
    copy_text(&writer->body, old_graph, GRAPH_DOC);

    hone_text model = {0};
    int64_t opset = hone_max(writer->opset, standard_opset(original));
    int64_t ir_version = opset > OLDEST_OPSET ? LATER_IR_VERSION : OLDEST_IR_VERSION;
    hone_proto_number(&model, MODEL_IR_VERSION, ir_version);
    hone_proto_string(&model, MODEL_PRODUCER, "hone");
    hone_proto_string(&model, MODEL_PRODUCER_VERSION, HONE_VERSION);
    copy_text(&model, original, MODEL_DOMAIN);
    hone_proto_number(&model, MODEL_VERSION,
                      (int64_t)last_field(original, HONE_TAG(MODEL_VERSION, VARINT)).bits);
    copy_text(&model, original, MODEL_DOC);
    hone_proto_opset(&model, "", opset);
    hone_bytes imports = keep(writer, &writer->imports);
    if (imports.data)
        hone_text_append(&model, imports.data, imports.size);
    for (int i = 0; i < writer->graph->property_count; i++)
        hone_proto_pair(&model, MODEL_PROPERTY, writer->graph->properties[i].key,
                        writer->graph->properties[i].value);
    return keep(writer, &model);
}

// The two files while they are laid out.
typedef struct layout {
    hone_bytes description;
    hone_bytes body;
    const char *data_name; // as the model names the weights' file; NULL while the weights are inside
    piece_list model;
    piece_list data;
} layout;

static void place_outside(hone_onnx_writer *writer, layout *files, hone_bytes elements, hone_text *tensor) {
    size_t offset = (size_t)hone_round_up((int64_t)files->data.size, DATA_ALIGNMENT);
    add_piece(writer, &files->data, (hone_bytes){zeros, offset - files->data.size});
    add_piece(writer, &files->data, elements);
    char number[24];
    hone_proto_pair(tensor, TENSOR_EXTERNAL, "location", files->data_name);
    hone_format(number, sizeof number, "%zu", offset);
    hone_proto_pair(tensor, TENSOR_EXTERNAL, "offset", number);
    hone_format(number, sizeof number, "%zu", elements.size);
    hone_proto_pair(tensor, TENSOR_EXTERNAL, "length", number);
    hone_proto_number(tensor, TENSOR_LOCATION, 1);
}

static void place_initializer(hone_onnx_writer *writer, layout *files, const hone_initializer *initializer) {
    hone_text tensor = {0};
    hone_proto_tensor(&tensor, initializer);
    hone_bytes inside = initializer->data;
    if (files->data_name && inside.size >= LEAST_EXTERNAL) {
        place_outside(writer, files, inside, &tensor);
        inside.size = 0;
    } else {
        hone_proto_heading(&tensor, HONE_TENSOR_RAW_DATA, inside.size);
    }
    hone_text heading = {0};
    hone_proto_heading(&heading, GRAPH_INITIALIZER, tensor.size + inside.size);
    if (!tensor.failed)
        hone_text_append(&heading, tensor.data, tensor.size);
    writer->failed |= tensor.failed;
    hone_text_release(&tensor);
    add_piece(writer, &files->model, keep(writer, &heading));
    add_piece(writer, &files->model, inside);
}

static hone_status *lay_out(hone_onnx_writer *writer, layout *files) {
    files->model = (piece_list){0};
    // The first piece ends with the graph's size, so it is filled in last.
    add_piece(writer, &files->model, (hone_bytes){0});
    add_piece(writer, &files->model, files->body);
    for (int i = 0; i < writer->initializer_count; i++)
        place_initializer(writer, files, &writer->initializers[i]);
    if (writer->failed)
        return hone_out_of_memory();
    hone_text start = {0};
    hone_text_append(&start, files->description.data, files->description.size);
    hone_proto_heading(&start, MODEL_GRAPH, files->model.size);
    files->model.size += start.size;
    files->model.pieces[0] = keep(writer, &start);
    return writer->failed ? hone_out_of_memory() : NULL;
}

static hone_status *make_files(hone_onnx_writer *writer, const char *path, const hone_encode_options *options,
                               hone_encoded_model *out) {
    layout files = {.description = describe(writer, options->original)};
    files.body = keep(writer, &writer->body);
    HONE_CHECK(lay_out(writer, &files));
    if (files.model.size > (options->most_bytes ? options->most_bytes : INT32_MAX)) {
        const char *data_path = hone_arena_format(writer->arena, "%s" HONE_ONNX_DATA_SUFFIX, path);
        if (!data_path)
            return hone_out_of_memory();
        const char *slash = strrchr(data_path, '/');
        files.data_name = slash ? slash + 1 : data_path;
        HONE_CHECK(lay_out(writer, &files));
        out->files[out->file_count++] = (hone_new_file){data_path, files.data.pieces, files.data.count};
    }
    if (files.model.size > INT32_MAX)
        return hone_error(HONE_UNSUPPORTED, "the model passes ONNX's limit of 2 GB even without its weights");
    out->files[out->file_count++] = (hone_new_file){path, files.model.pieces, files.model.count};
    out->operators = writer->operators;
    out->node_count = writer->node_count;
    return NULL;
}

hone_status *hone_onnx_encode(const hone_graph *graph, const char *path, const hone_encode_options *options,
                              hone_arena *arena, hone_encoded_model *out) {
    *out = (hone_encoded_model){0};
    hone_onnx_writer writer = {.graph = graph,
                               .arena = arena,
                               .opset = OLDEST_OPSET,
                               .spells_recurrences = options->spells_recurrences};
    hone_status *failure = write_body(&writer);
    if (!failure)
        failure = make_files(&writer, path, options, out);
    hone_text_release(&writer.body);
    hone_text_release(&writer.imports);
    return failure;
}
