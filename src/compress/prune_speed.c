// What pruning is expected to gain: the graph is planned for a GPU, in FP16, and handed to the cost model.
#include <string.h>

#include "compress/prune.h"
#include "cuda/backend.h"
#include "cuda/estimate.h"
#include "graph/extract.h"
#include "passes/passes.h"

#define LEAST_SPEED_UP 1.02

typedef struct trial {
    hone_open_device device;
    hone_graph *graph;
    hone_plan *plan;
} trial;

static hone_status *open_gpu(const hone_placement *placement, hone_open_device *out) {
    hone_backend_settings settings = {.family = placement->settings.family};
    for (int i = placement->target_count - 1; i >= 0; i--)
        if (strcmp(placement->targets[i], hone_device_cpu().backend->name) != 0)
            settings.target = placement->targets[i];
    const hone_device_choice choice = {&hone_cuda_backend, placement->device.ordinal};
    hone_status *failure = hone_device_open(choice, &settings, out);
    if (hone_status_code(failure) != HONE_UNAVAILABLE || settings.target ||
        placement->device.backend == choice.backend)
        return failure;
    hone_status_free(failure);
    settings.target = "sm_90";
    return hone_device_open(choice, &settings, out);
}

static hone_status *begin_trial(const hone_pruner *pruner, bool all_sparse, trial *out) {
    HONE_CHECK(open_gpu(pruner->placement, &out->device));
    const hone_extraction whole = {pruner->symbols, NULL, pruner->graph->outputs,
                                   pruner->graph->output_count};
    HONE_CHECK(hone_graph_extract(pruner->graph, &whole, &out->graph));
    HONE_CHECK(hone_passes_run(out->graph));
    int count = 0;
    if (all_sparse)
        HONE_CHECK(hone_force_sparsity(out->graph, &count));
    hone_plan_options options = {.target = out->device.info.planning, .precision = HONE_PRECISION_FP16};
    if (all_sparse)
        options.target.joins_shortcuts = false; // so that each layer has a step to be judged by
    return hone_plan_create(out->graph, &options, &out->plan);
}

static hone_status *end_trial(trial *self, hone_status *failure) {
    if (self->plan)
        hone_plan_free(self->plan);
    hone_graph_free(self->graph);
    hone_device_close(&self->device);
    return failure ? hone_annotate(failure, "estimating its speed") : NULL;
}

hone_status *hone_prune_estimate(hone_pruner *pruner, double *milliseconds) {
    trial self = {0};
    hone_status *failure = begin_trial(pruner, false, &self);
    if (failure)
        return end_trial(&self, failure);
    hone_pruning *result = pruner->result;
    result->summary.device = hone_arena_format(&result->arena, "%s", self.device.info.name);
    failure = result->summary.device ? hone_cuda_estimate_plan((const hone_cuda_device *)self.device.device,
                                                               self.plan, milliseconds)
                                     : hone_out_of_memory();
    *milliseconds /= 1000;
    return end_trial(&self, failure);
}

static void judge_layers(const hone_pruner *pruner, const hone_step *step, double speed_up, const char *why) {
    int leader = -1;
    for (int i = 0; i < pruner->layer_count; i++) {
        for (int part = 0; part < step->result.part_count; part++) {
            if (strcmp(step->result.parts[part].node->name, pruner->layers[i].node->name) != 0)
                continue;
            leader = leader < 0 ? i : leader;
            pruner->leaders[i] = leader;
            pruner->result->layers[i].speed_up = speed_up;
            pruner->result->layers[i].why_dense = why;
        }
    }
}

static void judge_step(const hone_pruner *pruner, const trial *self, const hone_step *step) {
    const hone_cuda_device *device = (const hone_cuda_device *)self->device.device;
    const double speed_up = hone_cuda_estimate_conv(device, step, false) /
                            hone_cuda_estimate_conv(device, step, step->conv.sparse);
    const char *why = speed_up < LEAST_SPEED_UP ? "it would be no faster" : NULL;
    if (!step->conv.sparse)
        why = self->device.info.planning.sparse ? "its input's channels do not lie in whole fours"
                                                : "the GPU has no sparse tensor cores";
    judge_layers(pruner, step, speed_up, why);
    if (step->sequel)
        judge_layers(pruner, step->sequel, 1,
                     "it runs within the layer before it, which skips none of its zeros");
}

hone_status *hone_prune_estimate_layers(hone_pruner *pruner) {
    for (int i = 0; i < pruner->layer_count; i++) {
        pruner->leaders[i] = i;
        pruner->result->layers[i].why_dense = "it does not run on tensor cores";
    }
    trial self = {0};
    hone_status *failure = begin_trial(pruner, true, &self);
    for (int i = 0; !failure && i < self.plan->step_count; i++)
        if (self.plan->steps[i]->kind == HONE_STEP_CONV)
            judge_step(pruner, &self, self.plan->steps[i]);
    return end_trial(&self, failure);
}
