// What the planner's stages share while a plan is made. plan.c runs them in order; docs/planning.md has the
// rules. Nothing outside src/plan/ includes this.
#ifndef HONE_PLAN_PLANNER_H
#define HONE_PLAN_PLANNER_H

#include "base/number.h"
#include "graph/quantize.h"
#include "plan/map.h"

typedef enum hone_node_role {
    HONE_ROLE_DEAD, // no output needs its elements
    HONE_ROLE_INLINE,
    HONE_ROLE_REDUCTION, // a map of its own
    HONE_ROLE_ANCHOR,    // reads an image and makes one
    HONE_ROLE_NMS,
    HONE_ROLE_OPERATION, // a kernel of its own
} hone_node_role;

// A step in the making.
typedef struct hone_region {
    int id;
    hone_step *step;
    bool needed;  // or else it is left out of the plan
    int position; // of the last node that it must follow, or -1
    bool second;  // it gives a value a further form, so it follows any region that gives the first

    const hone_value *input;                       // an anchor's; an attention's query
    const hone_value *operands[HONE_MAX_OPERANDS]; // its epilogue's: constants and residuals
    const hone_value *value;                       // what it makes; of siblings, the first
    const hone_buffer *output;                     // where a map writes, unless it makes an image
    int block[2];                                  // of the image that a map makes
    const char *purpose;                           // why a map exists
    double terms;                                  // the size of a map's formula so far
    double binds;                                  // how many of those terms take up a variable
    struct hone_region *next;                      // among the blocked images of one value
} hone_region;

// Channels of a region's result, each pixel repeated down [0] and across [1].
typedef struct hone_span {
    hone_region *root;
    int first;
    int count;
    int repeat[2];
} hone_span;

// A value as a range of the channels of its sources, laid end to end.
typedef struct hone_recut {
    hone_value *const *sources; // NULL if the value is no view
    int source_count;
    int first;
    int repeat[2];
} hone_recut;

// Squeeze-and-excite, as it stands behind its Mul.
typedef struct hone_gating {
    const hone_value *image;
    const hone_node *layers[2];     // the Convs
    const hone_value *activated[2]; // what their activations make
} hone_gating;

typedef struct hone_node_state {
    hone_node_role role;
    int position;
    hone_region *region; // the anchor or epilogue that it is part of
    const hone_region *listed_by;
    const hone_gating *gating; // of a Mul that anchors a gate, whose other nodes then count as dead
    bool reads_codes;          // an anchor's input is 8-bit
} hone_node_state;

typedef struct hone_value_state {
    int reads;         // of its elements, by live nodes
    int listings;      // among the graph's outputs
    bool feeds_anchor; // however many maps lie between
    bool near_anchor;  // an anchor's result, or what an epilogue or a view could make of those
    double depth;      // a rough time at which it is ready

    hone_grid grid;               // that its numbers lie on, for each channel; or of HONE_NO_TYPE
    bool read_as_floats;          // by an anchor, perhaps through views
    bool left_to_stores;          // those of a Quantize after it compute it too
    hone_value *const *unrounded; // set if it is a view of this value, which stores round to the grid

    bool wanted;    // as an image, by an anchor or by a view on the way to one
    bool in_order;  // by an anchor that needs channel c at place c
    bool regridded; // a view whose roots have its pixels in the same order, but in rows of another width
    hone_span *spans;
    int span_count;
    hone_region *root; // the region whose result it is
    hone_region *blocked;
    hone_region *pyramid; // the step that a wide pool of it could join

    bool loaded;               // a map reads it from memory
    hone_image image;          // where, if it has a root
    const hone_node *rounding; // its Quantize, if that image holds codes
    const hone_buffer *buffer; // where, if it is row-major
    hone_region *filler;       // the map that fills that buffer
    const hone_region *seen_by;
} hone_value_state;

typedef struct hone_planner {
    hone_plan *plan;
    hone_graph *graph;
    const hone_plan_options *options;
    bool wide; // images get f32, whatever type they were planned for
    hone_arena scratch;
    hone_node **order; // all of the graph's nodes
    int node_count;
    hone_node_state *nodes;   // by id
    hone_value_state *values; // by id
    hone_region **regions;
    int region_count;
    const hone_node *counters[HONE_MAX_SYMBOLS]; // the Positions of each counted symbol
} hone_planner;

#define HONE_EXPLAIN(planner, layer, topic, ...)                                                             \
    hone_reasons_add(&(planner)->plan->reasons, &(planner)->plan->arena, layer, topic, __VA_ARGS__)

static inline hone_node_state *hone_node_state_of(const hone_planner *planner, const hone_node *node) {
    return &planner->nodes[node->id];
}

static inline hone_value_state *hone_value_state_of(const hone_planner *planner, const hone_value *value) {
    return &planner->values[value->id];
}

// For a value that hone_can_be_image accepts.
static inline int hone_channels_of(const hone_value *value) {
    return (int)value->shape.dims[1]->value;
}

static inline int hone_padded_channels(const hone_planner *planner, int channels) {
    return (int)hone_round_up(channels, planner->plan->group);
}

static inline bool hone_is_only_read(const hone_value *value) {
    return value->producer && !value->is_output && value->uses && !value->uses->next;
}

// shortcuts.c: a 1x1 Conv with constant weights, and no groups or padding.
bool hone_is_plain_product(const hone_node *conv);

// survey.c
bool hone_is_literal(const hone_value *value);
bool hone_is_empty(const hone_value *value);
bool hone_can_be_image(const hone_value *value);
bool hone_reads_elements(const hone_planner *planner, const hone_node *node, int index);
bool hone_same_shape(const hone_planner *planner, const hone_value *a, const hone_value *b);
hone_status *hone_plan_survey(hone_planner *planner);

// anchors.c: the kind of step that the operator anchors, or HONE_STEP_MAP if it anchors none.
hone_step_kind hone_anchor_kind(hone_op op);

// regions.c
hone_type hone_planned_type(const hone_planner *planner, const hone_value *value);
hone_type hone_image_type(const hone_planner *planner, const hone_value *value);
bool hone_is_in_memory(const hone_planner *planner, const hone_value *value);
hone_status *hone_buffer_add(hone_planner *planner, const hone_buffer *fields, hone_buffer **out);
hone_status *hone_buffer_add_for(hone_planner *planner, const hone_value *value, hone_space space,
                                 hone_type type, hone_buffer **out);
hone_status *hone_region_add(hone_planner *planner, hone_step_kind kind, const hone_value *value,
                             hone_region **out);
hone_status *hone_region_add_node(hone_planner *planner, hone_region *region, const hone_node *node);
hone_status *hone_step_add_nodes(hone_planner *planner, hone_step *step, const hone_step *from);
hone_status *hone_region_add_part(hone_planner *planner, hone_region *region, const hone_node *node,
                                  int count);
hone_status *hone_region_make_root(hone_planner *planner, hone_region *region, const hone_value *value);
hone_status *hone_region_join(hone_planner *planner, hone_region *leader, hone_region *region);
hone_status *hone_region_add_image_map(hone_planner *planner, const hone_value *value, const int block[2],
                                       hone_region **out);

// The stages, a file each.
hone_status *hone_plan_shortcuts(hone_planner *planner);
hone_status *hone_plan_counts(hone_planner *planner);
hone_status *hone_plan_codes(hone_planner *planner);
hone_status *hone_plan_anchors(hone_planner *planner);
hone_status *hone_plan_epilogues(hone_planner *planner);
hone_status *hone_plan_siblings(hone_planner *planner);
hone_status *hone_plan_blocks(hone_planner *planner);
hone_status *hone_plan_views(hone_planner *planner);
hone_status *hone_plan_bindings(hone_planner *planner);
hone_status *hone_plan_cuts(hone_planner *planner);
hone_status *hone_plan_layout(hone_planner *planner);
hone_status *hone_plan_steps(hone_planner *planner);
hone_status *hone_plan_prune(hone_planner *planner);
hone_status *hone_plan_pooling(hone_planner *planner);
hone_status *hone_plan_sequels(hone_planner *planner);
hone_status *hone_plan_statistics(hone_planner *planner);
hone_status *hone_plan_order(hone_planner *planner);
hone_status *hone_plan_lanes(hone_planner *planner);
hone_status *hone_plan_memory(hone_planner *planner);

// gates.c. The first sets the node's `gating`, if it has one.
hone_status *hone_find_gate(hone_planner *planner, const hone_node *node);
hone_status *hone_describe_gate(hone_planner *planner, const hone_gating *found, hone_region *region);

// pyramids.c: makes the pool a part of an earlier one's step, or else the root of its value.
hone_status *hone_join_pyramid(hone_planner *planner, hone_region *pool);

// bindings.c: gives the value a row-major buffer in the arena, and a map that fills it.
hone_status *hone_keep_in_memory(hone_planner *planner, const hone_value *value, const char *purpose);

// bindings.c: a map that writes the value out for a reader who needs it in this very buffer.
hone_status *hone_export_to(hone_planner *planner, const hone_value *value, const hone_buffer *output,
                            const char *purpose);

// counts.c: gives the counts places of their own, so that they can be read after a run.
hone_status *hone_plan_keep_counts(hone_planner *planner);

// counts.c: of the last node that the value needs, or -1.
int hone_position_of_value(const hone_planner *planner, const hone_value *value);

// operations.c
hone_type hone_operation_type(const hone_planner *planner, const hone_node *node, const hone_value *value);
hone_status *hone_bind_row_major(hone_planner *planner, const hone_value *value, hone_type type,
                                 const hone_buffer **out);
hone_status *hone_add_operation(hone_planner *planner, const hone_node *node);

// views.c
hone_status *hone_describe_view(hone_planner *planner, const hone_value *value, hone_recut *out);

// codes.c: fills in `cut_before` and `cut_after`, once the input is known.
void hone_conv_count_cuts(hone_conv *conv);

// prune.c: drops the steps that were set to NULL, and the images that nothing writes any more.
hone_status *hone_plan_close_gaps(hone_planner *planner);

// sparsity.c
hone_status *hone_plan_sparsity(hone_planner *planner);

// blocks.c
bool hone_conv_is_blocked(const hone_conv *conv);
const hone_value *hone_value_to_block(const hone_planner *planner, const hone_region *region);
hone_region *hone_blocked_image(const hone_planner *planner, const hone_value *value, const int block[2]);

// cost.c: microseconds at the typical shape, good only for comparing steps.
double hone_step_cost(const hone_step *step);

#endif
