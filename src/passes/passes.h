// Rewrites that make a graph simpler for any target. They keep the graph's inputs and outputs, keep the names
// of the tensors that survive, and leave what they did or declined in the graph's reasons.
#ifndef HONE_PASSES_PASSES_H
#define HONE_PASSES_PASSES_H

#include "graph/graph.h"

// Runs every pass, and verifies the graph after each.
hone_status *hone_passes_run(hone_graph *graph);

// The same, but an attention that rounds to 8 bits inside keeps doing so, however slow that is.
hone_status *hone_passes_run_exact(hone_graph *graph);

// Runs one pass of that list, such as "activations", and verifies the graph.
hone_status *hone_pass_run(hone_graph *graph, const char *name);

#endif
