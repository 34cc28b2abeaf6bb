// Lets a convolution take the max pool that alone reads it, so that the image between them, four times as
// large as the pool's, is never stored. The pool is taken before the epilogue, which must keep values in
// order.
#include <string.h>

#include "plan/access.h"
#include "plan/planner.h"

enum {
    WIDEST_WINDOW = 7,
    DEEPEST_SUM = 1152,  // beyond which products take the time, and their tiling should be free
    MOST_CHANNELS = 256, // that one tile can hold, on a GPU of any size
    NARROWEST_IMAGE = 8,
};

static bool halves(const hone_pool *pool) {
    const hone_window *window = &pool->window;
    for (int axis = 0; axis < 2; axis++) {
        const int kernel = window->kernel[axis];
        if (window->stride[axis] != 2 || window->dilation[axis] != 1 || kernel < 2 || kernel > 3 ||
            window->pad_before[axis] > 1 || window->pad_after[axis] > 1)
            return false;
    }
    return !pool->average;
}

static bool is_small_window(const hone_conv *conv) {
    const hone_window *window = &conv->window;
    for (int axis = 0; axis < 2; axis++) {
        const int kernel = window->kernel[axis];
        if (window->stride[axis] != 1 || window->dilation[axis] != 1 || kernel < 2 ||
            kernel > WIDEST_WINDOW || window->pad_before[axis] >= kernel || window->pad_after[axis] >= kernel)
            return false;
    }
    return conv->groups == 1 &&
           (int64_t)window->kernel[0] * window->kernel[1] * conv->input.channels <= DEEPEST_SUM;
}

// Whether no node of the epilogue gives a larger value a smaller result.
static bool keeps_order(const hone_step *conv) {
    for (int i = 1; i < conv->node_count; i++) {
        const hone_node *node = conv->nodes[i];
        const bool rises = node->op == HONE_OP_Relu || node->op == HONE_OP_Clip ||
                           (node->op == HONE_OP_LeakyRelu && hone_node_float(node, "alpha", 0) >= 0);
        if (!rises || node->inputs[0] != conv->nodes[i - 1]->outputs[0])
            return false;
    }
    return conv->result.operand_count == 0;
}

static bool same_numbers(const float *a, const float *b, int count) {
    return a && b ? memcmp(a, b, (size_t)count * sizeof *a) == 0 : a == b;
}

// Codes between the two round and clip, which is left to the pool's stores.
static bool rounds_alike(const hone_step *pool) {
    const hone_image *between = &pool->pool.input;
    if (between->scales && pool->result.epilogue.count > 0)
        return false;
    for (int i = 0; between->scales && i < pool->result.store_count; i++) {
        const hone_store *store = &pool->result.stores[i];
        const float *zeros = between->zeros ? between->zeros + store->first : NULL;
        if (store->target.buffer->type != between->buffer->type ||
            !same_numbers(store->target.scales, between->scales + store->first, store->target.channels) ||
            !same_numbers(store->target.zeros, zeros, store->target.channels))
            return false;
    }
    return true;
}

// Why the two stay apart, or NULL.
static const char *obstacle_to(const hone_step *conv, const hone_step *pool, int readers) {
    const hone_result *result = &conv->result;
    const hone_image *between = &pool->pool.input;
    const hone_type type = conv->conv.input.buffer->type;
    if (readers > 1 || result->store_count > 1 || result->part_count > 1)
        return "the image between them is needed elsewhere too";
    if (between->channels != result->channels || result->stores[0].target.channels != result->channels ||
        between->height != result->height || between->width != result->width)
        return "the pool reads a view of the result";
    if (type == HONE_F32 || type == HONE_E4M3 || result->type != pool->result.type)
        return "only 16-bit floats and 8-bit integers are pooled in registers";
    if (!is_small_window(&conv->conv) || result->channels > MOST_CHANNELS ||
        result->width->typical < NARROWEST_IMAGE)
        return "only a small window over few channels of a wide image gains by it";
    if (!keeps_order(conv) || (result->epilogue.count > 0 && pool->result.epilogue.count > 0))
        return "the epilogue between them cannot wait until after the maximum";
    if (!rounds_alike(pool))
        return "their results are quantised differently";
    return NULL;
}

// The step takes the pool's place in the list, where anything that the pool's epilogue reads is ready.
static hone_status *take_pool(hone_planner *planner, hone_step *conv, const hone_step *pool) {
    HONE_CHECK(hone_step_add_nodes(planner, conv, pool));
    const hone_result before = conv->result;
    conv->conv.pooling = (hone_pooling){pool->pool.window, before.height, before.width};
    conv->result = pool->result;
    conv->result.parts[0].node = before.parts[0].node;
    if (before.epilogue.count > 0)
        conv->result.epilogue = before.epilogue;
    planner->plan->steps[conv->id] = NULL;
    planner->plan->steps[pool->id] = conv;
    return HONE_EXPLAIN(planner, pool->name, "pool", "fused into '%s'", conv->name);
}

static hone_status *consider(hone_planner *planner, const hone_accesses *accesses, const hone_step *pool) {
    const hone_access_list *writes = &accesses->writes[pool->pool.input.buffer->id];
    hone_step *conv = writes->count == 1 ? planner->plan->steps[writes->items[0].step] : NULL;
    if (!conv || conv->kind != HONE_STEP_CONV || hone_conv_pools(&conv->conv))
        return NULL;
    int readers = accesses->dependents[conv->id].count;
    for (int i = 0; i < pool->result.operand_count; i++)
        readers += pool->result.operands[i].image.buffer == pool->pool.input.buffer;
    const char *obstacle = obstacle_to(conv, pool, readers);
    if (obstacle)
        return HONE_EXPLAIN(planner, pool->name, "pool", "not fused into '%s': %s", conv->name, obstacle);
    return take_pool(planner, conv, pool);
}

hone_status *hone_plan_pooling(hone_planner *planner) {
    hone_plan *plan = planner->plan;
    if (!planner->options->target.pools_sums)
        return NULL;
    hone_accesses accesses;
    HONE_CHECK(hone_accesses_collect(plan, &planner->scratch, &accesses));
    for (int id = 0; id < plan->step_count; id++) {
        const hone_step *step = plan->steps[id];
        if (step->kind == HONE_STEP_POOL && halves(&step->pool))
            HONE_CHECK(consider(planner, &accesses, step));
    }
    return hone_plan_close_gaps(planner);
}
