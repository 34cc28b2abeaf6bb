// Runs the planner's stages in order.
#include "plan/planner.h"

static hone_status *(*const stages[])(hone_planner *) = {
    hone_plan_shortcuts,  // rewrites the graph, so it comes first
    hone_plan_survey,     // which nodes are live, and which kind of step computes each
    hone_plan_counts,     // which node counts each size that depends on data
    hone_plan_codes,      // which tensors are 8-bit, and so how wide a group of channels is
    hone_plan_anchors,    // a region for each convolution and pool
    hone_plan_epilogues,  // the elementwise nodes that follow them
    hone_plan_siblings,   // needs the epilogues, to compare them
    hone_plan_blocks,     // before views, as a blocked convolution does not want the plain image
    hone_plan_views,      // which steps make the channels that anchors read
    hone_plan_bindings,   // inputs, outputs, long reductions, NMS and operations
    hone_plan_cuts,       // what else maps keep in memory, and so which images they read
    hone_plan_layout,     // buffers and stores, now that every reader is known
    hone_plan_steps,      // formulas, which need those buffers
    hone_plan_prune,      // formulas may read less than the graph seemed to
    hone_plan_pooling,    // needs to know that a pool is the only reader left
    hone_plan_sequels,    // likewise, which stores have other readers
    hone_plan_statistics, // a second step for some group norms
    hone_plan_order,      // from here on only steps and buffers matter
    hone_plan_lanes,      // gives `waits`
    hone_plan_memory,     // needs `waits`
    hone_plan_keep_counts, hone_plan_sparsity,
};

static hone_status *run_stages(hone_planner *planner) {
    HONE_CHECK(hone_map_decompose(planner->graph));
    for (int i = 0; i < HONE_COUNT(stages); i++) {
        hone_status *status = stages[i](planner);
        // A failed expression is the constant 1, which may be why the stage went wrong.
        hone_status *cause = hone_exprs_status(&planner->graph->exprs);
        if (cause) {
            hone_status_free(status);
            return cause;
        }
        HONE_CHECK(status);
    }
    return hone_plan_verify(planner->plan);
}

static hone_status *create(hone_graph *graph, const hone_plan_options *options, bool wide, hone_plan **out) {
    *out = NULL;
    if (options->target.lanes < 1 || options->target.lanes > HONE_MAX_LANES)
        return hone_error(HONE_INVALID_ARGUMENT, "a target has 1 to %d lanes, not %d", HONE_MAX_LANES,
                          options->target.lanes);
    hone_plan *plan = hone_allocate(1, sizeof *plan);
    if (!plan)
        return hone_out_of_memory();
    plan->graph = graph;
    plan->group = options->target.wide_groups ? HONE_CODE_GROUP : HONE_CHANNEL_GROUP;

    hone_planner planner = {.plan = plan, .graph = graph, .options = options, .wide = wide};
    hone_status *status = run_stages(&planner);
    hone_arena_release(&planner.scratch);
    if (status) {
        hone_plan_free(plan);
        return status;
    }
    *out = plan;
    return NULL;
}

int hone_step_inputs(const hone_step *step, const hone_image *images[HONE_MAX_STEP_INPUTS]) {
    switch (step->kind) {
    case HONE_STEP_CONV:
    case HONE_STEP_DEPTHWISE:
        images[0] = &step->conv.input;
        return 1;
    case HONE_STEP_POOL:
        images[0] = &step->pool.input;
        return 1;
    case HONE_STEP_NORM:
        images[0] = &step->norm.input;
        return 1;
    case HONE_STEP_GATE:
        images[0] = &step->gate.input;
        return 1;
    case HONE_STEP_ATTENTION:
        images[0] = &step->attention.query;
        images[1] = &step->attention.key;
        images[2] = &step->attention.value;
        return 3;
    default:
        return 0;
    }
}

bool hone_conv_is_pointwise(const hone_step *step) {
    const hone_window *window = &step->conv.window;
    return window->kernel[0] * window->kernel[1] * window->stride[0] * window->stride[1] == 1 &&
           window->pad_before[0] == 0 && window->pad_before[1] == 0 &&
           step->conv.input.height == step->result.height && step->conv.input.width == step->result.width;
}

double hone_image_bytes(const hone_image *image) {
    return (double)image->batch->typical * (double)image->height->typical * (double)image->width->typical *
           image->channels * (double)hone_type_size(image->buffer->type);
}

hone_status *hone_plan_create(hone_graph *graph, const hone_plan_options *options, hone_plan **out) {
    return create(graph, options, false, out);
}

hone_status *hone_plan_create_wide(hone_graph *graph, const hone_plan_options *options, hone_plan **out) {
    return create(graph, options, true, out);
}

void hone_plan_free(hone_plan *plan) {
    if (!plan)
        return;
    hone_arena_release(&plan->arena);
    hone_free(plan);
}
