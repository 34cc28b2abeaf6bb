// What the parts of the writer share. Running out of memory is remembered in `failed` or in a text, and
// checked once at the end, so names are never NULL.
#ifndef HONE_ONNX_WRITE_PARTS_H
#define HONE_ONNX_WRITE_PARTS_H

#include "onnx/model.h"
#include "onnx/write.h"

typedef struct hone_initializer {
    const char *name;
    hone_type type;
    int rank;
    int64_t dims[HONE_MAX_RANK];
    hone_bytes data;
} hone_initializer;

typedef struct hone_onnx_writer {
    const hone_graph *graph;
    hone_arena *arena;
    bool failed;
    bool spells_recurrences;
    int64_t opset;
    hone_table domains; // of plugins' nodes
    hone_text imports;  // of those domains
    hone_text body;     // the GraphProto, without its initializers
    hone_initializer *initializers;
    int initializer_count;
    const char **operators;
    int node_count;
    bool *defined;           // by value id
    const char **size_names; // by expression id: the i64[1] tensor that holds it, once there is one
    hone_table tensor_names; // those that the writer made up
    hone_table node_names;
    int suffix; // for the next name that is taken
} hone_onnx_writer;

// write_wire.c: protobuf's fields, by number.
void hone_proto_number(hone_text *message, int field, int64_t number);
void hone_proto_float(hone_text *message, int field, float number);
void hone_proto_bytes(hone_text *message, int field, hone_bytes bytes);
void hone_proto_string(hone_text *message, int field, const char *string);

// The start of a field whose `size` bytes are written elsewhere.
void hone_proto_heading(hone_text *message, int field, size_t size);

// Releases `inner`.
void hone_proto_message(hone_text *message, int field, hone_text *inner);

// A TensorProto's name, type and shape.
void hone_proto_tensor(hone_text *message, const hone_initializer *tensor);

enum {
    HONE_TENSOR_RAW_DATA = 9
};

// write_parts.c: whole messages. A port releases `shape`, which holds its dimensions.
void hone_proto_pair(hone_text *message, int field, const char *key, const char *value);
void hone_proto_opset(hone_text *model, const char *domain, int64_t version);
void hone_proto_port(hone_text *graph, int field, const char *name, hone_type element, hone_text *shape);

// A NodeProto is gathered in a text, and then emitted.
void hone_encode_input(hone_text *node, const char *name);
void hone_encode_output(hone_text *node, const char *name);
void hone_encode_attribute(hone_text *node, const hone_attribute *attribute, bool list);
void hone_encode_given_attribute(hone_text *node, const hone_onnx_attribute *attribute);
void hone_encode_int(hone_text *node, const char *name, int64_t number);
void hone_encode_strings(hone_text *node, const char *name, const char *const *strings, int count);
void hone_encode_tensor(hone_text *node, const char *name, const hone_initializer *tensor);

void hone_encode_domain(hone_onnx_writer *writer, hone_text *node, const char *domain);

// Releases `node`. A name that another node has gets a suffix.
void hone_encode_node(hone_onnx_writer *writer, hone_text *node, const char *op, const char *name);

// Emits a node whose one output is named after `base` and `op`, and returns that name.
const char *hone_encode_part(hone_onnx_writer *writer, hone_text *node, const char *op, const char *base);

// "base~role", or that with a suffix: a name that no tensor has.
const char *hone_encode_name(hone_onnx_writer *writer, const char *base, const char *role);

void hone_encode_initializer(hone_onnx_writer *writer, hone_initializer tensor);

// Copies the numbers into a new i64 list, and returns its name.
const char *hone_encode_list(hone_onnx_writer *writer, const char *base, const int64_t *numbers, int count);

// write_sizes.c: emits the nodes that compute a list of sizes.
hone_status *hone_encode_sizes(hone_onnx_writer *writer, const hone_value *value);

// write_codes.c
hone_status *hone_encode_quantize(hone_onnx_writer *writer, const hone_node *node);
hone_status *hone_encode_dequantize(hone_onnx_writer *writer, const hone_node *node);

// write_recurrence.c
hone_status *hone_encode_recurrence(hone_onnx_writer *writer, const hone_node *node);

// write_nodes.c: emits a value that no node makes, unless that has been done.
hone_status *hone_encode_value(hone_onnx_writer *writer, const hone_value *value);
hone_status *hone_encode_graph_node(hone_onnx_writer *writer, const hone_node *node);

#endif
