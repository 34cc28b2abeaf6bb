// An engine's kernels by number, which are its plan's steps.
#include "hone/kernels.h"
#include "engine/engine.h"
#include "hone/timing.h"
#include "plan/access.h"

static const hone_step *step_at(const hone_engine *engine, int kernel) {
    const bool exists = engine && kernel >= 0 && kernel < engine->instance.plan->step_count;
    return exists ? engine->instance.plan->steps[kernel] : NULL;
}

const char *hone_engine_kernel_name(const hone_engine *engine, int kernel) {
    const hone_step *step = step_at(engine, kernel);
    return step ? step->name : NULL;
}

const char *hone_engine_kernel_kind(const hone_engine *engine, int kernel) {
    const hone_step *step = step_at(engine, kernel);
    return step ? hone_step_kind_name(step) : NULL;
}

const char *hone_engine_kernel_node(const hone_engine *engine, int kernel, int index) {
    const hone_step *step = step_at(engine, kernel);
    return step && index >= 0 && index < step->node_count ? step->nodes[index]->name : NULL;
}

static hone_dims typical_shape(const hone_graph *graph, const hone_shape *shape) {
    int64_t symbols[HONE_MAX_SYMBOLS] = {0};
    for (int i = 0; i < graph->exprs.symbol_count; i++)
        symbols[i] = graph->exprs.symbols[i].typical;
    hone_dims dims = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        dims.sizes[axis] = hone_expr_most(shape->dims[axis], symbols);
    return dims;
}

static bool is_first_of_its_kind(const hone_access_list *list, int at) {
    for (int i = 0; i < at; i++)
        if (list->items[i].buffer == list->items[at].buffer &&
            list->items[i].writes == list->items[at].writes)
            return false;
    return list->items[at].buffer->space != HONE_SPACE_CONSTANT;
}

static hone_kernel_tensor describe(const hone_graph *graph, const hone_access *access) {
    const hone_buffer *buffer = access->buffer;
    const hone_value *value = hone_graph_find(graph, buffer->name);
    const hone_shape flat = {.rank = 1, .dims = {buffer->elements}};
    return (hone_kernel_tensor){.name = buffer->name,
                                .shape = typical_shape(graph, value ? &value->shape : &flat),
                                .type = buffer->type,
                                .channels_last = buffer->pitch > 0,
                                .written = access->writes};
}

hone_status *hone_engine_kernel_tensor(const hone_engine *engine, int kernel, int index,
                                       hone_kernel_tensor *out) {
    HONE_REQUIRE(engine && out);
    *out = (hone_kernel_tensor){0};
    if (!step_at(engine, kernel))
        return hone_error(HONE_INVALID_ARGUMENT, "there is no kernel %d", kernel);
    const hone_plan *plan = engine->instance.plan;
    hone_arena scratch = {0};
    hone_accesses accesses;
    hone_status *failure = hone_accesses_collect(plan, &scratch, &accesses);
    for (int i = 0; !failure && i < accesses.of_step[kernel].count; i++)
        if (is_first_of_its_kind(&accesses.of_step[kernel], i) && index-- == 0)
            *out = describe(plan->graph, &accesses.of_step[kernel].items[i]);
    hone_arena_release(&scratch);
    return failure;
}

// Of all the layers that the kernel computes side by side.
static hone_dims weight_size(const hone_graph *graph, const hone_step *step, hone_kernel_size which) {
    hone_dims total = {.rank = 1};
    // A sequel's weights count, but the filters go with the first convolution's window.
    const int others = step->sequel && which == HONE_KERNEL_FILTERS ? step->sequel->node_count : 0;
    for (int i = 0; i < step->node_count - others; i++) {
        const hone_node *node = step->nodes[i];
        const hone_value *part = hone_node_input(node, which == HONE_KERNEL_BIASES ? 2 : 1);
        if (node->op != HONE_OP_Conv || !part)
            continue;
        const hone_dims shape = typical_shape(graph, &part->shape);
        total.sizes[0] +=
            which == HONE_KERNEL_FILTERS ? shape.sizes[0] : (int64_t)hone_dims_bytes(&shape, HONE_U8);
    }
    return total;
}

static hone_dims pair(const int sizes[2]) {
    return (hone_dims){2, {sizes[0], sizes[1]}};
}

hone_dims hone_engine_kernel_size(const hone_engine *engine, int kernel, hone_kernel_size which) {
    const hone_step *step = step_at(engine, kernel);
    if (!step || (step->kind != HONE_STEP_CONV && step->kind != HONE_STEP_DEPTHWISE))
        return (hone_dims){0};
    const hone_conv *conv = &step->conv;
    const hone_window *window = conv->block[0] > 1 || conv->block[1] > 1 ? &conv->node_window : &conv->window;
    switch (which) {
    case HONE_KERNEL_WINDOW:
        return pair(window->kernel);
    case HONE_KERNEL_STRIDE:
        return pair(window->stride);
    case HONE_KERNEL_DILATION:
        return pair(window->dilation);
    case HONE_KERNEL_PAD_BEFORE:
        return pair(window->pad_before);
    case HONE_KERNEL_PAD_AFTER:
        return pair(window->pad_after);
    case HONE_KERNEL_GROUPS:
        return (hone_dims){1, {conv->groups}};
    case HONE_KERNEL_SPARSE:
        return (hone_dims){1, {conv->sparse}};
    case HONE_KERNEL_FILTERS:
    case HONE_KERNEL_WEIGHTS:
    case HONE_KERNEL_BIASES:
        return weight_size(engine->instance.graph, step, which);
    }
    return (hone_dims){0};
}
