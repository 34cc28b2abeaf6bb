// What a pass is, and the edits and questions that several passes share.
#ifndef HONE_PASSES_REWRITE_H
#define HONE_PASSES_REWRITE_H

#include "graph/element.h"
#include "graph/geometry.h"
#include "graph/insert.h"

// One run of one pass.
typedef struct hone_rewrite {
    hone_graph *graph;
    const char *topic;   // the pass's name, for its reasons
    hone_arena scratch;  // dies with the run
    hone_table seen;     // for the pass's own use, in `scratch`
    int first_new_value; // the id of the first value that this run adds
    bool exact;          // every rounding that the model asks for must stay
} hone_rewrite;

// A pass is a visitor, called on each node in order. It may add nodes before the one that it is given, which
// are not visited, and remove that one or earlier ones. It may also remove later ones if it keeps its own.
// Nodes that it leaves unread are swept away afterwards.
typedef hone_status *hone_visitor(hone_rewrite *rewrite, hone_node *node);

hone_visitor hone_fold_constants;
hone_visitor hone_remove_identities;
hone_visitor hone_merge_duplicates;
hone_visitor hone_fuse_activations;
hone_visitor hone_fuse_gelu;
hone_visitor hone_fuse_norms;
hone_visitor hone_move_tokens;
hone_visitor hone_fold_pads;
hone_visitor hone_fold_focus;
hone_visitor hone_lower_products;
hone_visitor hone_sink_reshapes;
hone_visitor hone_fold_affine;
hone_visitor hone_hoist_over_resizes;
hone_visitor hone_lower_batch_norm;
hone_visitor hone_find_codes;
hone_visitor hone_lower_computed_weights;
hone_visitor hone_fill_counted_batches;

// Removes the nodes that no output needs. With a topic, it leaves a reason for each.
hone_status *hone_remove_dead_code(hone_graph *graph, const char *topic);

// Leaves a reason for the node.
#define HONE_EXPLAIN(rewrite, node, ...)                                                                     \
    hone_reasons_add(&(rewrite)->graph->reasons, &(rewrite)->graph->arena, (node)->name, (rewrite)->topic,   \
                     __VA_ARGS__)

// New nodes go just before `node` and take its name.
hone_site hone_site_at(const hone_rewrite *rewrite, hone_node *node);

// The name of a new tensor that plays a role in making the node's output. NULL when memory runs out.
const char *hone_part_name(const hone_rewrite *rewrite, const hone_node *node, const char *role);

// Removes a node with one output, and has the producer of `result`, which nothing reads, make that output.
hone_status *hone_replace_node(hone_graph *graph, hone_node *node, hone_value *result);

// Adds a Conv over the window. `operands` are the image, the weights and the bias or NULL.
hone_status *hone_insert_conv(const hone_site *site, hone_value *const *operands, const hone_window *window,
                              int64_t group, const char *name, hone_value **out);

// Whether the node is a Conv over height and width.
bool hone_is_image_conv(const hone_node *node);

// The node that makes the value if it is an `op`, or NULL.
hone_node *hone_made_by(const hone_value *value, hone_op op);

// Whether one node reads the value once and nothing else sees it.
bool hone_is_private(const hone_value *value);

// Whether the value is a constant with one element. Accepts NULL.
bool hone_as_number(const hone_value *value, double *number);

// Whether the value, broadcast to `rank` dimensions, varies along no axis but `axis`.
bool hone_varies_only_along(const hone_value *value, int rank, int axis);

// Whether the number is finite once rounded to the type.
bool hone_stays_finite(hone_type type, double number);

// Adds a constant of the numbers rounded to a float type, or leaves `out` NULL if the type does not hold one.
hone_status *hone_add_rounded(hone_graph *graph, const char *name, hone_type type, int rank,
                              const int64_t *dims, const double *numbers, hone_value **out);

// A BatchNormalization as x * scale + shift, for one channel. Its statistics must be constant.
bool hone_has_constant_statistics(const hone_node *batch_norm);
void hone_batch_norm_terms(const hone_node *batch_norm, int64_t channel, double *scale, double *shift);

#endif
