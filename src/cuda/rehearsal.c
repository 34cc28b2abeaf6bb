// Tries each layer's runners-up within the whole network. A short kernel's worth depends on its neighbours:
// on whether they fit on an SM beside it and can start early, and on the SMs that it leaves to other lanes.
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "cuda/program.h"
#include "cuda/tuner.h"

enum {
    RUNS = 3,
    DUELS = 6, // that a rival must win in a row, which noise seldom does
};

// In longer runs the power limit moves the time by more than any of this gains.
static const double longest_run_microseconds = 2000;
static const double least_gain_microseconds = 0.1;

// How far behind the leader a candidate may be alone, and still be tried.
static const double slowest_rival_ratio = 1.3;
static const double slowest_rival_microseconds = 0.7;

typedef struct role {
    hone_trial *trial; // NULL if the step's kernel is settled
    bool skipped;
    hone_cuda_kernel *candidates; // as in the trial; one that is not to be tried has no source
} role;

typedef struct rehearsal {
    hone_cuda_rig *rig;
    hone_trial *trials;
    int trial_count;
    role *roles; // by step
    hone_cuda_program program;
    hone_cuda_address tensors; // every input and output
    hone_cuda_places places;
    hone_cuda_graph graph; // of the winners so far
} rehearsal;

static bool is_worth_trying(const hone_trial *trial, int candidate) {
    const double slowest = trial->candidates->microseconds * slowest_rival_ratio + slowest_rival_microseconds;
    return trial->candidates[candidate].microseconds < slowest;
}

// Kernels that sort, count or come from a plugin are not given noise, and so those after them get nothing.
static bool must_skip(const rehearsal *self, const hone_step *step) {
    bool skip = step->kind == HONE_STEP_NMS || step->kind == HONE_STEP_OPERATION;
    for (int i = 0; i < step->wait_count; i++)
        skip |= self->roles[step->waits[i]].skipped;
    return skip;
}

static hone_trial *find_trial(const rehearsal *self, const char *signature) {
    for (int i = 0; i < self->trial_count; i++)
        if (strcmp(self->trials[i].signature, signature) == 0)
            return &self->trials[i];
    return NULL;
}

// Finds the step's trial, if it has one, and the tiling that it starts with.
static hone_status *cast_conv(rehearsal *self, const hone_choices *known, const hone_step *step,
                              hone_candidate *first) {
    const hone_cuda_device *device = self->rig->device;
    const char *signature = hone_choice_signature(step, &self->rig->arena);
    if (!signature)
        return hone_out_of_memory();
    const hone_choice *choice = hone_choices_find(known, signature);
    hone_trial *trial = find_trial(self, signature);
    if (choice)
        first->tiling = choice->tiling;
    else if (trial)
        *first = trial->candidates[0];
    if (!hone_tiling_fits(device, step, &first->tiling))
        hone_tiling_shortlist(device, step, first, 1);
    else if (!self->roles[step->id].skipped)
        self->roles[step->id].trial = trial;
    return NULL;
}

// The step's own kernel is given room for the constants of any candidate.
static hone_status *generate_candidates(rehearsal *self, hone_cuda_kernel *own) {
    hone_cuda_rig *rig = self->rig;
    role *part = &self->roles[own->step->id];
    part->candidates = HONE_NEW_ARRAY(&rig->arena, hone_cuda_kernel, part->trial->count);
    if (!part->candidates)
        return hone_out_of_memory();
    for (int i = 0; i < part->trial->count && is_worth_trying(part->trial, i); i++) {
        const hone_tiling *tiling = &part->trial->candidates[i].tiling;
        hone_cuda_kernel *kernel = &part->candidates[i];
        if (!hone_tiling_fits(rig->device, own->step, tiling))
            continue;
        HONE_CHECK(hone_cuda_generate(rig->device, rig->plan, own->step, tiling, &rig->arena, kernel));
        HONE_CHECK(hone_cuda_library_request(&rig->library, kernel));
        own->constant_bytes = (size_t)hone_max((int64_t)own->constant_bytes, (int64_t)kernel->constant_bytes);
    }
    return NULL;
}

// Also adds up how long the convolutions on trial take alone.
static hone_status *generate_network(rehearsal *self, const hone_choices *known, double *microseconds) {
    hone_cuda_rig *rig = self->rig;
    const int count = rig->plan->step_count;
    self->roles = HONE_NEW_ARRAY(&rig->arena, role, count);
    self->program.kernels = HONE_NEW_ARRAY(&rig->arena, hone_cuda_kernel, count);
    self->program.calls = HONE_NEW_ARRAY(&rig->arena, hone_cuda_call, count);
    if (!self->roles || !self->program.kernels || !self->program.calls)
        return hone_out_of_memory();
    for (int i = 0; i < count; i++) {
        const hone_step *step = rig->plan->steps[i];
        const bool is_conv = step->kind == HONE_STEP_CONV;
        hone_cuda_kernel *kernel = &self->program.kernels[i];
        hone_candidate first = {0};
        self->program.calls[i].kernel = kernel;
        self->roles[i].skipped = must_skip(self, step);
        if (is_conv)
            HONE_CHECK(cast_conv(self, known, step, &first));
        *microseconds += first.microseconds;
        HONE_CHECK(hone_cuda_generate(rig->device, rig->plan, step, is_conv ? &first.tiling : NULL,
                                      &rig->arena, kernel));
        if (self->roles[i].skipped)
            kernel->blocks = hone_expr_constant(&rig->plan->graph->exprs, 0);
        else
            HONE_CHECK(hone_cuda_library_request(&rig->library, kernel));
        if (self->roles[i].trial)
            HONE_CHECK(generate_candidates(self, kernel));
    }
    return hone_exprs_status(&rig->plan->graph->exprs);
}

// Each candidate packs its weights in its own way, and noise suits them all.
static hone_status *replace_weights(const rehearsal *self, const hone_cuda_call *call) {
    const hone_cuda_rig *rig = self->rig;
    const size_t bytes = call->kernel->constant_bytes;
    for (size_t at = 0; at < bytes; at += rig->weight_bytes)
        HONE_CHECK(HONE_CUDA(cuMemcpyDtoDAsync, call->constants + at, rig->weights,
                             (size_t)hone_min((int64_t)(bytes - at), (int64_t)rig->weight_bytes),
                             rig->stream));
    return NULL;
}

static hone_status *place_tensors(rehearsal *self) {
    hone_cuda_rig *rig = self->rig;
    const int inputs = rig->plan->graph->input_count;
    const int count = inputs + rig->plan->graph->output_count;
    hone_cuda_address *addresses = HONE_NEW_ARRAY(&rig->arena, hone_cuda_address, count);
    if (!addresses)
        return hone_out_of_memory();
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        const hone_buffer *buffer = i < inputs ? rig->plan->inputs[i] : rig->plan->outputs[i - inputs];
        addresses[i] = bytes;
        const int64_t size =
            hone_expr_most(buffer->elements, rig->symbols) * (int64_t)hone_type_size(buffer->type);
        bytes += (size_t)hone_round_up(size + 1, HONE_BUFFER_ALIGNMENT);
    }
    HONE_CHECK(hone_cuda_allocate(&self->tensors, bytes, "tuning"));
    for (int i = 0; i < count; i++)
        addresses[i] += self->tensors;
    self->places = (hone_cuda_places){rig->symbols, rig->images, addresses, addresses + inputs,
                                      self->program.constant_buffers};
    return HONE_CUDA(cuMemsetD8Async, self->tensors, 0, bytes, rig->stream);
}

// Of the network with each trial's present winner.
static hone_status *make_graph(const rehearsal *self, hone_cuda_graph *out) {
    const int count = self->rig->plan->step_count;
    for (int i = 0; i < count; i++) {
        const role *part = &self->roles[i];
        hone_cuda_call *call = &self->program.calls[i];
        if (part->trial) {
            const hone_cuda_kernel *winner = &part->candidates[part->trial->winner];
            call->kernel = winner->source ? winner : part->candidates;
        }
        if (!part->skipped)
            HONE_CHECK(hone_cuda_code_load(call->kernel->code));
    }
    return hone_cuda_graph_create(self->rig->device, self->program.calls, count, false, &self->places, out);
}

static hone_status *time_graph(const rehearsal *self, const hone_cuda_graph *graph, double *microseconds) {
    double milliseconds[RUNS];
    const hone_cuda_timing timing = {.stream = self->rig->stream};
    HONE_CHECK(hone_cuda_graph_time(graph, &timing, RUNS, milliseconds));
    *microseconds = INFINITY;
    for (int i = 1; i < RUNS; i++) // the first waits for the host
        *microseconds = fmin(*microseconds, milliseconds[i] * 1000);
    return NULL;
}

static hone_status *duel(const rehearsal *self, const hone_cuda_graph *rival, bool *won) {
    *won = true;
    for (int i = 0; i < DUELS && *won; i++) {
        // Whichever runs second may find the clocks changed, so they take turns.
        const hone_cuda_graph *graphs[] = {rival, &self->graph};
        double times[2];
        HONE_CHECK(time_graph(self, graphs[i % 2], &times[i % 2]));
        HONE_CHECK(time_graph(self, graphs[1 - i % 2], &times[1 - i % 2]));
        *won = times[0] < times[1] - least_gain_microseconds;
    }
    return NULL;
}

static hone_status *challenge(rehearsal *self, hone_trial *trial, int candidate) {
    const int holder = trial->winner;
    trial->winner = candidate;
    hone_cuda_graph rival = {0};
    bool won = false;
    hone_status *status = make_graph(self, &rival);
    if (!status)
        status = duel(self, &rival, &won);
    if (won && !status) {
        hone_cuda_graph_release(&self->graph);
        self->graph = rival;
        return NULL;
    }
    trial->winner = holder;
    hone_cuda_graph_release(&rival);
    char tiling[HONE_TILING_TEXT];
    hone_tiling_print(&trial->candidates[candidate].tiling, tiling);
    HONE_TRY(status, "timing the network with layer '%s' as %s", trial->step->name, tiling);
    return NULL;
}

static hone_status *challenge_all(rehearsal *self, const hone_listener *listener) {
    double before;
    HONE_CHECK(make_graph(self, &self->graph));
    HONE_CHECK(time_graph(self, &self->graph, &before));
    if (before > longest_run_microseconds)
        return NULL;
    for (int done = 0; done < self->trial_count; done++) {
        hone_trial *trial = &self->trials[done];
        const bool runs = self->roles[trial->step->id].trial;
        for (int i = 1; runs && i < trial->count && is_worth_trying(trial, i); i++)
            HONE_CHECK(challenge(self, trial, i));
        hone_progress(listener, "timing the network", done + 1, self->trial_count);
    }
    double after;
    HONE_CHECK(time_graph(self, &self->graph, &after));
    hone_log(listener, HONE_LOG_DETAIL, "tuning the network as a whole takes it from %.1f to %.1f us", before,
             after);
    return NULL;
}

static hone_status *rehearse(rehearsal *self, const hone_choices *known,
                             const hone_backend_settings *settings, hone_threads *threads) {
    double microseconds = 0;
    HONE_CHECK(generate_network(self, known, &microseconds));
    if (microseconds > longest_run_microseconds)
        return NULL;
    HONE_CHECK(hone_cuda_library_compile(&self->rig->library, settings, threads));
    HONE_CHECK(hone_cuda_upload(&self->program, threads));
    for (int i = 0; i < self->rig->plan->step_count; i++)
        if (self->roles[i].trial)
            HONE_CHECK(replace_weights(self, &self->program.calls[i]));
    HONE_CHECK(place_tensors(self));
    return challenge_all(self, &settings->listener);
}

hone_status *hone_cuda_rehearse(hone_cuda_rig *rig, const hone_choices *known, hone_trial *trials, int count,
                                const hone_backend_settings *settings, hone_threads *threads) {
    if (!hone_cuda_starts_early(rig->device))
        return NULL;
    rehearsal self = {.rig = rig,
                      .trials = trials,
                      .trial_count = count,
                      .program = {.device = rig->device, .plan = rig->plan}};
    hone_status *status = rehearse(&self, known, settings, threads);
    hone_cuda_driver.cuStreamSynchronize(rig->stream);
    hone_cuda_graph_release(&self.graph);
    hone_cuda_free(&self.tensors);
    hone_cuda_free(&self.program.constants);
    hone_arena_release(&self.program.arena);
    return status;
}
