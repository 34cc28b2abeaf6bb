// Spells the operators that passes make for hone's kernels with ONNX's, so that the graph can be written.
#ifndef HONE_BUILD_STANDARD_FORM_H
#define HONE_BUILD_STANDARD_FORM_H

#include "graph/graph.h"

// Fails if the graph has a node that the reader made and that cannot be turned back into ONNX.
hone_status *hone_expect_standard_form(const hone_graph *graph);

hone_status *hone_to_standard_form(hone_graph *graph);

#endif
