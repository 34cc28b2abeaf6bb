// Launching kernels: their arguments for one shape and one set of addresses, alone or as nodes of a CUDA
// graph.
#ifndef HONE_CUDA_LAUNCH_H
#define HONE_CUDA_LAUNCH_H

#include "cuda/library.h"

typedef struct hone_cuda_places {
    const int64_t *symbols;
    hone_cuda_address arena;
    const hone_cuda_address *inputs;
    const hone_cuda_address *outputs;
    const hone_cuda_address *constant_buffers; // by buffer id
} hone_cuda_places;

// A kernel whose code is loaded, with the address of its own constants.
typedef struct hone_cuda_call {
    const hone_cuda_kernel *kernel;
    hone_cuda_address constants;
    hone_cuda_address next_constants; // of the next convolution, if they are worth bringing to L2 ahead of it
    size_t next_bytes;
} hone_cuda_call;

// Larger weights would push out more than they gain.
#define HONE_CUDA_MAX_PREFETCH (16 << 20)

// Whether a kernel can start while the one before it runs.
bool hone_cuda_starts_early(const hone_cuda_device *device);

// Puts one kernel in a stream. It may start early, as in a graph.
hone_status *hone_cuda_launch(const hone_cuda_device *device, const hone_cuda_call *call,
                              const hone_cuda_places *places, void *stream);

// A zeroed struct holds nothing.
typedef struct hone_cuda_graph {
    void *graph;
    void *executable;
    void **nodes; // one for each call
} hone_cuda_graph;

// With `chained`, each call waits for the one before it. Otherwise call n is step n, and waits as the plan
// says.
hone_status *hone_cuda_graph_create(const hone_cuda_device *device, const hone_cuda_call *calls, int count,
                                    bool chained, const hone_cuda_places *places, hone_cuda_graph *out);

// Gives new addresses to the calls that touch the caller's memory.
hone_status *hone_cuda_graph_rebind(const hone_cuda_graph *graph, const hone_cuda_call *calls, int count,
                                    const hone_cuda_places *before, const hone_cuda_places *places);
void hone_cuda_graph_release(hone_cuda_graph *graph);

// Times `count` launches by the GPU's clock, and waits for them. `before` may put work ahead of each one.
typedef struct hone_cuda_timing {
    void *stream;
    hone_status *(*before)(void *user);
    void *user;
} hone_cuda_timing;

hone_status *hone_cuda_graph_time(const hone_cuda_graph *graph, const hone_cuda_timing *timing, int count,
                                  double *milliseconds);

// Launches the calls one by one, waits, and gives the time of each by the GPU's clock.
hone_status *hone_cuda_time_each(const hone_cuda_device *device, const hone_cuda_call *calls, int count,
                                 const hone_cuda_places *places, void *stream, double *milliseconds);

#endif
