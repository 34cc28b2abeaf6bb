// Builds CUDA graphs node by node, with dependent launch where the GPU has it.
#include "cuda/launch.h"

#include <string.h>

#include "cuda/nvtx.h"

enum {
    FIRST_DEPENDENT_LAUNCH = 90,
    EDGE_AT_TRIGGER = 1,
    EDGE_PROGRAMMATIC = 1
};

// The driver copies all this when it is given `params`.
typedef struct arguments {
    hone_cuda_tensor_map maps[HONE_CUDA_MAX_MAPS];
    uint64_t slots[HONE_CUDA_MAX_SLOTS];
    void *parameters[2];
    hone_cuda_node_params params;
} arguments;

static hone_cuda_address address_of(const hone_buffer *buffer, const hone_cuda_places *places) {
    switch (buffer->space) {
    case HONE_SPACE_INPUT:
        return places->inputs[buffer->binding];
    case HONE_SPACE_OUTPUT:
        return places->outputs[buffer->binding];
    case HONE_SPACE_CONSTANT:
        return places->constant_buffers[buffer->id];
    default:
        return places->arena + buffer->offset;
    }
}

// False for an image that the step does not have.
static bool is_empty(const hone_expr *height, const hone_expr *width, const int64_t *symbols) {
    return height &&
           (hone_expr_evaluate(height, symbols, NULL) == 0 || hone_expr_evaluate(width, symbols, NULL) == 0);
}

// At some shapes a step's result is empty, and its kernel is left out.
static bool has_work(const hone_cuda_call *call, const hone_cuda_places *places) {
    const hone_result *result = &call->kernel->step->result;
    return !is_empty(result->height, result->width, places->symbols) &&
           hone_expr_most(call->kernel->blocks, places->symbols) > 0;
}

static hone_status *check_window_input(const hone_step *step, const int64_t *symbols) {
    const hone_image *input = step->kind == HONE_STEP_POOL ? &step->pool.input : &step->conv.input;
    const hone_pooling *pooling = &step->conv.pooling;
    if (is_empty(input->height, input->width, symbols) || is_empty(pooling->height, pooling->width, symbols))
        return hone_error(HONE_UNSUPPORTED, "layer '%s' has nothing but padding to read at this shape",
                          step->name);
    return NULL;
}

static hone_status *fill_arguments(const hone_cuda_call *call, const hone_cuda_places *places,
                                   arguments *out) {
    const hone_cuda_kernel *kernel = call->kernel;
    HONE_CHECK(check_window_input(kernel->step, places->symbols));
    out->slots[0] = 0;
    for (int i = 0; i < kernel->slot_count; i++) {
        const hone_slot *slot = &kernel->slots[i];
        if (slot->kind == HONE_SLOT_SIZE)
            out->slots[i] = (uint64_t)hone_expr_evaluate(slot->size, places->symbols, NULL);
        else if (slot->kind == HONE_SLOT_NEXT_CONSTANTS)
            out->slots[i] = call->next_constants;
        else if (slot->kind == HONE_SLOT_NEXT_BYTES)
            out->slots[i] = call->next_bytes;
        else
            out->slots[i] =
                (slot->buffer ? address_of(slot->buffer, places) : call->constants) + slot->offset;
    }
    out->parameters[0] = out->slots;
    out->parameters[1] = out->maps;

    out->params = (hone_cuda_node_params){
        .function = kernel->code->function,
        .grid = {(unsigned)hone_expr_most(kernel->blocks, places->symbols), 1, 1},
        .block = {(unsigned)kernel->threads, 1, 1},
        .shared_bytes = (unsigned)kernel->shared_bytes,
        .parameters = out->parameters,
    };
    if (kernel->family && kernel->family->encode)
        HONE_TRY(kernel->family->encode(kernel, places->symbols, places->arena, out->maps), "layer '%s'",
                 kernel->step->name);
    return NULL;
}

bool hone_cuda_starts_early(const hone_cuda_device *device) {
    return device->architecture >= FIRST_DEPENDENT_LAUNCH && hone_cuda_driver.cuGraphAddDependencies_v2;
}

static hone_status *launch(const hone_cuda_device *device, const hone_cuda_call *call,
                           const hone_cuda_places *places, void *stream) {
    if (!has_work(call, places))
        return NULL;
    arguments filled;
    HONE_CHECK(fill_arguments(call, places, &filled));
    const hone_cuda_node_params *params = &filled.params;
    if (!hone_cuda_starts_early(device))
        return HONE_CUDA(cuLaunchKernel, params->function, params->grid[0], 1, 1, params->block[0], 1, 1,
                         params->shared_bytes, stream, params->parameters, NULL);
    hone_cuda_launch_attribute early = {.id = HONE_CU_LAUNCH_DEPENDENT, .value.number = 1};
    const hone_cuda_launch_config config = {
        {params->grid[0], 1, 1}, {params->block[0], 1, 1}, params->shared_bytes, stream, &early, 1};
    return HONE_CUDA(cuLaunchKernelEx, &config, params->function, params->parameters, NULL);
}

hone_status *hone_cuda_launch(const hone_cuda_device *device, const hone_cuda_call *call,
                              const hone_cuda_places *places, void *stream) {
    hone_nvtx_push(call->kernel->step->name);
    hone_status *status = launch(device, call, places, stream);
    hone_nvtx_pop();
    return status;
}

static hone_status *add_node(const hone_cuda_graph *graph, const hone_cuda_call *call,
                             const hone_cuda_places *places, void **node) {
    if (!has_work(call, places))
        return HONE_CUDA(cuGraphAddEmptyNode, node, graph->graph, NULL, 0);
    arguments filled;
    HONE_CHECK(fill_arguments(call, places, &filled));
    HONE_TRY(HONE_CUDA(cuGraphAddKernelNode, node, graph->graph, NULL, 0, &filled.params), "layer '%s'",
             call->kernel->step->name);
    return NULL;
}

// Only the edge along a lane lets a kernel start early. Doing so across lanes too is no faster, and what a
// kernel's wait covers is documented for one predecessor alone.
static hone_status *add_edge(const hone_cuda_device *device, const hone_cuda_graph *graph,
                             const hone_cuda_call *calls, const hone_cuda_places *places, int from, int to) {
    const bool early = hone_cuda_starts_early(device) &&
                       calls[from].kernel->step->lane == calls[to].kernel->step->lane &&
                       has_work(&calls[from], places) && has_work(&calls[to], places);
    if (!early)
        return HONE_CUDA(cuGraphAddDependencies, graph->graph, &graph->nodes[from], &graph->nodes[to], 1);
    const hone_cuda_edge edge = {.from_port = EDGE_AT_TRIGGER, .type = EDGE_PROGRAMMATIC};
    return HONE_CUDA(cuGraphAddDependencies_v2, graph->graph, &graph->nodes[from], &graph->nodes[to], &edge,
                     1);
}

static hone_status *fill_graph(const hone_cuda_device *device, const hone_cuda_call *calls, int count,
                               bool chained, const hone_cuda_places *places, hone_cuda_graph *graph) {
    graph->nodes = (void **)hone_allocate((size_t)count, sizeof *graph->nodes);
    if (!graph->nodes)
        return hone_out_of_memory();
    HONE_CHECK(HONE_CUDA(cuGraphCreate, &graph->graph, 0));
    for (int i = 0; i < count; i++) {
        const hone_step *step = calls[i].kernel->step;
        hone_nvtx_push(step->name);
        hone_status *status = add_node(graph, &calls[i], places, &graph->nodes[i]);
        hone_nvtx_pop();
        HONE_CHECK(status);
        if (chained && i > 0)
            HONE_CHECK(add_edge(device, graph, calls, places, i - 1, i));
        for (int j = 0; !chained && j < step->wait_count; j++)
            HONE_CHECK(add_edge(device, graph, calls, places, step->waits[j], i));
    }
    return HONE_CUDA(cuGraphInstantiateWithFlags, &graph->executable, graph->graph, 0);
}

hone_status *hone_cuda_graph_create(const hone_cuda_device *device, const hone_cuda_call *calls, int count,
                                    bool chained, const hone_cuda_places *places, hone_cuda_graph *out) {
    *out = (hone_cuda_graph){0};
    hone_status *status = fill_graph(device, calls, count, chained, places, out);
    if (status)
        hone_cuda_graph_release(out);
    return status;
}

static bool has_moved(const hone_cuda_kernel *kernel, const hone_cuda_places *before,
                      const hone_cuda_places *now) {
    for (int i = 0; i < kernel->slot_count; i++) {
        const hone_buffer *buffer = kernel->slots[i].buffer;
        if (buffer && address_of(buffer, before) != address_of(buffer, now))
            return true;
    }
    return false;
}

hone_status *hone_cuda_graph_rebind(const hone_cuda_graph *graph, const hone_cuda_call *calls, int count,
                                    const hone_cuda_places *before, const hone_cuda_places *places) {
    for (int i = 0; i < count; i++) {
        if (!has_moved(calls[i].kernel, before, places) || !has_work(&calls[i], places))
            continue;
        arguments filled;
        HONE_CHECK(fill_arguments(&calls[i], places, &filled));
        HONE_CHECK(
            HONE_CUDA(cuGraphExecKernelNodeSetParams, graph->executable, graph->nodes[i], &filled.params));
    }
    return NULL;
}

void hone_cuda_graph_release(hone_cuda_graph *graph) {
    if (graph->executable)
        hone_cuda_driver.cuGraphExecDestroy(graph->executable);
    if (graph->graph)
        hone_cuda_driver.cuGraphDestroy(graph->graph);
    hone_free((void *)graph->nodes);
    *graph = (hone_cuda_graph){0};
}

static hone_status *read_times(void *stream, void **events, size_t stride, int count, double *milliseconds) {
    HONE_CHECK(HONE_CUDA(cuStreamSynchronize, stream));
    for (size_t i = 0; i < (size_t)count; i++) {
        float elapsed;
        HONE_CHECK(HONE_CUDA(cuEventElapsedTime, &elapsed, events[i * stride], events[i * stride + 1]));
        milliseconds[i] = elapsed;
    }
    return NULL;
}

// Back to back, one run's end is the next one's start. With other work between them each has its own.
static hone_status *time_launches(const hone_cuda_graph *graph, const hone_cuda_timing *timing, void **events,
                                  int count, double *milliseconds) {
    const size_t stride = timing->before ? 2 : 1;
    for (size_t i = 0; i < (size_t)count; i++) {
        if (timing->before)
            HONE_CHECK(timing->before(timing->user));
        if (timing->before || i == 0)
            HONE_CHECK(HONE_CUDA(cuEventRecord, events[i * stride], timing->stream));
        HONE_CHECK(HONE_CUDA(cuGraphLaunch, graph->executable, timing->stream));
        HONE_CHECK(HONE_CUDA(cuEventRecord, events[i * stride + 1], timing->stream));
    }
    return read_times(timing->stream, events, stride, count, milliseconds);
}

// Accepts NULL.
static void free_events(void **events) {
    for (size_t i = 0; events && events[i]; i++)
        hone_cuda_driver.cuEventDestroy(events[i]);
    hone_free((void *)events);
}

// A list that ends with NULL. Free it even if this fails.
static hone_status *create_events(size_t count, void ***out) {
    *out = (void **)hone_allocate(count + 1, sizeof **out);
    if (!*out)
        return hone_out_of_memory();
    for (size_t i = 0; i < count; i++)
        HONE_CHECK(HONE_CUDA(cuEventCreate, &(*out)[i], 0));
    return NULL;
}

hone_status *hone_cuda_graph_time(const hone_cuda_graph *graph, const hone_cuda_timing *timing, int count,
                                  double *milliseconds) {
    void **events;
    hone_status *status = create_events(timing->before ? 2 * (size_t)count : (size_t)count + 1, &events);
    if (!status)
        status = time_launches(graph, timing, events, count, milliseconds);
    free_events(events);
    return status;
}

hone_status *hone_cuda_time_each(const hone_cuda_device *device, const hone_cuda_call *calls, int count,
                                 const hone_cuda_places *places, void *stream, double *milliseconds) {
    void **events;
    hone_status *status = create_events((size_t)count + 1, &events);
    for (int i = 0; i <= count && !status; i++) {
        status = HONE_CUDA(cuEventRecord, events[i], stream);
        if (!status && i < count)
            status = hone_cuda_launch(device, &calls[i], places, stream);
    }
    if (!status)
        status = read_times(stream, events, 1, count, milliseconds);
    free_events(events);
    return status;
}
