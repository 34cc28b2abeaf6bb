// Looks each convolution up wherever a choice may already stand, and has the rest timed or estimated.
#include "cuda/choose.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "cuda/cache.h"
#include "cuda/tuner.h"

// A layer that is expected to take less has all of its candidates timed.
static const double short_microseconds = 15;

typedef struct chooser {
    const hone_cuda_device *device;
    const hone_backend_settings *settings;
    bool timing;
    hone_arena arena;
    hone_choices file;
    bool file_changed;
    hone_choices saved;
    hone_choices cached;
    hone_choices *chosen;
    hone_table seen; // signatures
    hone_trial *trials;
    int trial_count;
} chooser;

static hone_status *read_tuning_file(chooser *self) {
    const char *path = self->settings->tuning_file;
    if (!path || access(path, F_OK) != 0)
        return NULL;
    hone_bytes text;
    HONE_CHECK(hone_file_map(path, &text));
    hone_status *status = hone_choices_parse(&self->file, text);
    hone_file_unmap(&text);
    return status ? hone_annotate(status, "tuning file %s", path) : NULL;
}

// A build is worth more than its notes, so failing to write them is only a warning.
static void write_tuning_file(const chooser *self) {
    hone_text text = {0};
    hone_text_print(&text, "# hone's tilings: one line a kind of layer\n");
    hone_choices_print(&self->file, &text);
    hone_status *status = hone_text_status(&text);
    if (!status)
        status = hone_file_replace(self->settings->tuning_file, &(hone_bytes){text.data, text.size}, 1, true);
    if (status)
        hone_log(&self->settings->listener, HONE_LOG_WARNING, "the tuning file was not saved: %s",
                 hone_status_message(status));
    hone_status_free(status);
    hone_text_release(&text);
}

static int count_candidates(const chooser *self) {
    const int enough = self->device->family->enough_to_time;
    if (!self->timing)
        return 1;
    return enough > 0 && !self->settings->tune_fully ? enough : HONE_MAX_CANDIDATES;
}

// A timing holds for one kind of GPU, one family, one version of the kernels and one number of candidates.
static void cache_key(const chooser *self, const char *signature, uint64_t key[2]) {
    const char *family = self->device->family->name;
    key[0] = hone_hash(self->device->name, strlen(self->device->name),
                       hone_cuda_files_hash() + self->device->dense + 2 * (uint64_t)count_candidates(self));
    key[1] = hone_hash(signature, strlen(signature), hone_hash(family, strlen(family), self->device->level));
}

static const hone_choice *look_up(const chooser *self, const hone_choices *choices, const char *signature,
                                  const hone_step *step) {
    const hone_choice *choice = hone_choices_find(choices, signature);
    return choice && hone_tiling_fits(self->device, step, &choice->tiling) ? choice : NULL;
}

static const hone_choice *look_up_cache(chooser *self, const char *signature, const hone_step *step) {
    uint64_t key[2];
    cache_key(self, signature, key);
    hone_text line = {0};
    if (self->timing && hone_cuda_cache_read(self->settings->cache_folder, "tilings", key, &line))
        hone_status_free(hone_choices_parse(&self->cached, (hone_bytes){line.data, line.size}));
    hone_text_release(&line);
    return look_up(self, &self->cached, signature, step);
}

static hone_status *keep_timed(chooser *self, const hone_choice *choice) {
    self->file_changed = true;
    HONE_CHECK(hone_choices_put(&self->file, choice));
    return hone_choices_put(self->chosen, choice);
}

static hone_status *choose_known(chooser *self, const hone_step *step) {
    const char *signature = hone_choice_signature(step, &self->arena);
    if (!signature)
        return hone_out_of_memory();
    if (hone_table_find(&self->seen, signature, strlen(signature)))
        return NULL;
    HONE_CHECK(hone_table_put(&self->seen, &self->arena, signature, strlen(signature), self));

    const hone_choice *choice = look_up(self, &self->file, signature, step);
    if (!choice && hone_choices_find(&self->file, signature))
        hone_log(&self->settings->listener, HONE_LOG_WARNING,
                 "the tuning file's tiling does not fit layer '%s', and is not used", step->name);
    if (!choice)
        choice = look_up(self, &self->file, HONE_ANY_LAYER, step);
    if (choice)
        return hone_choices_put(
            self->chosen,
            &(hone_choice){signature, choice->tiling, *choice->why ? choice->why : "from the tuning file"});
    choice = look_up(self, &self->saved, signature, step);
    if (choice)
        return hone_choices_put(self->chosen, choice);
    choice = look_up_cache(self, signature, step);
    if (choice)
        return keep_timed(self, choice);
    self->trials[self->trial_count++] = (hone_trial){.step = step, .signature = signature};
    return NULL;
}

static void shortlist_task(void *argument, int task, int worker) {
    (void)worker;
    const chooser *self = argument;
    hone_trial *trial = &self->trials[task];
    const int capacity = count_candidates(self);
    trial->count = hone_tiling_shortlist(self->device, trial->step, trial->candidates, capacity);

    // The cost model knows nothing of a kernel's neighbours, which weigh most on a short one.
    if (self->timing && capacity < HONE_MAX_CANDIDATES &&
        trial->candidates->microseconds < short_microseconds)
        trial->count =
            hone_tiling_shortlist(self->device, trial->step, trial->candidates, HONE_MAX_CANDIDATES);
}

// What sparsity gains or would lose, where both kinds of tiling were timed.
static const char *compare_kinds(chooser *self, const hone_trial *trial, const hone_candidate *best) {
    double other = INFINITY;
    for (int i = 0; i < trial->count; i++) {
        if (trial->candidates[i].tiling.sparse != best->tiling.sparse)
            other = fmin(other, trial->candidates[i].microseconds);
    }
    if (isinf(other))
        return "";
    const char *text = hone_arena_format(&self->arena, "; the best %s tiling takes %.1f us",
                                         best->tiling.sparse ? "dense" : "sparse", other);
    return text ? text : "";
}

static hone_status *settle(chooser *self, const hone_trial *trial) {
    const hone_candidate *best = &trial->candidates[trial->winner];
    hone_choice choice = {trial->signature, best->tiling, NULL};
    choice.why = self->timing ? hone_arena_format(&self->arena, "the fastest of %d%s on %s, at %.1f us%s",
                                                  trial->count, trial->winner ? " within the network" : "",
                                                  self->device->name, best->microseconds,
                                                  compare_kinds(self, trial, best))
                              : hone_arena_format(&self->arena, "not timed; the cost model expects %.1f us",
                                                  best->microseconds);
    if (!choice.why)
        return hone_out_of_memory();
    if (!self->timing)
        return hone_choices_put(self->chosen, &choice);

    uint64_t key[2];
    cache_key(self, trial->signature, key);
    hone_text line = {0};
    hone_choice_print(&choice, &line);
    if (!line.failed)
        hone_cuda_cache_write(self->settings->cache_folder, "tilings", key,
                              (hone_bytes){line.data, line.size});
    hone_text_release(&line);
    return keep_timed(self, &choice);
}

// Tuning takes more memory than the engine does, and the engine is worth more than its last few percent.
static bool forgive_lack_of_memory(const chooser *self, hone_status **status, const char *outcome) {
    if (!*status || hone_status_code(*status) != HONE_OUT_OF_MEMORY)
        return false;
    hone_log(&self->settings->listener, HONE_LOG_WARNING, "%s: %s", outcome, hone_status_message(*status));
    hone_status_free(*status);
    *status = NULL;
    return true;
}

static hone_status *time_trials(chooser *self, const hone_plan *plan, hone_threads *threads) {
    hone_cuda_rig rig = {.device = self->device, .plan = plan, .library.device = self->device};
    hone_status *status = hone_cuda_tune(&rig, self->trials, self->trial_count, self->settings, threads);
    if (forgive_lack_of_memory(self, &status, "the tilings are estimated, not timed")) {
        self->timing = false;
        hone_threads_run(threads, shortlist_task, self, self->trial_count);
    } else if (!status) {
        status =
            hone_cuda_rehearse(&rig, self->chosen, self->trials, self->trial_count, self->settings, threads);
        forgive_lack_of_memory(self, &status, "the layers are tuned alone, not within the network");
    }
    hone_cuda_rig_release(&rig);
    return status;
}

static hone_status *choose_all(chooser *self, const hone_plan *plan, hone_bytes saved,
                               hone_threads *threads) {
    HONE_CHECK(read_tuning_file(self));
    hone_status_free(hone_choices_parse(&self->saved, saved)); // another version's lines are chosen again
    self->trials = HONE_NEW_ARRAY(&self->arena, hone_trial, plan->step_count);
    if (!self->trials)
        return hone_out_of_memory();
    for (int i = 0; i < plan->step_count; i++) {
        if (plan->steps[i]->kind == HONE_STEP_CONV)
            HONE_CHECK(choose_known(self, plan->steps[i]));
    }
    if (self->settings->tuning_file && !self->timing && self->trial_count > 0 &&
        !hone_choices_find(&self->file, HONE_ANY_LAYER))
        hone_log(&self->settings->listener, HONE_LOG_WARNING,
                 "the tuning file %s has no tiling for %d of %zu kinds of layer, so those are estimated",
                 self->settings->tuning_file, self->trial_count, self->seen.count);
    hone_threads_run(threads, shortlist_task, self, self->trial_count);
    if (self->timing && self->trial_count > 0)
        HONE_CHECK(time_trials(self, plan, threads));
    for (int i = 0; i < self->trial_count; i++)
        HONE_CHECK(settle(self, &self->trials[i]));
    if (self->file_changed && self->settings->tuning_file)
        write_tuning_file(self);
    return NULL;
}

hone_status *hone_cuda_choose(const hone_cuda_device *device, const hone_plan *plan, hone_bytes saved,
                              const hone_backend_settings *settings, hone_threads *threads,
                              hone_choices *out) {
    chooser self = {
        .device = device, .settings = settings, .timing = settings->tune && device->present, .chosen = out};
    hone_status *status = choose_all(&self, plan, saved, threads);
    hone_choices_release(&self.file);
    hone_choices_release(&self.saved);
    hone_choices_release(&self.cached);
    hone_arena_release(&self.arena);
    return status;
}
