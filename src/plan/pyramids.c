// Makes one step of the wide max pools around one image, as a spatial pyramid has them: side by side, or each
// after the last. A maximum of maxima is one over both reaches together.
#include "plan/planner.h"

// Whether the window is centred on each pixel, and wide enough for its rows and columns to be taken apart.
static bool is_level(const hone_step *step) {
    const hone_window *window = &step->pool.window;
    if (step->kind != HONE_STEP_POOL || !hone_pool_is_wide(&step->pool) || step->result.epilogue.count > 0)
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (window->pad_before[axis] != window->pad_after[axis] ||
            window->kernel[axis] != 2 * window->pad_before[axis] + 1)
            return false;
    return true;
}

bool hone_pool_is_wide(const hone_pool *pool) {
    const hone_window *window = &pool->window;
    for (int axis = 0; axis < 2; axis++) {
        if (window->dilation[axis] > 1 || window->stride[axis] > 1 ||
            window->kernel[axis] > HONE_WIDEST_POOL || window->pad_before[axis] >= window->kernel[axis] ||
            window->pad_after[axis] >= window->kernel[axis])
            return false;
    }
    return !pool->average && window->kernel[1] >= 5;
}

// The part of the leader that is the pool's input, or -1.
static int part_read(const hone_region *leader, const hone_region *pool) {
    const hone_result *result = &leader->step->result;
    for (int part = 0; part < result->part_count; part++)
        if (result->parts[part].value == pool->input)
            return part;
    return -1;
}

// Gives the leader's step room for one more part, if the pool can be that.
static bool widen(const hone_planner *planner, hone_region *leader, const hone_region *pool) {
    hone_step *step = leader->step;
    hone_pool *pyramid = &step->pool;
    const int added = step->result.part_count;
    const int source = part_read(leader, pool);
    const bool alike = hone_node_state_of(planner, step->nodes[0])->reads_codes ==
                       hone_node_state_of(planner, pool->step->nodes[0])->reads_codes;
    if (added == HONE_MAX_POOL_PARTS || step->result.type != pool->step->result.type ||
        (source < 0 && !alike))
        return false;
    int reaches[2];
    for (int axis = 0; axis < 2; axis++) {
        reaches[axis] = pool->step->pool.window.pad_before[axis];
        if (source >= 0)
            reaches[axis] += pyramid->window.pad_before[axis] - pyramid->insets[source][axis];
        if (2 * reaches[axis] + 1 > HONE_WIDEST_POOL)
            return false;
    }
    for (int axis = 0; axis < 2; axis++) {
        const int reach = (int)hone_max(reaches[axis], pyramid->window.pad_before[axis]);
        for (int part = 0; part < added; part++)
            pyramid->insets[part][axis] += reach - pyramid->window.pad_before[axis];
        pyramid->insets[added][axis] = reach - reaches[axis];
        pyramid->window.pad_before[axis] = reach;
        pyramid->window.pad_after[axis] = reach;
        pyramid->window.kernel[axis] = 2 * reach + 1;
    }
    return true;
}

hone_status *hone_join_pyramid(hone_planner *planner, hone_region *pool) {
    hone_region **leader = &hone_value_state_of(planner, pool->input)->pyramid;
    if (!planner->options->target.pyramids || !is_level(pool->step))
        return hone_region_make_root(planner, pool, pool->value);
    if (*leader && widen(planner, *leader, pool)) {
        hone_value_state_of(planner, pool->value)->pyramid = *leader;
        HONE_CHECK(hone_region_join(planner, *leader, pool));
        return HONE_EXPLAIN(planner, pool->step->name, "sibling", "merged with '%s', which pools '%s' too",
                            (*leader)->step->name, (*leader)->input->name);
    }
    *leader = pool;
    hone_value_state_of(planner, pool->value)->pyramid = pool;
    return hone_region_make_root(planner, pool, pool->value);
}
