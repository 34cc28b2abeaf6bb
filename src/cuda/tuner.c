// A candidate is timed as it will run: as a link in a chain of dependent launches, and with its weights out
// of L2 if the network is too large to stay there.
#include "cuda/tuner.h"

#include <math.h>

#include "base/number.h"
#include "cuda/launch.h"

enum {
    MAX_LINKS = 12,
    MIN_LINKS = 3,
    RUNS = 4
};

static const double chain_microseconds = 300;

typedef struct bench {
    hone_cuda_rig *rig;
    hone_cuda_kernel *kernels; // every trial's candidates, in order
    int kernel_count;
    hone_cuda_address flush; // 0 when the whole network fits in L2
} bench;

static int chain_length(const hone_candidate *best_estimate) {
    return (int)fmax(MIN_LINKS, fmin(MAX_LINKS, chain_microseconds / best_estimate->microseconds));
}

static hone_status *generate_all(bench *self, const hone_trial *trials, int count) {
    hone_cuda_rig *rig = self->rig;
    self->kernels = HONE_NEW_ARRAY(&rig->arena, hone_cuda_kernel, (size_t)count * HONE_MAX_CANDIDATES);
    if (!self->kernels)
        return hone_out_of_memory();
    for (const hone_trial *trial = trials; trial < trials + count; trial++) {
        for (int i = 0; i < trial->count; i++) {
            hone_cuda_kernel *kernel = &self->kernels[self->kernel_count++];
            HONE_CHECK(hone_cuda_generate(rig->device, rig->plan, trial->step, &trial->candidates[i].tiling,
                                          &rig->arena, kernel));
            HONE_CHECK(hone_cuda_library_request(&rig->library, kernel));
            rig->sparse |= kernel->tiling.sparse;
            const size_t chain_bytes = kernel->constant_bytes * chain_length(trial->candidates);
            rig->weight_bytes = chain_bytes > rig->weight_bytes ? chain_bytes : rig->weight_bytes;
        }
    }
    return NULL;
}

static size_t network_bytes(const hone_plan *plan) {
    size_t bytes = plan->arena_bytes;
    for (int i = 0; i < plan->step_count; i++) {
        const hone_step *step = plan->steps[i];
        if (step->kind == HONE_STEP_CONV)
            bytes += (size_t)step->conv.window.kernel[0] * step->conv.window.kernel[1] *
                     step->result.channels * step->conv.input.channels / step->conv.groups *
                     hone_type_size(step->conv.input.buffer->type);
    }
    return bytes;
}

// Pushes the weights out of L2, if the network is too large to keep them there.
static hone_status *before_chain(void *user) {
    const bench *self = user;
    const hone_cuda_rig *rig = self->rig;
    if (self->flush)
        return HONE_CUDA(cuMemsetD8Async, self->flush, 0, rig->device->l2_bytes, rig->stream);
    return NULL;
}

static hone_status *time_kernel(bench *self, const hone_cuda_kernel *kernel, int links,
                                double *microseconds) {
    const hone_cuda_rig *rig = self->rig;
    HONE_CHECK(hone_cuda_code_load(kernel->code));
    hone_cuda_call calls[MAX_LINKS];
    const size_t bytes = kernel->constant_bytes;
    for (int i = 0; i < links; i++) {
        const bool prefetches = self->flush && i + 1 < links && bytes <= HONE_CUDA_MAX_PREFETCH;
        calls[i] = (hone_cuda_call){kernel, rig->weights + bytes * i, rig->weights + bytes * (i + 1),
                                    prefetches ? bytes : 0};
    }
    const hone_cuda_places places = {.symbols = rig->symbols, .arena = rig->images};
    hone_cuda_graph graph;
    HONE_CHECK(hone_cuda_graph_create(rig->device, calls, links, true, &places, &graph));

    double milliseconds[RUNS];
    const hone_cuda_timing timing = {rig->stream, before_chain, self};
    hone_status *status = hone_cuda_graph_time(&graph, &timing, RUNS, milliseconds);
    hone_cuda_graph_release(&graph);
    *microseconds = INFINITY;
    for (int i = 0; i < RUNS && !status; i++)
        *microseconds = fmin(*microseconds, milliseconds[i] * 1000 / links);
    return status;
}

static hone_status *time_all(bench *self, hone_trial *trials, int count, const hone_listener *listener) {
    const hone_cuda_kernel *kernel = self->kernels;
    for (int done = 0; done < count; done++) {
        hone_trial *trial = &trials[done];
        const int links = chain_length(trial->candidates);
        for (hone_candidate *candidate = trial->candidates; candidate < trial->candidates + trial->count;
             candidate++) {
            char tiling[HONE_TILING_TEXT];
            hone_tiling_print(&candidate->tiling, tiling);
            const double estimate = candidate->microseconds;
            HONE_TRY(time_kernel(self, kernel++, links, &candidate->microseconds), "timing layer '%s' as %s",
                     trial->step->name, tiling);
            hone_log(listener, HONE_LOG_DETAIL, "%s: %s # %.2f us, estimated %.2f", trial->signature, tiling,
                     candidate->microseconds, estimate);
        }
        hone_sort_candidates(trial->candidates, trial->count);
        hone_progress(listener, "timing kernels", done + 1, count);
    }
    return NULL;
}

hone_status *hone_cuda_tune(hone_cuda_rig *rig, hone_trial *trials, int count,
                            const hone_backend_settings *settings, hone_threads *threads) {
    bench self = {.rig = rig};
    HONE_CHECK(generate_all(&self, trials, count));
    HONE_CHECK(hone_cuda_library_compile(&rig->library, settings, threads));
    HONE_CHECK(hone_cuda_rig_set_up(rig));
    if (network_bytes(rig->plan) > rig->device->l2_bytes)
        HONE_CHECK(hone_cuda_allocate(&self.flush, rig->device->l2_bytes, "tuning"));
    hone_status *status = time_all(&self, trials, count, &settings->listener);
    hone_cuda_driver.cuStreamSynchronize(rig->stream);
    hone_cuda_free(&self.flush);
    return status;
}
