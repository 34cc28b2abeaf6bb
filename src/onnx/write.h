// Writes a graph as standard ONNX. hone's own operators are spelled with ONNX's, and sizes that depend on
// symbols become arithmetic on the inputs' shapes. The graph is not changed, and its weights are not copied.
#ifndef HONE_ONNX_WRITE_H
#define HONE_ONNX_WRITE_H

#include "base/file.h"
#include "graph/graph.h"

// Added to a model's path to name the file of its weights.
#define HONE_ONNX_DATA_SUFFIX ".data"

typedef struct hone_encode_options {
    hone_bytes original; // the file that the graph came from, or empty. Its description is kept, and its
                         // opset if newer
    size_t most_bytes;   // in one file, past which the weights are external. 0 for protobuf's limit of 2 GB
    bool spells_recurrences; // write a Recurrence, with an extra product, instead of refusing it
} hone_encode_options;

// A model that is ready for hone_files_replace. It points into the arena, the graph and the path.
typedef struct hone_encoded_model {
    hone_new_file files[HONE_MOST_NEW_FILES]; // the weights' file, if there is one, comes first
    int file_count;
    const char **operators; // of each node
    int node_count;
} hone_encoded_model;

hone_status *hone_onnx_encode(const hone_graph *graph, const char *path, const hone_encode_options *options,
                              hone_arena *arena, hone_encoded_model *out);

#endif
